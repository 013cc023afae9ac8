//! Fetches a plugin and checks its signature. What was fetched before needs no registry.

use super::{
    Digest, Reference, Transport,
    connection::Access,
    gzip,
    login::{self, Denied, Logins},
    manifest::wasm_layer,
    registry::Repository,
    signature::TrustedKeys,
    store::{Entry, Store},
};
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use std::{collections::BTreeSet, path::Path, time::Duration};
use windlass_core::spec::limits::MAX_WASM_BYTES;

/// Nothing larger is read to see whether it is a manifest.
const MAX_MANIFEST_BYTES: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Puller {
    transport: Transport,
    store: Store,
    pub keys: TrustedKeys,
}

pub struct Artifact {
    /// Of the manifest.
    pub digest: Digest,
    pub wasm: Bytes,
}

impl Puller {
    pub fn new(transport: Transport, keys: TrustedKeys, cache: &Path) -> Result<Self> {
        transport.authorities()?;
        Ok(Self { transport, keys, store: Store(cache.join("oci")) })
    }

    /// `logins` is awaited only if the registry is needed.
    pub async fn pull(&self, reference: &Reference, logins: impl Future<Output = Result<Logins>>) -> Result<Artifact> {
        let kept = self.kept(reference).await;
        let is_kept = kept.is_some();
        if let Some(artifact) = kept
            && !self.needs_proof(&artifact.digest).await
        {
            return Ok(artifact);
        }
        let pull = async {
            let client = self.transport.client(&reference.registry).await?;
            let attempt = |login| async {
                let opened = Repository::open(&client, reference, login, Access::Pull).await;
                let opened = if is_kept { opened.context("cannot read its signatures") } else { opened };
                self.fetch(opened?, reference).await
            };
            login::try_each(logins.await?, reference, attempt).await
        };
        tokio::time::timeout(PATIENCE, pull).await.context("the registry took more than five minutes")?
    }

    async fn kept(&self, reference: &Reference) -> Option<Artifact> {
        let digest = reference.digest()?.clone();
        Some(Artifact { wasm: self.store.blob(&self.layer_of(&digest).await?).await?, digest })
    }

    async fn fetch(&self, mut repository: Repository<'_>, reference: &Reference) -> Result<Artifact> {
        let manifest = repository.manifest(&reference.target).await?.ok_or(Denied::Absent)?;
        let (digest, layer) = (Digest::of(&manifest), wasm_layer(&manifest)?);
        let new_proof = match self.needs_proof(&digest).await {
            true => Some(self.keys.find_proof(&mut repository, &digest).await?),
            false => None,
        };
        let layer_digest = Digest::parse(&layer.digest)?;
        let wasm = match self.store.blob(&layer_digest).await {
            Some(wasm) => wasm,
            None => {
                let wasm = repository.blob(&layer, MAX_WASM_BYTES).await?;
                self.store.keep_blob(&layer_digest, wasm.clone()).await;
                wasm
            }
        };
        if let Some(proof) = new_proof {
            self.store.keep_proof(&digest, &proof).await;
        }
        self.store.keep_blob(&digest, manifest).await;
        Ok(Artifact { digest, wasm })
    }

    /// Checks a bundle that signs a component or the `file` that it was unpacked from, and keeps what it takes to
    /// check again when the host goes back to this component.
    pub async fn check_bundle(&self, wasm: &[u8], file: &Bytes, bundle: &[u8]) -> Result<()> {
        let digest = Digest::of(wasm);
        if self.keys.check_blob(wasm, bundle).is_err() {
            self.keys.check_blob(file, bundle)?;
            self.store.keep_packed(&digest, file.clone()).await;
        }
        self.store.keep_bundle(&digest, Bytes::copy_from_slice(bundle)).await;
        Ok(())
    }

    /// Whether a signature that once came with this component holds under today's keys.
    pub async fn check_kept_signature(&self, wasm: &[u8]) -> Result<()> {
        let digest = Digest::of(wasm);
        if self.kept_bundle_holds(wasm, &digest).await {
            return Ok(());
        }
        for manifest in self.store.entries().await.iter().filter(|entry| entry.is_proof()).filter_map(Entry::digest) {
            if self.layer_of(&manifest).await.as_ref() == Some(&digest) && self.is_proven(&manifest).await {
                return Ok(());
            }
        }
        bail!("no trusted key signed it; to run it, sign it with one and name it in the Plugin's source")
    }

    pub async fn cached_bytes(&self) -> u64 {
        self.store.entries().await.iter().map(|entry| entry.bytes).sum()
    }

    /// Each of `needed` is a component or a manifest. It stays, with its other half and its signatures.
    pub async fn prune(&self, max_bytes: u64, mut needed: BTreeSet<Digest>) {
        let (entries, mut halves) = (self.store.entries().await, vec![]);
        for manifest in entries.iter().filter(|entry| entry.bytes <= MAX_MANIFEST_BYTES).filter_map(Entry::digest) {
            let layer = self.layer_of(&manifest).await;
            if let Some(layer) = layer.filter(|layer| needed.contains(layer) || needed.contains(&manifest)) {
                halves.extend([manifest, layer]);
            }
        }
        needed.extend(halves);
        self.store.trim(max_bytes, &needed).await;
    }

    async fn layer_of(&self, manifest: &Digest) -> Option<Digest> {
        Digest::parse(&wasm_layer(&self.store.blob(manifest).await?).ok()?.digest).ok()
    }

    async fn kept_bundle_holds(&self, wasm: &[u8], digest: &Digest) -> bool {
        let Some(bundle) = self.store.bundle(digest).await else { return false };
        match self.store.packed(digest).await.filter(|file| self.keys.check_blob(file, &bundle).is_ok()) {
            Some(file) => gzip::unpack(file.into()).await.is_ok_and(|unpacked| unpacked == wasm),
            None => self.keys.check_blob(wasm, &bundle).is_ok(),
        }
    }

    async fn needs_proof(&self, manifest: &Digest) -> bool {
        self.keys.are_required() && !self.is_proven(manifest).await
    }

    async fn is_proven(&self, manifest: &Digest) -> bool {
        self.store.proof(manifest).await.is_some_and(|proof| self.keys.accept(&proof, manifest))
    }
}
