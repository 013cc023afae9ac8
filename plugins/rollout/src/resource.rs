//! The Rollout kind. Its schema is `crd.json`.

use serde::{Deserialize, Serialize};
use windlass_sdk::{
    k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    prelude::*,
};
use windlass_workloads::{
    spec::Spec,
    status::{AVAILABLE, PROGRESSING, REPLICA_FAILURE, Status},
};

#[derive(Deserialize)]
pub struct Rollout {
    pub metadata: ObjectMeta,
    pub spec: RolloutSpec,
    #[serde(default)]
    pub status: RolloutStatus,
}

impl Resource for Rollout {
    const API_VERSION: &str = "rollout.windlass.dev/v1alpha1";
    const KIND: &str = "Rollout";

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

pub fn definition() -> Value {
    include_str!("../crd.json").parse().expect("crd.json is JSON")
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutSpec {
    #[serde(flatten)]
    pub common: Spec,
    pub auto_rollback: Option<bool>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    #[serde(flatten)]
    common: Status,
    #[serde(flatten)]
    pub record: Record,
    /// The host's conditions have no update time, so the Progressing condition's is kept here.
    last_progress_time: Option<Time>,
}

/// What a Rollout remembers from pass to pass.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub selector: Option<String>,
    pub current_revision: Option<i64>,
    pub current_template: Option<String>,
    pub stable_revision: Option<i64>,
    pub stable_replica_set: Option<String>,
    pub rollback: Option<Rollback>,
    pub observed_undo: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retiring: Vec<Retiring>,
}

/// Runs another set in place of one template, for as long as the spec has that template.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollback {
    pub template: String,
    pub to_replica_set: String,
    pub cause: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retiring {
    pub replica_set: String,
    pub until: Time,
}

impl RolloutStatus {
    /// The part that a Deployment also has.
    pub fn common(&self) -> Status {
        let mut common = self.common.clone();
        common.conditions.retain(|each| [AVAILABLE, PROGRESSING, REPLICA_FAILURE].contains(&each.kind.as_str()));
        for condition in common.conditions.iter_mut().filter(|each| each.kind == PROGRESSING) {
            condition.last_update_time = self.last_progress_time.clone().or(condition.last_transition_time.clone());
        }
        common
    }

    /// The status to return, without what the host fills in.
    pub fn written(mut common: Status, record: Record) -> Value {
        let last_progress_time = common.condition(PROGRESSING).and_then(|each| each.last_update_time.clone());
        for condition in &mut common.conditions {
            (condition.last_update_time, condition.last_transition_time) = (None, None);
        }
        let mut status = json!(Self { common, record, last_progress_time });
        if let Some(fields) = status.as_object_mut() {
            fields.retain(|key, value| !value.is_null() && key != "observedGeneration");
        }
        status
    }
}
