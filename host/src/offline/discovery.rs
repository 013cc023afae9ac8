//! What a guest discovers when there is no cluster.

use futures::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{collections::BTreeSet, sync::Arc};
use windlass_core::{
    k8s::{
        discovery::{ServedKind, ServerVersion},
        kind::{Kind, KindName, Kinds},
    },
    spec::{
        call::Cluster,
        contract::{Answer, Ask},
        crd,
    },
};

const VERSION: &str = "v1.34.0";

/// A Case's `spec.discovery`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "read_version")]
    version: Option<ServerVersion>,
    kinds: Option<Vec<Named>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Named {
    api_version: String,
    kind: String,
    plural: Option<String>,
    namespaced: Option<bool>,
}

fn read_version<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<ServerVersion>, D::Error> {
    let version = Value::deserialize(deserializer)?.as_str().and_then(ServerVersion::parse);
    version.map(Some).ok_or_else(|| serde::de::Error::custom(format!("expected a version such as {VERSION}")))
}

pub struct Discovery {
    version: Option<ServerVersion>,
    kinds: BTreeSet<ServedKind>,
}

impl Discovery {
    /// Unless the case says otherwise, the cluster serves the manifest's kinds and those of the CRDs.
    pub fn new(settings: &Settings, declared: &Kinds, crds: &[Value]) -> Self {
        let assume = |name: &KindName| ServedKind::from(&Kind::assume(name, crds));
        let given = |Named { api_version, kind, plural, namespaced }: &Named| {
            let usual = assume(&KindName::new(api_version, kind));
            let (plural, namespaced) = (plural.clone().unwrap_or(usual.plural), namespaced.unwrap_or(usual.namespaced));
            ServedKind { plural, namespaced, ..usual }
        };
        let kinds = match &settings.kinds {
            Some(kinds) => kinds.iter().map(given).collect(),
            None => {
                declared.keys().cloned().chain(crds.iter().map(crd::defined_kind)).map(|name| assume(&name)).collect()
            }
        };
        Self { version: settings.version.clone().or_else(|| ServerVersion::parse(VERSION)), kinds }
    }
}

/// Answers discovery, and passes on the other questions.
pub struct Discovering(pub Arc<Discovery>, pub Arc<dyn Cluster>);

impl Cluster for Discovering {
    fn ask<'a>(&'a self, ask: &'a Ask) -> BoxFuture<'a, Answer> {
        let Discovery { version, kinds } = &*self.0;
        let documents = match ask {
            Ask::ServerVersion => vec![json!(version)],
            Ask::Kinds { api_version } => {
                let asked = kinds.iter().filter(|kind| api_version.is_empty() || kind.api_version == *api_version);
                asked.map(|kind| json!(kind)).collect()
            }
            _ => return self.1.ask(ask),
        };
        std::future::ready(Ok(documents.iter().map(|document| document.to_string().into()).collect())).boxed()
    }
}
