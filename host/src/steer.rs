//! `pause`, `resume` and `rerun`: an annotation on each parent, written with the user's own rights.

use crate::{admin::Address, api::Api, inspect::parents::Search, runtime::now_ms};
use anyhow::{Context, Result, ensure};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};
use windlass_core::{
    api::request::{Method, Selection, object_path},
    k8s::{
        key::{Key, is_dns_label, is_object_name},
        kind::Kind,
        marks::{PAUSED, PLUGIN_LABEL, RERUN},
        selector::LabelSelector,
    },
};

const WRITES_AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub enum Verb {
    Pause,
    Resume,
    Rerun,
}

pub struct Target {
    pub kind: Arc<Kind>,
    pub key: Key,
    /// Keeps the write off a namesake, and off another cluster than the host's.
    uid: Option<Box<str>>,
}

/// Where to look: in one namespace or, with none, in all.
pub struct Scope<'a> {
    pub api: &'a Api,
    pub namespace: Option<String>,
    pub labels: LabelSelector,
}

impl Scope<'_> {
    /// With no name, all that the labels select.
    pub async fn of_kind(&self, word: &str, name: Option<&str>) -> Result<Vec<Target>> {
        ensure!(self.namespace.as_deref().is_none_or(is_dns_label), "the namespace is not a valid name");
        let kind = Arc::new(self.api.kind_called(word).await?);
        let namespace = self.namespace.as_deref().filter(|_| kind.namespaced).unwrap_or_default();
        if let Some(name) = name {
            ensure!(is_object_name(name), "{name:?} is not an object's name");
            return Ok(vec![Target { key: Key::new(namespace, name), kind, uid: None }]);
        }
        let (all, mut found) = (Selection::new(&kind, namespace, self.labels.clone()), vec![]);
        let target = |key: &Key, uid: &str| Target { kind: kind.clone(), key: key.clone(), uid: Some(uid.into()) };
        self.api.scan_metadata(&all, |parent| found.push(target(&parent.key, &parent.uid))).await?;
        Ok(found)
    }

    /// Only the host knows which objects a plugin's controllers select.
    pub async fn of_plugin(&self, address: &Address, plugin: &str) -> Result<Vec<Target>> {
        let host = match address.find_in_cluster().await {
            Ok(host) => host,
            Err(_) => address.find().await?,
        };
        let runs = host.fleet(plugin).await?.plugins.iter().any(|report| !report.controllers.is_empty());
        ensure!(runs, "no controller of {plugin} is running, so its parents are not known; name their kind");
        let found =
            host.parents(&Search { plugin: plugin.into(), labels: self.labels.clone(), ..Search::default() }).await?;
        ensure!(
            found.silent.is_empty(),
            "the replica {} does not answer, so nothing was done",
            found.silent.join(", ")
        );
        let (mut kinds, mut targets) = (BTreeMap::new(), BTreeMap::new());
        for parent in found.parents {
            let (name, key) = (parent.named.kind, parent.named.key);
            if !kinds.contains_key(&name) {
                let kind = self.api.discover_one(&name).await?;
                kinds.insert(name.clone(), kind.with_context(|| format!("your cluster does not serve {name}"))?);
            }
            if self.namespace.as_deref().is_none_or(|namespace| *namespace == *key.namespace) {
                let uid = Some(parent.uid.as_str().into());
                targets.insert((key.clone(), parent.uid), Target { kind: kinds[&name].clone(), key, uid });
            }
        }
        Ok(targets.into_values().collect())
    }
}

impl Verb {
    pub fn participle(self) -> &'static str {
        match self {
            Self::Pause => "paused",
            Self::Resume => "resumed",
            Self::Rerun => "queued",
        }
    }

    /// One refusal does not stop the rest.
    pub fn apply(self, api: &Api, targets: Vec<Target>) -> impl Stream<Item = (Target, Result<()>)> {
        let annotations = match self {
            Self::Pause => json!({PAUSED: "true"}),
            Self::Resume => json!({PAUSED: null}),
            Self::Rerun => json!({RERUN: now_ms().to_string()}),
        };
        let write = async |api: &Api, target: &Target, annotations: Value| {
            let mut patch = json!({"metadata": {"annotations": annotations}});
            target.uid.iter().for_each(|uid| patch["metadata"]["uid"] = json!(uid));
            let path = object_path(&target.kind, &target.key);
            let stored: Value =
                serde_json::from_slice(&api.write(Method::MergePatch, &path, "windlass-cli", &patch).await?)?;
            let is_idle = patch["metadata"]["annotations"][RERUN].is_string()
                && stored["metadata"]["annotations"][PAUSED] == "true";
            ensure!(!is_idle, "it is paused, so it runs only when it is resumed");
            if patch["metadata"]["annotations"][PAUSED].is_string()
                && stored["metadata"]["labels"][PLUGIN_LABEL].is_string()
            {
                eprintln!("warning: {} is a child, and is repaired until its own parent is paused", target.key);
            }
            Ok(())
        };
        let results = stream::iter(targets).map(move |target| {
            let annotations = annotations.clone();
            async move {
                let result = write(api, &target, annotations).await;
                (target, result)
            }
        });
        results.buffered(WRITES_AT_ONCE)
    }
}
