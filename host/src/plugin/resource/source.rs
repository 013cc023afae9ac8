//! From a Plugin resource to an offer: its spec, and the code that the spec points to.

use super::context::Context;
use crate::{
    oci::{
        self, Digest, Reference, gzip,
        login::{self, Logins},
    },
    plugin::document,
};
use anyhow::{Context as _, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;
use windlass_core::{
    access::lookup::Lookup,
    cache::{
        subscribers::Listener,
        view::{Subscription, View},
    },
    k8s::{
        key::Key,
        kind::{Kind, KindName},
        object::Object,
    },
    spec::document::{ConfigMapSource, PluginSpec, Source},
};

/// What a reference led to. Kept in the status, so that every replica and every restart runs the same code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    reference: String,
    pub digest: String,
}

/// A Plugin's spec, with its source apart.
pub struct Wanted {
    pub spec: PluginSpec,
    pub source: Source,
    pub resolved: Option<Resolved>,
}

impl Wanted {
    pub fn read(plugin: &Object) -> Result<Self> {
        let mut plugin = plugin.value();
        let mut spec: PluginSpec = serde_path_to_error::deserialize(plugin["spec"].take()).context("spec")?;
        document::check(&spec)?;
        let source = *spec.source.take().unwrap_or_default();
        let resolved = Resolved::deserialize(&plugin["status"]["artifact"]).ok();
        let resolved = resolved.filter(|resolved| source.oci.as_ref() == Some(&resolved.reference));
        Ok(Self { spec, source, resolved })
    }

    /// Whether the status names other code than was fetched, as when replicas resolved a moving tag apart.
    pub fn disagrees_with(&self, fetched: Option<&Resolved>) -> bool {
        self.resolved.as_ref().zip(fetched).is_some_and(|(resolved, fetched)| resolved != fetched)
    }
}

fn in_state_namespace(context: &Context, kind: &str, name: &str) -> (Arc<Kind>, Key) {
    let kind = Kind { has_status: false, ..Kind::assume(&KindName::new("v1", kind), &[]) };
    (kind.into(), Key::new(&context.plugins.services.state_namespace, name))
}

/// A source ConfigMap, followed for as long as this is held.
pub struct Followed {
    key: Key,
    view: View,
    _subscription: Subscription,
}

impl Followed {
    pub fn open(context: &Context, source: &ConfigMapSource) -> Self {
        let (kind, key) = in_state_namespace(context, "ConfigMap", &source.name);
        let lookup = Arc::new(Lookup::one(&kind, &key));
        let view = context.plugins.services.cache.view_for(&lookup, None);
        let _subscription = view.subscribe(Some(lookup), &(context.bell.clone() as Arc<dyn Listener>));
        Self { key, view, _subscription }
    }

    pub async fn get(&self) -> Result<Arc<Object>> {
        self.view.synced().await.map_err(|problem| anyhow::anyhow!(problem.message))?;
        self.view.get(&self.key).with_context(|| format!("the ConfigMap {} does not exist", self.key))
    }
}

pub async fn fetch(context: &Context, wanted: &Wanted, map: Option<&Followed>) -> Result<(Bytes, Option<Resolved>)> {
    match (&wanted.source.oci, wanted.source.config_map.as_ref().zip(map)) {
        (Some(text), None) => pull(context, text, wanted).await.with_context(|| format!("cannot pull {text}")),
        (None, Some((source, map))) => {
            let wasm = unpack(context, &map.get().await?.value(), &source.key).await;
            Ok((wasm.with_context(|| format!("cannot use {} in the ConfigMap {}", source.key, map.key))?, None))
        }
        _ => bail!("spec.source needs either oci or configMap"),
    }
}

async fn pull(context: &Context, text: &str, wanted: &Wanted) -> Result<(Bytes, Option<Resolved>)> {
    let mut reference = oci::parse_reference(text)?;
    if let (None, Some(resolved)) = (reference.digest(), &wanted.resolved) {
        reference = reference.pinned(Digest::parse(&resolved.digest)?);
    }
    let artifact = context.puller.pull(&reference, logins(context, &wanted.source, &reference)).await?;
    Ok((artifact.wasm, Some(Resolved { reference: text.into(), digest: artifact.digest.to_string() })))
}

async fn logins(context: &Context, source: &Source, reference: &Reference) -> Result<Logins> {
    let Some(name) = &source.pull_secret else { return Ok(vec![]) };
    let (kind, key) = in_state_namespace(context, "Secret", name);
    let read = async {
        let secret = context.plugins.services.api.get(&kind, &key).await?.context("it does not exist")?;
        login::in_secret(&secret.value(), reference)
    };
    let blame = || format!("cannot use the pull secret {key}");
    Ok(read.await.with_context(blame)?.into_iter().map(|login| login.with_context(blame)).collect())
}

async fn unpack(context: &Context, map: &Value, key: &str) -> Result<Bytes> {
    let file = Bytes::from(STANDARD.decode(map["binaryData"][key].as_str().context("binaryData has no such key")?)?);
    let wasm = gzip::unpack(file.clone()).await?;
    if context.puller.keys.are_required() {
        let names = [key, key.strip_suffix(".gz").unwrap_or(key)].map(|name| format!("{name}.sigstore.json"));
        let bundle = names.iter().find_map(|name| file_in(map, name)).with_context(|| {
            format!("it is not signed, and the host runs only signed plugins; add its bundle as {}", names[0])
        })?;
        context.puller.check_bundle(&wasm, &file, &bundle).await?;
    }
    Ok(wasm)
}

fn file_in(map: &Value, key: &str) -> Option<Vec<u8>> {
    map["data"][key].as_str().map(Vec::from).or_else(|| STANDARD.decode(map["binaryData"][key].as_str()?).ok())
}
