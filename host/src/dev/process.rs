//! A child process that cannot outlive this one.

use anyhow::{Context, Result, bail};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};
use tokio::process::{Child, Command};

const START_DEADLINE: Duration = Duration::from_secs(180);

pub struct Process {
    // First, so that it is gone before the child's id can be reused.
    watchdog: Child,
    child: Child,
    name: String,
    log: PathBuf,
}

impl Process {
    /// Runs the tool `name` in `dir`, with its output in `NAME.log` there.
    pub async fn spawn(name: &str, args: &[String], dir: &Path) -> Result<Self> {
        let program = super::tools::locate(name).await?;
        let log = dir.join(format!("{name}.log"));
        let output = File::create(&log)?;
        // Its own process group keeps Ctrl-C from stopping it before the host has drained.
        let child = Command::new(&program)
            .args(args)
            .current_dir(dir)
            // ETCD_* and proxy variables would reconfigure it.
            .env_clear()
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        // The pipe closes however this process ends, SIGKILL included.
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -KILL "$0""#, &child.id().context("no process id")?.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { watchdog, child, name: name.to_owned(), log })
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Fails, quoting the end of the log, if the process has exited.
    pub fn check(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        self.watchdog.start_kill()?;
        bail!("{} exited ({status}):\n{}", self.name, self.log_tail())
    }

    pub async fn until(&mut self, ready: impl AsyncFn() -> bool) -> Result<()> {
        let started = Instant::now();
        while !ready().await {
            self.check()?;
            if started.elapsed() > START_DEADLINE {
                bail!("{} is not ready after {START_DEADLINE:?}:\n{}", self.name, self.log_tail());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Its data is disposable, so there is nothing to shut down gracefully.
    pub async fn kill(mut self) {
        // Both fail only for a process that has already gone.
        let _ = self.child.start_kill();
        let _ = self.watchdog.kill().await;
        let _ = self.child.wait().await;
    }

    fn log_tail(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }
}
