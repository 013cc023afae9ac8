//! A background process that cannot outlive the test.

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use tempfile::NamedTempFile;

/// Killed when dropped or when the test binary dies. The end of its output is printed if the test fails.
pub struct Process {
    child: Mutex<Child>,
    watchdog: Mutex<Child>,
    name: String,
    output: NamedTempFile,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::with_prefix("windlass-output-").unwrap();
        command.stdout(output.as_file().try_clone().unwrap()).stderr(output.as_file().try_clone().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -KILL "$0""#, &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        let name = command.get_program().to_string_lossy().into_owned();
        Self { child: Mutex::new(child), watchdog: Mutex::new(watchdog), name, output }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Standard output and error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path()).unwrap()).into_owned()
    }

    /// Does nothing if it has exited.
    pub fn signal(&self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child.lock()), signal).unwrap();
        }
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        let status = self.child.lock().try_wait().unwrap()?;
        // Its id may now be reused.
        let mut watchdog = self.watchdog.lock();
        let _ = watchdog.kill().and_then(|()| watchdog.wait());
        Some(status)
    }

    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        crate::eventually(&format!("{} to exit", self.name), || self.exit_status())
    }

    /// Like [`eventually`](crate::eventually), but fails at once if the process exits.
    #[track_caller]
    pub fn until<O: crate::Outcome>(&self, what: &str, mut probe: impl FnMut() -> O) -> O::Value {
        let outcome = crate::eventually(what, || {
            let exited = self.exit_status();
            match (probe().into_result(), exited) {
                (Ok(value), _) => Ok(Ok(value)),
                (Err(_), Some(status)) => Ok(Err(status)),
                (Err(last), None) => Err(last),
            }
        });
        match outcome {
            Ok(value) => value,
            Err(status) => panic!("{} exited ({status}) while waiting for {what}", self.name),
        }
    }

    /// The first line of output that contains `text`.
    #[track_caller]
    pub fn wait_for_line(&self, text: &str) -> String {
        self.until(&format!("a line with {text:?}"), || {
            let output = self.output();
            output
                .split_inclusive('\n')
                .find(|line| line.ends_with('\n') && line.contains(text))
                .map(|line| line.trim_end().to_owned())
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for process in [self.watchdog.get_mut(), self.child.get_mut()] {
            let _ = process.kill().and_then(|()| process.wait());
        }
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!("--- last output of {} ---", self.name);
            for line in &lines[lines.len().saturating_sub(40)..] {
                eprintln!("{line:.1000}");
            }
        }
    }
}
