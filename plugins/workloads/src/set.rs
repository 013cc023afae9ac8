//! One ReplicaSet of a Deployment or Rollout: as it was observed, and as this pass wants it.

use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_sdk::k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
    jiff::Timestamp,
};
use windlass_sdk::{Resource, serde_json::Value};

use crate::{
    spec::Bounds,
    status::Status,
    template::{self, HASH_LABEL},
};

pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub(crate) const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
pub(crate) const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub(crate) const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
pub const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";

const MAX_HISTORY_CHARS: usize = 2000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplicaSet {
    pub metadata: ObjectMeta,
    pub spec: ReplicaSetSpec,
    pub status: Status,
}

impl Resource for ReplicaSet {
    const API_VERSION: &str = "apps/v1";
    const KIND: &str = "ReplicaSet";

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaSetSpec {
    pub selector: LabelSelector,
    pub replicas: i64,
    pub min_ready_seconds: i64,
    pub template: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Create,
    Stay,
    Delete,
}

#[derive(Clone, Debug)]
pub struct Set {
    pub live: ReplicaSet,
    pub fate: Fate,
    pub size: i64,
    pub min_ready_seconds: i64,
    pub annotations: BTreeMap<String, String>,
}

impl Set {
    pub(crate) fn new(live: ReplicaSet) -> Self {
        Self {
            fate: Fate::Stay,
            size: live.spec.replicas,
            min_ready_seconds: live.spec.min_ready_seconds,
            annotations: live.metadata.annotations.clone().unwrap_or_default(),
            live,
        }
    }

    /// A set that is yet to be created.
    pub(crate) fn planned(name: String, template: &Value, hash: &str) -> Self {
        let mut live = ReplicaSet::default();
        live.metadata.name = Some(name);
        live.spec.template = template.clone();
        live.spec.template["metadata"]["labels"][HASH_LABEL] = hash.into();
        Self { fate: Fate::Create, ..Self::new(live) }
    }

    pub fn name(&self) -> &str {
        self.live.name()
    }

    /// Absent on a set that was made by hand and adopted.
    pub fn hash(&self) -> Option<&str> {
        self.live.spec.template["metadata"]["labels"][HASH_LABEL].as_str()
    }

    pub fn template(&self) -> Value {
        template::without_hash(self.live.spec.template.clone())
    }

    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.live.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    pub fn revision(&self) -> i64 {
        self.number(REVISION).unwrap_or(0)
    }

    pub(crate) fn number(&self, annotation: &str) -> Option<i64> {
        self.annotations.get(annotation)?.parse().ok()
    }

    /// The available Pods that will stay. The status alone may still count Pods that are about to be deleted.
    pub fn available(&self) -> i64 {
        self.live.status.available_replicas.min(self.size)
    }

    /// Whether the set has no more Pods than its size, so that its status and size can be built on.
    pub fn drained(&self) -> bool {
        self.live.status.observed_generation >= self.live.metadata.generation.unwrap_or(0)
            && self.live.status.replicas <= self.size
    }

    /// Whether it has exactly `replicas` Pods, all available.
    pub fn full(&self, replicas: i64) -> bool {
        self.fate == Fate::Stay && self.size == replicas && self.drained() && self.available() == replicas
    }

    /// Changes the size, and notes which replica count it was worked out for.
    pub(crate) fn resize(&mut self, size: i64, bounds: Bounds) {
        if size != self.size {
            self.size = size;
            self.note(bounds);
        }
    }

    /// Whether it has Pods, and was sized for another replica count.
    pub(crate) fn outdated(&self, bounds: Bounds) -> bool {
        self.size > 0 && self.number(DESIRED_REPLICAS).is_some_and(|count| count != bounds.replicas)
    }

    pub(crate) fn note(&mut self, bounds: Bounds) {
        self.annotations.insert(DESIRED_REPLICAS.into(), bounds.replicas.to_string());
        self.annotations.insert(MAX_REPLICAS.into(), bounds.max_total.to_string());
    }

    /// Raises the revision to at least `revision`, remembering the number it had.
    pub(crate) fn raise_revision(&mut self, revision: i64) {
        if self.revision() >= revision {
            return;
        }
        let Some(former) = self.annotations.insert(REVISION.into(), revision.to_string()) else { return };
        let history = self.annotations.entry(REVISION_HISTORY.into()).or_default();
        *history = if history.is_empty() { former } else { format!("{history},{former}") };
        while history.len() > MAX_HISTORY_CHARS {
            *history = history.split_once(',').map_or("", |(_, newer)| newer).into();
        }
    }
}
