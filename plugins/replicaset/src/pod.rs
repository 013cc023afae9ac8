//! The little of a Pod that a ReplicaSet looks at.

use std::time::Duration;

use serde::Deserialize;
use windlass_sdk::{
    Resource,
    jiff::Timestamp,
    k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    last_transition_time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    restart_count: i64,
}

impl Resource for Pod {
    const API_VERSION: &str = "v1";
    const KIND: &str = "Pod";

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Pod {
    pub const FIELDS: &[&str] = &[
        "/metadata/annotations/controller.kubernetes.io~1pod-deletion-cost",
        "/spec/nodeName",
        "/status/phase",
        "/status/conditions",
        "/status/containerStatuses/*/restartCount",
    ];

    pub fn finished(&self) -> bool {
        self.status.phase == "Succeeded" || self.status.phase == "Failed"
    }

    pub fn active(&self) -> bool {
        !self.finished() && self.metadata.deletion_timestamp.is_none()
    }

    fn readiness(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == "Ready" && condition.status == "True")
    }

    pub fn ready(&self) -> bool {
        self.readiness().is_some()
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        Some(self.readiness()?.last_transition_time.as_ref()?.0)
    }

    /// Zero for a Pod that is available, and `None` for one that time alone will not make so.
    pub fn until_available(&self, min_ready_seconds: i64, now: Timestamp) -> Option<Duration> {
        if min_ready_seconds == 0 {
            return self.ready().then_some(Duration::ZERO);
        }
        let left = self.ready_since()?.as_millisecond() + min_ready_seconds * 1000 - now.as_millisecond();
        Some(Duration::from_millis(left.try_into().unwrap_or(0)))
    }

    pub fn deletion_cost(&self) -> i32 {
        self.annotation("controller.kubernetes.io/pod-deletion-cost").and_then(|cost| cost.parse().ok()).unwrap_or(0)
    }

    pub fn restarts(&self) -> i64 {
        self.status.container_statuses.iter().map(|container| container.restart_count).max().unwrap_or(0)
    }
}
