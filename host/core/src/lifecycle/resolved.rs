//! A version as it fits the cluster.

use super::{record::Record, version::PluginVersion};
use crate::{
    access::{buckets::Buckets, controller::PluginAccess},
    k8s::kind::{KindName, Kinds},
    spec::{crd, document::Grants},
};
use anyhow::Result;
use std::sync::Arc;

#[derive(Clone)]
pub struct Resolved<V> {
    pub version: Arc<V>,
    pub access: PluginAccess,
    /// What the cluster serves of the manifest's kinds and the retired ones.
    pub kinds: Kinds,
    /// Those that are not in `kinds` because their API is down.
    pub unanswered: Vec<KindName>,
    /// What was asked about, served or not.
    pub wanted: Vec<KindName>,
    /// With the plugin's retired kinds as they are under this version.
    pub record: Record,
    /// Unset, reconcilers cover every parent.
    pub buckets: Option<Buckets>,
}

/// A host that is confined to some namespaces can grant no others.
pub fn confine(mut grants: Grants, confined: &[String]) -> Grants {
    if !confined.is_empty() {
        let granted =
            |namespace: &&String| grants.namespaces.iter().any(|granted| granted == "*" || granted == *namespace);
        grants.namespaces = confined.iter().filter(granted).cloned().collect();
    }
    grants
}

impl<V: PluginVersion> Resolved<V> {
    /// For a version that differs only in its access. It needs no answer from the cluster.
    pub fn regranted(&self, version: V, confined: &[String]) -> Result<Self> {
        let access = PluginAccess { grants: confine(version.spec().grants.clone(), confined), ..self.access.clone() };
        version.check_access(&access, &self.kinds)?;
        Ok(Self { version: version.into(), access, ..self.clone() })
    }

    pub fn lacks_kinds(&self) -> bool {
        self.wanted.iter().any(|name| !self.kinds.contains_key(name))
    }

    /// Its own kinds that will be served once its CRDs are installed.
    pub fn awaited(&self) -> Vec<&KindName> {
        let serves = |definition: &serde_json::Value, name: &KindName| {
            crd::version(definition, name).is_some_and(|version| version["served"] == true)
        };
        let is_own = |name: &KindName| self.access.own_kinds.iter().any(|own| own.same_objects(name));
        let expected = |name: &&KindName| {
            is_own(name) && self.version.manifest().crds.iter().any(|definition| serves(definition, name))
        };
        self.wanted.iter().filter(expected).filter(|name| !self.kinds.contains_key(name)).collect()
    }

    pub fn unserved_parents(&self) -> Vec<KindName> {
        self.version
            .manifest()
            .controllers
            .iter()
            .map(|spec| spec.parent.kind_name())
            .filter(|name| !self.kinds.contains_key(name))
            .collect()
    }
}
