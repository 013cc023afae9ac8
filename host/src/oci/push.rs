//! Publishes a component. The same file always gives the same digest.

use super::{
    Digest, Transport, WASM_LAYER, credentials,
    registry::{Repository, explain},
};
use anyhow::{Result, ensure};
use bytes::Bytes;
use oci_client::{Reference, RegistryOperation, manifest::OCI_IMAGE_MEDIA_TYPE};
use serde_json::{Value, json};

/// Returns the manifest's digest. `title` is the file name that `oras pull` gives the component.
pub async fn push(wasm: Bytes, title: &str, reference: &Reference, transport: &Transport) -> Result<Digest> {
    ensure!(reference.digest().is_none(), "push to a tag; the digest follows from the content");
    let config = Bytes::from(config(&wasm)?.to_string());
    let describe = |media_type: &str, bytes: &[u8]| json!({"mediaType": media_type, "digest": Digest::of(bytes).to_string(), "size": bytes.len()});
    let mut layer = describe(WASM_LAYER, &wasm);
    layer["annotations"] = json!({"org.opencontainers.image.title": title});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "config": describe("application/vnd.wasm.config.v0+json", &config),
        "layers": [layer],
    })
    .to_string();
    let digest = Digest::of(manifest.as_bytes());

    let Repository { client, auth, .. } =
        Repository::open(reference, credentials::of_user(reference.registry())?, transport).await?;
    client.auth(reference, &auth, RegistryOperation::Push).await.map_err(explain)?;
    for blob in [wasm, config] {
        let digest = Digest::of(&blob).to_string();
        client.push_blob(reference, blob, &digest).await.map_err(explain)?;
    }
    let media_type = http::HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
    client.push_manifest_raw(reference, manifest, media_type).await.map_err(explain)?;
    Ok(digest)
}

fn config(wasm: &[u8]) -> Result<Value> {
    let wit_component::DecodedWasm::Component(resolve, world) = wit_component::decode(wasm)? else {
        anyhow::bail!("it is a WIT package, not a component");
    };
    let world = &resolve.worlds[world];
    let [imports, exports] = [&world.imports, &world.exports]
        .map(|items| items.keys().map(|key| resolve.name_world_key(key)).collect::<Vec<_>>());
    Ok(json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [Digest::of(wasm).to_string()],
        "component": {"imports": imports, "exports": exports},
    }))
}
