//! Stands in for the built-in controllers and the kubelet, as far as a workload's health goes.

use crate::k8s::{kind::KindName, object::Object};
use serde_json::{Value, json};

/// The status of a workload that has reached its desired state. `None` for other kinds.
pub fn healthy_status(kind: &KindName, object: &Object, now: &str) -> Option<Value> {
    let holds = |name: &str| json!([{"type": name, "status": "True", "lastTransitionTime": now}]);
    let (replicas, generation) = (object.value()["spec"]["replicas"].as_i64().unwrap_or(1), object.generation);
    let running = |more: &[&str]| {
        let counts = ["replicas", "readyReplicas", "availableReplicas"].iter().chain(more);
        counts.map(|count| (*count, json!(replicas))).chain([("observedGeneration", json!(generation))]).collect()
    };
    Some(match (kind.group(), &*kind.kind) {
        ("apps", "ReplicaSet") => running(&["fullyLabeledReplicas"]),
        ("apps", "Deployment") => running(&["updatedReplicas"]),
        ("apps", "StatefulSet") => running(&["updatedReplicas", "currentReplicas"]),
        ("apps", "DaemonSet") => json!({
            "observedGeneration": generation, "desiredNumberScheduled": 1, "currentNumberScheduled": 1,
            "updatedNumberScheduled": 1, "numberReady": 1, "numberAvailable": 1, "numberMisscheduled": 0,
        }),
        ("batch", "Job") => json!({"succeeded": 1, "conditions": holds("Complete")}),
        ("", "Pod") if object.marks.runs_once => json!({"phase": "Succeeded"}),
        ("", "Pod") => json!({"phase": "Running", "conditions": holds("Ready")}),
        _ => return None,
    })
}
