//! Keeps compiled guests on disk.

use super::{
    compiler::{Compiles, MAX_COMPILE_TIME},
    engine::Compiler,
};
use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use sha2::{Digest, Sha256};
use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;
use wasmtime::{Engine, component::Component};
use windlass_core::spec::limits::MAX_WASM_BYTES;

const POLL: Duration = Duration::from_millis(100);
const MAX_CACHE_BYTES: u64 = 1 << 30;
/// An entry ends with the SHA-256 of what comes before, because Wasmtime would run damaged machine code.
const CHECKSUM_BYTES: u64 = 32;

pub struct CompileCache {
    dir: PathBuf,
    compiles: Compiles,
}

impl CompileCache {
    pub fn open(dir: &Path) -> Result<Self> {
        create_folder(dir).with_context(|| format!("cannot create {}; set WINDLASS_CACHE_DIR", dir.display()))?;
        Ok(Self { dir: dir.to_owned(), compiles: Compiles::new() })
    }

    /// The machine code of `wasm`, which has this digest, mapped from the cache. A failure that is the machine's and not
    /// the file's has an [`io::Error`] among its causes.
    pub async fn load(&self, engine: &Engine, compiler: Compiler, wasm: Bytes, digest: &str) -> Result<Component> {
        let mut compatibility = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compatibility);
        let path = self.dir.join(format!("{}-{:016x}.cwasm", digest.replace(':', "-"), compatibility.finish()));
        if let Some(component) = Self::map(engine, &path).await? {
            return Ok(component);
        }
        let cannot_write = || format!("cannot write to {}", self.dir.display());
        create_folder(&self.dir).with_context(cannot_write)?;
        let _only = EntryLock::take(&path).await.with_context(cannot_write)?;
        // The compile that this one waited for was of the same file.
        if let Some(component) = Self::map(engine, &path).await? {
            return Ok(component);
        }
        tracing::info!(digest, "compiling");
        // A host has its log.
        let _shown =
            (!tracing::dispatcher::has_been_set()).then(|| crate::progress::Activity::start("Compiling the plugin"));
        let entry = self
            .compiles
            .compile(compiler, wasm, || NamedTempFile::new_in(&self.dir).with_context(cannot_write))
            .await?;
        entry.persist(&path).with_context(cannot_write)?;
        let damaged = || io::Error::other("the compiled guest did not reach the cache intact");
        let component = Self::map(engine, &path).await?.ok_or_else(damaged)?;
        if let Err(error) = evict(&self.dir, MAX_CACHE_BYTES) {
            tracing::warn!("cannot trim {}: {error}", self.dir.display());
        }
        Ok(component)
    }

    /// `None` when the entry is absent or damaged.
    async fn map(engine: &Engine, path: &Path) -> Result<Option<Component>> {
        let (engine, path) = (engine.clone(), path.to_owned());
        spawn_blocking(move || {
            if !is_intact(&path).unwrap_or(false) {
                return Ok(None);
            }
            // SAFETY: the checksum shows that this is what `compile_stdin` wrote. The folder is this user's alone,
            // and entries are only ever replaced by a rename, so the mapped file does not change.
            #[expect(unsafe_code, reason = "Wasmtime cannot check machine code")]
            let component = unsafe { Component::deserialize_file(&engine, &path) };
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

pub(super) fn check_header(wasm: &[u8]) -> Result<()> {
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
        let engine = crate::sandbox::engine::plain(Compiler::Optimising).unwrap();
        let cache = CompileCache::open(dir.path()).unwrap();
        cache.load(&engine, Compiler::Optimising, EMPTY_COMPONENT, "a").await.unwrap();
        let entry = fs::read_dir(dir.path()).unwrap().next().unwrap().unwrap().path();
        let (good, inode) = (fs::read(&entry).unwrap(), fs::metadata(&entry).unwrap().ino());
        cache.load(&engine, Compiler::Optimising, EMPTY_COMPONENT, "a").await.unwrap();
        assert_eq!(fs::metadata(&entry).unwrap().ino(), inode);

        let mut flipped = good.clone();
        flipped[good.len() / 2] ^= 1;
        for damaged in [&flipped[..], &good[..good.len() / 2], &[]] {
            fs::write(&entry, damaged).unwrap();
            cache.load(&engine, Compiler::Optimising, EMPTY_COMPONENT, "a").await.unwrap();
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
