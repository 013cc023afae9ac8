//! Whether a child has reached its desired state, by the rules of kstatus.

use super::{
    json::{self, raw},
    kind::KindName,
    object::Object,
};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Healthy,
    Progressing(String),
    Failed(String),
}

/// What the rules read of a spec. The rest, such as a Pod template, is not worth parsing.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Value,
    update_strategy: Value,
    r#type: Value,
    #[serde(rename = "clusterIP")]
    cluster_ip: Value,
}

pub fn condition<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    json::items(&status["conditions"]).iter().find(|condition| condition["type"] == name)
}

fn when_true<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    condition(status, name).filter(|condition| condition["status"] == "True")
}

fn explain(condition: &Value) -> String {
    let why =
        ["message", "reason", "type"].iter().map(|field| json::text(&condition[field])).find(|text| !text.is_empty());
    json::clip(why.unwrap_or_default(), 256)
}

impl Health {
    pub fn of(kind: &KindName, object: &Object) -> Self {
        if object.terminating {
            let held = format!("being deleted, and held by {}", json::clip(&object.finalizers.join(", "), 256));
            return Self::Progressing(if object.finalizers.is_empty() { "being deleted".into() } else { held });
        }
        // These have no status, and can be large.
        if kind.api_version == "v1" && matches!(&*kind.kind, "ConfigMap" | "Secret") {
            return Self::Healthy;
        }
        let members = raw::members(&object.json);
        let part = |key| members.get(key).map_or("", |part| part.get());
        let status = &serde_json::from_str::<Value>(part("status")).unwrap_or_default();
        let spec = &serde_json::from_str::<Spec>(part("spec")).unwrap_or_default();
        let generation = object.generation;
        if status["observedGeneration"].as_i64().zip(generation).is_some_and(|(seen, current)| seen < current) {
            return Self::Progressing("its controller has not seen the latest spec".into());
        }
        if let Some(reconciling) = when_true(status, "Reconciling") {
            return Self::Progressing(explain(reconciling));
        }
        if let Some(stalled) = when_true(status, "Stalled") {
            return Self::Failed(explain(stalled));
        }
        let wanted = spec.replicas.as_i64().unwrap_or(1);
        match (kind.group(), &*kind.kind) {
            ("apps", "Deployment") => match condition(status, "Progressing") {
                Some(progress) if progress["reason"] == "ProgressDeadlineExceeded" => Self::Failed(explain(progress)),
                _ => counts(status, wanted, "replicas", &["updatedReplicas", "readyReplicas", "availableReplicas"]),
            },
            ("apps", "ReplicaSet") => counts(status, wanted, "replicas", &["readyReplicas", "availableReplicas"]),
            ("apps", "StatefulSet") => stateful_set(spec, status, wanted),
            ("apps", "DaemonSet") => {
                let wanted = status["desiredNumberScheduled"].as_i64().unwrap_or(0);
                counts(status, wanted, "currentNumberScheduled", &["updatedNumberScheduled", "numberAvailable"])
            }
            ("batch", "Job") => match (when_true(status, "Complete"), when_true(status, "Failed")) {
                (Some(_), _) => Self::Healthy,
                (_, Some(failed)) => Self::Failed(explain(failed)),
                _ => Self::Progressing("not complete".into()),
            },
            ("", "Pod") => match json::text(&status["phase"]) {
                "Failed" => Self::Failed("the Pod failed".into()),
                phase => unless(phase == "Succeeded" || when_true(status, "Ready").is_some(), "not ready"),
            },
            // A claim may stay Pending until a Pod of a later wave uses it.
            ("", "PersistentVolumeClaim") if status["phase"] == "Lost" => Self::Failed("its volume is lost".into()),
            ("", "Service") => unless(spec.r#type != "LoadBalancer" || spec.cluster_ip.is_string(), "has no address"),
            _ => match condition(status, "Ready") {
                Some(ready) if ready["status"] != "True" => Self::Progressing(explain(ready)),
                _ => Self::Healthy,
            },
        }
    }
}

fn unless(healthy: bool, why: &str) -> Health {
    if healthy { Health::Healthy } else { Health::Progressing(why.into()) }
}

fn counts(status: &Value, wanted: i64, total: &str, stages: &[&str]) -> Health {
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    if status["observedGeneration"].is_null() {
        return Health::Progressing("its controller has not seen the latest spec".into());
    }
    match stages.iter().find(|stage| count(stage) < wanted) {
        Some(stage) => Health::Progressing(format!("{stage} is {} of {wanted}", count(stage))),
        None => unless(count(total) <= wanted, "old Pods remain"),
    }
}

fn stateful_set(spec: &Spec, status: &Value, wanted: i64) -> Health {
    let strategy = &spec.update_strategy;
    let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    let updated = status["updatedReplicas"].as_i64().unwrap_or(0);
    match counts(status, wanted, "replicas", &["readyReplicas"]) {
        Health::Healthy => unless(
            strategy["type"] == "OnDelete" || updated >= wanted.saturating_sub(held_back),
            "Pods are being updated",
        ),
        other => other,
    }
}

/// A child that is not healthy, named as in "Deployment web".
pub type Lagging = (String, Health);
