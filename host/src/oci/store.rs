//! What has been pulled, kept on disk so that a restart needs no registry. Nothing in it is trusted unchecked.

use super::{Digest, signature::Proof};
use bytes::Bytes;
use std::{io::Write, path::PathBuf};

pub struct Store(pub PathBuf);

impl Store {
    pub async fn blob(&self, digest: &Digest) -> Option<Bytes> {
        let bytes = tokio::fs::read(self.0.join(digest.hex())).await.ok()?;
        (Digest::of(&bytes) == *digest).then(|| bytes.into())
    }

    pub async fn keep_blob(&self, digest: &Digest, bytes: Bytes) {
        self.keep(digest.hex().into(), bytes).await;
    }

    pub async fn proof(&self, digest: &Digest) -> Option<Proof> {
        serde_json::from_slice(&tokio::fs::read(self.0.join(proof_name(digest))).await.ok()?).ok()
    }

    pub async fn keep_proof(&self, digest: &Digest, proof: &Proof) {
        self.keep(proof_name(digest), serde_json::json!(proof).to_string().into()).await;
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

fn proof_name(digest: &Digest) -> String {
    format!("{}.signature", digest.hex())
}
