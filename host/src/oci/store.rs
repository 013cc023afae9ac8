//! What has been pulled, kept on disk so that a restart needs no registry. Nothing in it is trusted unchecked.

use super::{Digest, signature::Proof};
use bytes::Bytes;
use std::{
    collections::BTreeSet,
    io::Write,
    path::PathBuf,
    time::{Duration, SystemTime},
};

const PROOF: &str = ".signature";
const BUNDLE: &str = ".bundle";
const PACKED: &str = ".gz";
/// A file this new may belong to a pull that is under way, here or in a replica that shares the folder.
const GRACE: Duration = Duration::from_secs(2);

/// Each file's name begins with the digest of what it is, signs or unpacks to.
pub struct Store(pub PathBuf);

pub struct Entry {
    written: SystemTime,
    pub bytes: u64,
    name: String,
}

impl Entry {
    pub fn digest(&self) -> Option<Digest> {
        Digest::parse(&format!("sha256:{}", self.name.split('.').next()?)).ok()
    }

    pub fn is_proof(&self) -> bool {
        self.name.ends_with(PROOF)
    }
}

impl Store {
    pub async fn blob(&self, digest: &Digest) -> Option<Bytes> {
        let bytes = tokio::fs::read(self.0.join(digest.hex())).await.ok()?;
        (Digest::of(&bytes) == *digest).then(|| bytes.into())
    }

    pub async fn keep_blob(&self, digest: &Digest, bytes: Bytes) {
        self.keep(digest.hex().into(), bytes).await;
    }

    pub async fn proof(&self, digest: &Digest) -> Option<Proof> {
        serde_json::from_slice(&tokio::fs::read(self.0.join(file_name(digest, PROOF))).await.ok()?).ok()
    }

    pub async fn keep_proof(&self, digest: &Digest, proof: &Proof) {
        self.keep(file_name(digest, PROOF), serde_json::json!(proof).to_string().into()).await;
    }

    /// The Sigstore bundle that came with a component from a ConfigMap.
    pub async fn bundle(&self, digest: &Digest) -> Option<Vec<u8>> {
        tokio::fs::read(self.0.join(file_name(digest, BUNDLE))).await.ok()
    }

    pub async fn keep_bundle(&self, digest: &Digest, bundle: Bytes) {
        self.keep(file_name(digest, BUNDLE), bundle).await;
    }

    /// The gzip file that a component came in, if that is what its bundle signs.
    pub async fn packed(&self, digest: &Digest) -> Option<Vec<u8>> {
        tokio::fs::read(self.0.join(file_name(digest, PACKED))).await.ok()
    }

    pub async fn keep_packed(&self, digest: &Digest, file: Bytes) {
        self.keep(file_name(digest, PACKED), file).await;
    }

    /// Oldest first.
    pub async fn entries(&self) -> Vec<Entry> {
        let mut entries = vec![];
        let Ok(mut files) = tokio::fs::read_dir(&self.0).await else { return entries };
        while let Ok(Some(file)) = files.next_entry().await {
            if let (Ok(metadata), Ok(name)) = (file.metadata().await, file.file_name().into_string()) {
                let written = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
                entries.push(Entry { written, bytes: metadata.len(), name });
            }
        }
        entries.sort_by_key(|entry| entry.written);
        entries
    }

    /// Removes the oldest files that are not `needed`, until the rest fit.
    pub async fn trim(&self, max_bytes: u64, needed: &BTreeSet<Digest>) {
        let entries = self.entries().await;
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries {
            let is_spare = entry.written.elapsed().is_ok_and(|age| age >= GRACE)
                && entry.digest().is_none_or(|digest| !needed.contains(&digest));
            if total > max_bytes && is_spare && tokio::fs::remove_file(self.0.join(&entry.name)).await.is_ok() {
                total -= entry.bytes;
            }
        }
    }

    /// A full disk costs the protection against an outage, and not the plugin.
    async fn keep(&self, name: String, bytes: Bytes) {
        let folder = self.0.clone();
        let write = move || -> anyhow::Result<()> {
            std::fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&bytes)?;
            file.persist(folder.join(name))?;
            Ok(())
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            tracing::warn!("cannot keep a pulled plugin in {}: {error}", self.0.display());
        }
    }
}

fn file_name(digest: &Digest, suffix: &str) -> String {
    format!("{}{suffix}", digest.hex())
}
