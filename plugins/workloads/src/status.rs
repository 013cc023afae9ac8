//! Counts and conditions, as ReplicaSets, Deployments and Rollouts all report them.

use serde::{Deserialize, Serialize};
use windlass_sdk::k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use windlass_sdk::serde_json::Value;

pub const AVAILABLE: &str = "Available";
pub const PROGRESSING: &str = "Progressing";
pub const REPLICA_FAILURE: &str = "ReplicaFailure";

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i64,
    pub updated_replicas: i64,
    pub ready_replicas: i64,
    pub available_replicas: i64,
    pub unavailable_replicas: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminating_replicas: Option<i64>,
    pub collision_count: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

impl Condition {
    pub fn new(kind: &str, status: &str, reason: &str, message: impl Into<String>, now: Timestamp) -> Self {
        Self {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_update_time: Some(Time(now)),
            last_transition_time: Some(Time(now)),
        }
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Leaves a condition with the same status and reason as it is, so that a quiet pass writes nothing.
    pub fn set(&mut self, new: Condition) {
        if !self.condition(&new.kind).is_some_and(|old| old.status == new.status && old.reason == new.reason) {
            self.renew(new);
        }
    }

    /// Sets a condition and moves its update time.
    pub fn renew(&mut self, mut new: Condition) {
        match self.conditions.iter_mut().find(|old| old.kind == new.kind) {
            Some(old) => {
                if old.status == new.status {
                    new.last_transition_time = old.last_transition_time.take();
                }
                *old = new;
            }
            None => self.conditions.push(new),
        }
    }

    pub fn remove(&mut self, kind: &str) {
        self.conditions.retain(|condition| condition.kind != kind);
    }

    /// As the API server stores a built-in kind's status, which is without its zero counts.
    pub fn stored(&self) -> Value {
        let mut status = windlass_sdk::serde_json::json!(self);
        if let Some(fields) = status.as_object_mut() {
            fields.retain(|key, value| *value != 0 || key == "terminatingReplicas");
        }
        status
    }
}
