//! Compiles guests in a child process, so that the compiler's memory and crashes are not the host's.

use super::{
    cgroup::MemoryLimits,
    engine::{self, Compiler},
};
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use rustix::process::{Resource, Rlimit, Signal};
use sha2::{Digest, Sha256};
use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::process::ExitStatusExt,
    process::{Output, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};
use tempfile::NamedTempFile;
use tokio::{io::AsyncWriteExt, sync::Semaphore, task::spawn_blocking};

pub const MAX_COMPILE_TIME: Duration = Duration::from_secs(600);
const MAX_COMPILES: u32 = 2;
const MAX_COMPILE_MEMORY: u64 = 4 << 30;
const ORPHAN_POLL: Duration = Duration::from_millis(100);
const CANNOT_WRITE: &str = "cannot write to the compile cache";

/// It may pass, but unlike a full disk it is one plugin's trouble, and no reason to take the host out of service.
#[derive(Debug, thiserror::Error)]
pub enum OutOfMemory {
    #[error(
        "the compiler was stopped just short of the host's memory limit of {} MiB; \
         raise the limit, since a large guest takes up to 700 MiB to compile",
        .limit >> 20
    )]
    Stopped { limit: u64 },
    #[error("the compiler was killed, most likely for lack of memory; a large guest takes up to 700 MiB to compile")]
    Killed,
}

pub struct Compiles {
    turns: Semaphore,
    started: AtomicUsize,
}

impl Compiles {
    pub fn new() -> Self {
        Self { turns: Semaphore::new(MAX_COMPILES as usize), started: AtomicUsize::new(0) }
    }

    /// Returns a file from `new_entry` that holds the cache entry.
    pub async fn compile(
        &self,
        compiler: Compiler,
        wasm: Bytes,
        new_entry: impl Fn() -> Result<NamedTempFile>,
    ) -> Result<NamedTempFile> {
        self.in_turn(|| async {
            let entry = new_entry()?;
            compile_in_child(compiler, wasm.clone(), entry.reopen()?).await?;
            Ok(entry)
        })
        .await
    }

    /// One that runs out of memory beside another may not be to blame, so it gets a second try alone.
    async fn in_turn<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let turn = self.turns.acquire().await?;
        let number = self.started.fetch_add(1, Ordering::SeqCst) + 1;
        let began_alone = self.turns.available_permits() + 1 == MAX_COMPILES as usize;
        let result = attempt().await;
        let was_alone = began_alone && self.started.load(Ordering::SeqCst) == number;
        if was_alone || !result.as_ref().is_err_and(anyhow::Error::is::<OutOfMemory>) {
            return result;
        }
        drop(turn);
        let _every_turn = self.turns.acquire_many(MAX_COMPILES).await?;
        attempt().await
    }
}

async fn compile_in_child(compiler: Compiler, wasm: Bytes, entry: File) -> Result<()> {
    if cfg!(test) {
        // A test binary has no subcommands.
        return spawn_blocking(move || compile(compiler, &wasm, entry)).await?;
    }
    // The link still leads to this build after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut child = tokio::process::Command::new(program)
        .arg0("windlass")
        .arg("compile-guest")
        .args((compiler == Compiler::Baseline).then_some("--baseline"))
        .stdin(Stdio::piped())
        .stdout(entry)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start the compiler")?;
    let mut stdin = child.stdin.take().context("the compiler has no input")?;
    let mut stderr = child.stderr.take().context("the compiler has no error output")?;
    let compiled = async {
        // If the child stops reading, its exit status says why.
        let _ = stdin.write_all(&wasm).await;
        drop(stdin);
        let mut message = Vec::new();
        tokio::io::copy(&mut stderr, &mut message).await?;
        io::Result::Ok(Output { status: child.wait().await?, stdout: Vec::new(), stderr: message })
    };
    // At its limit, the kernel kills every process of a Kubernetes container and not only the largest.
    let limit = tokio::select! {
        output = tokio::time::timeout(MAX_COMPILE_TIME, compiled) => {
            let too_long = || format!("compiling took more than {}", humantime::format_duration(MAX_COMPILE_TIME));
            return judge(&output.with_context(too_long)??);
        }
        limit = MemoryLimits::until_one_is_near() => limit,
    };
    // This waits until its memory is free for the next compile.
    child.kill().await?;
    Err(OutOfMemory::Stopped { limit }.into())
}

fn judge(output: &Output) -> Result<()> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let stderr = super::journal::clip(stderr.trim(), 1024);
    let ended_by = |signal: Signal| output.status.signal() == Some(signal.as_raw());
    let ending = || format!("the compiler ended with {}: {stderr}", output.status);
    match stderr.strip_prefix("error: ") {
        _ if output.status.success() => Ok(()),
        Some(error) if error.starts_with(CANNOT_WRITE) => Err(io::Error::other(error).into()),
        Some(error) => bail!("{error}"),
        None if ended_by(Signal::KILL) => Err(OutOfMemory::Killed.into()),
        // The machine limits the size of a file.
        None if ended_by(Signal::XFSZ) => Err(io::Error::other(ending()).into()),
        None => bail!(ending()),
    }
}

/// The child process: a component on standard input, its cache entry on standard output.
pub fn compile_stdin(compiler: Compiler) -> Result<()> {
    // Both fail only where the process is already held to less.
    let _ = rustix::process::nice(super::scheduler::NICENESS);
    let memory = Some(MAX_COMPILE_MEMORY);
    let _ = rustix::process::setrlimit(Resource::Data, Rlimit { current: memory, maximum: memory });
    // Where Linux kills one process for memory, let it be this one and not a larger host.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    // A host that was killed cannot stop this process, and nobody would use its result.
    let host = rustix::process::getppid();
    std::thread::spawn(move || {
        while rustix::process::getppid() == host {
            std::thread::sleep(ORPHAN_POLL);
        }
        std::process::exit(2)
    });
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    compile(compiler, &wasm, io::stdout())
}

fn compile(compiler: Compiler, wasm: &[u8], mut entry: impl Write) -> Result<()> {
    let code = engine::plain(compiler)?.precompile_component(wasm);
    let code = code.map_err(anyhow::Error::from).context("the component is truncated or invalid")?;
    let written = entry.write_all(&code).and_then(|()| entry.write_all(&Sha256::digest(&code)));
    written.and_then(|()| entry.flush()).context(CANNOT_WRITE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    /// Runs compiles of these sizes at once where 10 fits. Returns whether each succeeded, and the number of tries.
    async fn compile_together(sizes: &[u32]) -> (Vec<bool>, u32) {
        let (compiler, used, tries) = (Compiles::new(), &Cell::new(0), &Cell::new(0));
        let attempt = |size: u32| async move {
            tries.set(tries.get() + 1);
            used.set(used.get() + size);
            tokio::task::yield_now().await;
            let fits = used.get() <= 10;
            tokio::task::yield_now().await;
            used.set(used.get() - size);
            if fits { Ok(()) } else { Err(anyhow::Error::from(OutOfMemory::Killed)) }
        };
        let results = futures::future::join_all(sizes.iter().map(|&size| compiler.in_turn(move || attempt(size))));
        (results.await.iter().map(Result::is_ok).collect(), tries.get())
    }

    #[tokio::test]
    async fn a_compile_fails_for_memory_only_if_it_does_not_fit_alone() {
        assert_eq!(compile_together(&[4, 4]).await, (vec![true, true], 2));
        assert_eq!(compile_together(&[7, 7]).await, (vec![true, true], 4));
        assert_eq!(compile_together(&[1, 11]).await, (vec![true, false], 4));
        assert_eq!(compile_together(&[11]).await, (vec![false], 1));
    }
}
