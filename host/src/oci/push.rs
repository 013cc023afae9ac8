//! Publishes a component. The same file always gives the same digest.

use super::{
    Digest, Reference, Transport,
    connection::Access,
    login,
    manifest::{IMAGE_MANIFEST, WASM_LAYER},
    registry::Repository,
};
use anyhow::{Result, ensure};
use bytes::Bytes;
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
        "mediaType": IMAGE_MANIFEST,
        "config": describe("application/vnd.wasm.config.v0+json", &config),
        "layers": [layer],
    });
    let manifest = Bytes::from(manifest.to_string());

    let client = transport.client(&reference.registry).await?;
    login::try_each(vec![], reference, |login| async {
        let mut repository = Repository::open(&client, reference, login, Access::Push).await?;
        repository.put_blob(wasm.clone()).await?;
        repository.put_blob(config.clone()).await?;
        repository.put_manifest(&reference.target, manifest.clone()).await
    })
    .await?;
    Ok(Digest::of(&manifest))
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
