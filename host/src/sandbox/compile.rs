//! Compiles guests in a child process, so that the compiler's memory and crashes are not the host's, and keeps the
//! results on disk.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rustix::process::{Resource, Rlimit, Signal};
use sha2::{Digest, Sha256};
use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::{fs::DirBuilderExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::{Duration, SystemTime},
};
use tempfile::NamedTempFile;
use tokio::{io::AsyncWriteExt, sync::Semaphore, task::spawn_blocking};
use wasmtime::{Engine, component::Component};
use windlass_core::spec::limits::MAX_WASM_BYTES;

const MAX_COMPILES: usize = 2;
const MAX_COMPILE_TIME: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(100);
const MAX_COMPILE_MEMORY: u64 = 4 << 30;
const MAX_CACHE_BYTES: u64 = 1 << 30;
const CANNOT_WRITE: &str = "cannot write to the compile cache";
/// An entry ends with the SHA-256 of what comes before, because Wasmtime would run damaged machine code.
const CHECKSUM_BYTES: u64 = 32;

pub struct CompileCache {
    dir: PathBuf,
    engine: Engine,
    compatibility: u64,
    compiles: Semaphore,
}

impl CompileCache {
    pub fn open(dir: &Path, engine: &Engine) -> Result<Self> {
        create_folder(dir).with_context(|| format!("cannot create {}; set WINDLASS_CACHE_DIR", dir.display()))?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let compiles = Semaphore::new(MAX_COMPILES);
        Ok(Self { dir: dir.to_owned(), engine: engine.clone(), compatibility: hasher.finish(), compiles })
    }

    /// The digest of `wasm`, and its machine code mapped from the cache. A failure that is the machine's and not
    /// the file's has an [`io::Error`] among its causes.
    pub async fn load(self: &Arc<Self>, wasm: Bytes) -> Result<(String, Component)> {
        check_header(&wasm)?;
        let digest = spawn_blocking({
            let wasm = wasm.clone();
            move || digest(&wasm)
        })
        .await?;
        let path = self.dir.join(format!("{}-{:016x}.cwasm", digest.replace(':', "-"), self.compatibility));
        if let Some(component) = self.map(&path).await? {
            return Ok((digest, component));
        }
        let cannot_write = || format!("cannot write to {}", self.dir.display());
        create_folder(&self.dir).with_context(cannot_write)?;
        let _only = EntryLock::take(&path).await.with_context(cannot_write)?;
        // The compile that this one waited for was of the same file.
        if let Some(component) = self.map(&path).await? {
            return Ok((digest, component));
        }
        let _turn = self.compiles.acquire().await?;
        tracing::info!(digest, "compiling");
        let entry = NamedTempFile::new_in(&self.dir).with_context(cannot_write)?;
        compile_in_child(wasm, entry.reopen()?).await?;
        entry.persist(&path).with_context(cannot_write)?;
        let damaged = || io::Error::other("the compiled guest did not reach the cache intact");
        let component = self.map(&path).await?.ok_or_else(damaged)?;
        if let Err(error) = evict(&self.dir, MAX_CACHE_BYTES) {
            tracing::warn!("cannot trim {}: {error}", self.dir.display());
        }
        Ok((digest, component))
    }

    /// `None` when the entry is absent or damaged.
    async fn map(self: &Arc<Self>, path: &Path) -> Result<Option<Component>> {
        let (cache, path) = (self.clone(), path.to_owned());
        spawn_blocking(move || {
            if !is_intact(&path).unwrap_or(false) {
                return Ok(None);
            }
            // SAFETY: the checksum shows that this is what `compile_stdin` wrote. The folder is this user's alone,
            // and entries are only ever replaced by a rename, so the mapped file does not change.
            #[expect(unsafe_code, reason = "Wasmtime cannot check machine code")]
            let component = unsafe { Component::deserialize_file(&cache.engine, &path) };
            component.map(Some).map_err(anyhow::Error::from).context("the component does not fit the sandbox")
        })
        .await?
    }
}

fn create_folder(dir: &Path) -> io::Result<()> {
    // Whoever can write an entry can run code as the host.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Keeps hosts that share a cache from compiling one file at once. It only saves work, so it may fail open.
struct EntryLock {
    path: PathBuf,
    _file: File,
}

impl EntryLock {
    async fn take(entry: &Path) -> io::Result<Self> {
        let path = entry.with_extension("lock");
        let file = File::create(&path)?;
        let _ = tokio::time::timeout(MAX_COMPILE_TIME, async {
            while let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
                tokio::time::sleep(POLL).await;
            }
        })
        .await;
        Ok(Self { path, _file: file })
    }
}

impl Drop for EntryLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn check_header(wasm: &[u8]) -> Result<()> {
    ensure!(wasm.len() as u64 <= MAX_WASM_BYTES, "the file is larger than the limit of {} MiB", MAX_WASM_BYTES >> 20);
    match wasm {
        [] => bail!("the file is empty"),
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(()),
        [0, b'a', b's', b'm', _, _, _, _, ..] => {
            bail!("a core WebAssembly module, not a component; build it with `windlass build` or for wasm32-wasip2")
        }
        [0, b'a', b's', b'm', ..] => bail!("the WebAssembly file is truncated"),
        _ => bail!("not a WebAssembly file"),
    }
}

fn is_intact(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let mut code =
        BufReader::with_capacity(64 << 10, &file).take(file.metadata()?.len().saturating_sub(CHECKSUM_BYTES));
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = code.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        code.consume(length);
    }
    let mut checksum = [0; CHECKSUM_BYTES as usize];
    code.into_inner().read_exact(&mut checksum)?;
    // Marks the entry as recently used. A read-only cache still serves.
    let _ = file.set_modified(SystemTime::now());
    Ok(hasher.finalize()[..] == checksum)
}

/// Removes the least recently used entries, but never the latest. Guests that have one mapped keep it.
pub fn evict(dir: &Path, max_bytes: u64) -> io::Result<()> {
    let mut entries: Vec<_> = fs::read_dir(dir)?
        .filter_map(|entry| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        })
        .collect();
    entries.sort();
    let mut total = entries.pop().map_or(0, |(_, bytes, _)| bytes);
    for (_, bytes, path) in entries.into_iter().rev() {
        total += bytes;
        if total > max_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

async fn compile_in_child(wasm: Bytes, entry: File) -> Result<()> {
    if cfg!(test) {
        // A test binary has no subcommands.
        return spawn_blocking(move || compile(&wasm, entry)).await?;
    }
    // The link still leads to this build after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut child = tokio::process::Command::new(program)
        .arg0("windlass")
        .arg("compile-guest")
        .stdin(Stdio::piped())
        .stdout(entry)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start the compiler")?;
    let mut stdin = child.stdin.take().context("the compiler has no input")?;
    let compiled = async move {
        // If the child stops reading, its exit status says why.
        let _ = stdin.write_all(&wasm).await;
        drop(stdin);
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(MAX_COMPILE_TIME, compiled)
        .await
        .with_context(|| format!("compiling took more than {}", humantime::format_duration(MAX_COMPILE_TIME)))??;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let stderr = super::journal::clip(stderr.trim(), 1024);
    match stderr.strip_prefix("error: ") {
        _ if output.status.success() => Ok(()),
        Some(error) if error.starts_with(CANNOT_WRITE) => Err(io::Error::other(error).into()),
        Some(error) => bail!("{error}"),
        None => {
            let ending = format!("the compiler ended with {}: {stderr}", output.status);
            // These come from the machine: it ran out of memory, or limits the size of a file.
            let is_passing =
                [Signal::KILL, Signal::XFSZ].iter().any(|signal| output.status.signal() == Some(signal.as_raw()));
            if is_passing { Err(io::Error::other(ending).into()) } else { bail!(ending) }
        }
    }
}

/// The child process: a component on standard input, its cache entry on standard output.
pub fn compile_stdin() -> Result<()> {
    // Both fail only where the process is already held to less.
    let _ = rustix::process::nice(super::scheduler::NICENESS);
    let memory = Some(MAX_COMPILE_MEMORY);
    let _ = rustix::process::setrlimit(Resource::Data, Rlimit { current: memory, maximum: memory });
    // A host that was killed cannot stop this process, and nobody would use its result.
    let host = rustix::process::getppid();
    std::thread::spawn(move || {
        while rustix::process::getppid() == host {
            std::thread::sleep(POLL);
        }
        std::process::exit(2)
    });
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    compile(&wasm, io::stdout())
}

fn compile(wasm: &[u8], mut entry: impl Write) -> Result<()> {
    let code = super::engine::for_compiling()?.precompile_component(wasm);
    let code = code.map_err(anyhow::Error::from).context("the component is truncated or invalid")?;
    let written = entry.write_all(&code).and_then(|()| entry.write_all(&Sha256::digest(&code)));
    written.and_then(|()| entry.flush()).context(CANNOT_WRITE)
}

pub fn digest(wasm: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(wasm)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_COMPONENT: Bytes = Bytes::from_static(b"\0asm\x0d\0\x01\0");

    #[tokio::test]
    async fn one_file_is_compiled_by_one_holder_at_a_time() {
        let dir = tempfile::tempdir().unwrap();
        let entry = dir.path().join("a.cwasm");
        let first = EntryLock::take(&entry).await.unwrap();
        let mut second = std::pin::pin!(EntryLock::take(&entry));

        assert!(futures::poll!(&mut second).is_pending());
        drop(first);
        drop(second.await.unwrap());
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn an_entry_is_reused_until_it_is_damaged() {
        use std::os::unix::fs::MetadataExt;

        let dir = tempfile::tempdir().unwrap();
        let cache =
            Arc::new(CompileCache::open(dir.path(), &crate::sandbox::engine::for_compiling().unwrap()).unwrap());
        cache.load(EMPTY_COMPONENT).await.unwrap();
        let entry = fs::read_dir(dir.path()).unwrap().next().unwrap().unwrap().path();
        let (good, inode) = (fs::read(&entry).unwrap(), fs::metadata(&entry).unwrap().ino());
        cache.load(EMPTY_COMPONENT).await.unwrap();
        assert_eq!(fs::metadata(&entry).unwrap().ino(), inode);

        let mut flipped = good.clone();
        flipped[good.len() / 2] ^= 1;
        for damaged in [&flipped[..], &good[..good.len() / 2], &[]] {
            fs::write(&entry, damaged).unwrap();
            cache.load(EMPTY_COMPONENT).await.unwrap();
            assert!(fs::read(&entry).unwrap() == good);
        }
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }

    #[test]
    fn the_least_recently_used_entries_go_but_never_the_latest() {
        for (max_bytes, kept) in [(30, &["0", "1", "2"][..]), (25, &["1", "2"]), (5, &["2"])] {
            let dir = tempfile::tempdir().unwrap();
            for age in 0..3 {
                let file = File::create(dir.path().join(age.to_string())).unwrap();
                file.set_len(10).unwrap();
                file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age)).unwrap();
            }
            evict(dir.path(), max_bytes).unwrap();
            let mut names: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
            names.sort();
            assert_eq!(names, kept);
        }
    }
}
