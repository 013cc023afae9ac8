//! The components that this host has loaded, by digest, so that it can go back to one whose file was replaced.

use crate::{
    paths,
    plugin::version::{Offer, Version},
    sandbox::{self, Sandbox},
};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use std::{fs, io::Write, os::unix::fs::DirBuilderExt, path::PathBuf, sync::Arc, time::SystemTime};
use tokio::task::spawn_blocking;
use windlass_core::{
    lifecycle::{releases::Release, version::PluginVersion},
    spec::document::PluginSpec,
};

/// Two versions of each of fifty imported charts.
const MAX_BYTES: u64 = 3 << 30;

fn folder() -> Result<PathBuf> {
    Ok(paths::cache_dir()?.join("versions"))
}

/// The digest may come from a ConfigMap or a recording, so it must not be able to name another file.
fn path_of(digest: &str) -> Result<PathBuf> {
    let hash = digest.strip_prefix("sha256:").filter(|hash| hex::decode(hash).is_ok_and(|bytes| bytes.len() == 32));
    Ok(folder()?.join(format!("sha256-{}.wasm", hash.with_context(|| format!("{digest:?} is not a digest"))?)))
}

pub async fn store(digest: &str, wasm: Bytes) -> Result<()> {
    let (folder, path) = (folder()?, path_of(digest)?);
    let context = format!("cannot keep a copy in {}", folder.display());
    let write = move || -> Result<()> {
        if fs::read(&path).is_ok_and(|stored| stored == wasm) {
            return Ok(fs::File::open(path)?.set_modified(SystemTime::now())?);
        }
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&wasm)?;
        file.persist(path)?;
        Ok(sandbox::evict(&folder, MAX_BYTES)?)
    };
    spawn_blocking(write).await?.context(context)
}

/// Marks a component as in use, since the least recently used are the ones to go.
pub fn touch(digest: &str) {
    // One that is missing is reported when it is needed.
    let _ = path_of(digest).map(|path| fs::File::open(path)?.set_modified(SystemTime::now()));
}

pub fn has(digest: &str) -> bool {
    path_of(digest).is_ok_and(|path| path.is_file())
}

pub async fn fetch(digest: &str) -> Result<Bytes> {
    let (path, digest) = (path_of(digest)?, digest.to_owned());
    let read = move || {
        let wasm = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(sandbox::digest(&wasm) == digest, "{} is damaged", path.display());
        Ok(wasm.into())
    };
    spawn_blocking(read).await?
}

/// A release's code and config, under everything else that `document` says: a record grants nothing.
/// `loaded` are versions whose code can be used without reading the archive.
pub async fn restore(
    sandbox: &Sandbox,
    release: &Release,
    document: &PluginSpec,
    loaded: &[Arc<Version>],
) -> Result<Version> {
    if let Some(same) = loaded.iter().find(|version| version.release_id() == release.id) {
        return Ok(same.under(document));
    }
    let config = release.config.clone().context("its config was too large to keep")?;
    let spec = PluginSpec { config, ..document.clone() };
    let version = match loaded.iter().find(|version| version.guest.digest() == release.digest) {
        Some(same_code) => Version::describe(same_code.guest.clone(), spec).await?,
        None => Version::load(sandbox, Offer { wasm: fetch(&release.digest).await?, spec }).await?,
    };
    ensure!(version.release_id() == release.id, "the record of it has been edited");
    Ok(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_digest_names_a_file() {
        assert!(path_of(&sandbox::digest(b"")).is_ok());
        for text in ["", "sha256:", "sha256:abcd", &format!("sha256:../{}", "a".repeat(61))] {
            assert!(path_of(text).is_err(), "{text}");
        }
    }
}
