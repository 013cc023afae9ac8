//! Fetches a plugin and checks its signature. What was fetched before needs no registry.

use super::{Digest, Transport, WASM_LAYER, registry::Repository, signature::TrustedKeys, store::Store};
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use oci_client::{
    Reference,
    manifest::{OciDescriptor, OciImageManifest},
    secrets::RegistryAuth,
};
use std::{path::Path, time::Duration};
use tokio::sync::OnceCell;
use windlass_core::spec::limits::MAX_WASM_BYTES;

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
            if self.keys.are_required()
                && !self.store.proof(&digest).await.is_some_and(|proof| self.keys.accept(&proof, &digest))
            {
                self.store.keep_proof(&digest, &self.keys.find_proof(repository().await?, &digest).await?).await;
            }
            let layer_digest = Digest::parse(&layer.digest)?;
            let wasm = match self.store.blob(&layer_digest).await {
                Some(wasm) => wasm,
                None => {
                    let wasm = repository().await?.blob(&layer, MAX_WASM_BYTES).await?;
                    self.store.keep_blob(&layer_digest, wasm.clone()).await;
                    wasm
                }
            };
            self.store.keep_blob(&digest, manifest).await;
            Ok(Artifact { digest, wasm })
        };
        tokio::time::timeout(PATIENCE, pull).await.context("the registry took more than five minutes")?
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
