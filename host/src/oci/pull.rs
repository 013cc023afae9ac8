//! Fetches a plugin and checks its signature. What was fetched before needs no registry.

use super::{
    Digest, Transport, WASM_LAYER,
    registry::Repository,
    signature::TrustedKeys,
    store::{Entry, Store},
};
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use oci_client::{
    Reference,
    manifest::{OciDescriptor, OciImageManifest},
    secrets::RegistryAuth,
};
use std::{collections::BTreeSet, path::Path, time::Duration};
use tokio::sync::OnceCell;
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
    pub fn new(transport: Transport, keys: TrustedKeys, cache: &Path) -> Self {
        Self { transport, keys, store: Store(cache.join("oci")) }
    }

    /// `login` is called only if the registry is needed.
    pub async fn pull<F>(&self, reference: &Reference, login: impl Fn() -> F) -> Result<Artifact>
    where
        F: Future<Output = Result<RegistryAuth>>,
    {
        let opened = OnceCell::new();
        let repository =
            || opened.get_or_try_init(|| async { Repository::open(reference, login().await?, &self.transport).await });
        let pull = async {
            let kept = match reference.digest() {
                Some(digest) => self.store.blob(&Digest::parse(digest)?).await,
                None => None,
            };
            let manifest = match kept {
                Some(manifest) => manifest,
                None => repository().await?.manifest(reference).await?.context("the registry does not have it")?,
            };
            let (digest, layer) = (Digest::of(&manifest), wasm_layer(&manifest)?);
            let new_proof = match self.keys.are_required() && !self.is_proven(&digest).await {
                true => Some(self.keys.find_proof(repository().await?, &digest).await?),
                false => None,
            };
            let layer_digest = Digest::parse(&layer.digest)?;
            let wasm = match self.store.blob(&layer_digest).await {
                Some(wasm) => wasm,
                None => {
                    let wasm = repository().await?.blob(&layer, MAX_WASM_BYTES).await?;
                    self.store.keep_blob(&layer_digest, wasm.clone()).await;
                    wasm
                }
            };
            if let Some(proof) = new_proof {
                self.store.keep_proof(&digest, &proof).await;
            }
            self.store.keep_blob(&digest, manifest).await;
            Ok(Artifact { digest, wasm })
        };
        tokio::time::timeout(PATIENCE, pull).await.context("the registry took more than five minutes")?
    }

    /// Checks a component against its Sigstore bundle, and keeps that for when the host goes back to it.
    pub async fn check_bundle(&self, wasm: &[u8], bundle: &[u8]) -> Result<()> {
        self.keys.check_blob(wasm, bundle)?;
        self.store.keep_bundle(&Digest::of(wasm), Bytes::copy_from_slice(bundle)).await;
        Ok(())
    }

    /// Whether a signature that once came with this component holds under today's keys.
    pub async fn check_kept_signature(&self, wasm: &[u8]) -> Result<()> {
        let digest = Digest::of(wasm);
        if self.store.bundle(&digest).await.is_some_and(|bundle| self.keys.check_blob(wasm, &bundle).is_ok()) {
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

    async fn is_proven(&self, manifest: &Digest) -> bool {
        self.store.proof(manifest).await.is_some_and(|proof| self.keys.accept(&proof, manifest))
    }
}

fn wasm_layer(manifest: &[u8]) -> Result<OciDescriptor> {
    let layers = serde_json::from_slice(manifest).map_or(vec![], |manifest: OciImageManifest| manifest.layers);
    let mut layers = layers.into_iter().filter(|layer| layer.media_type == WASM_LAYER);
    match (layers.next(), layers.next()) {
        (Some(layer), None) => Ok(layer),
        _ => bail!("it is not a Wasm artifact, which has one layer of type {WASM_LAYER}"),
    }
}
