//! The parts of manifests and indexes that are read.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

pub const IMAGE_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const IMAGE_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const WASM_LAYER: &str = "application/wasm";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub artifact_type: Option<String>,
    pub digest: String,
    pub size: u64,
    pub annotations: Value,
}

#[derive(Default, Deserialize)]
struct Lists {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

/// None, if this is not a manifest.
pub fn layers(manifest: &[u8]) -> Vec<Descriptor> {
    serde_json::from_slice::<Lists>(manifest).unwrap_or_default().layers.unwrap_or_default()
}

/// None, if this is not an index.
pub fn entries(index: &[u8]) -> Vec<Descriptor> {
    serde_json::from_slice::<Lists>(index).unwrap_or_default().manifests.unwrap_or_default()
}

pub fn wasm_layer(manifest: &[u8]) -> Result<Descriptor> {
    let mut layers = layers(manifest).into_iter().filter(|layer| layer.media_type == WASM_LAYER);
    match (layers.next(), layers.next()) {
        (Some(layer), None) => Ok(layer),
        _ => bail!("it is not a Wasm artifact, which has one layer of type {WASM_LAYER}"),
    }
}
