use super::*;
use crate::k8s::health::Health;

fn health(kind: &str, changes: Value) -> &'static str {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    match Health::of(&KindName::new(api_version, kind), &object(changes)) {
        Health::Healthy => "healthy",
        Health::Progressing(_) => "progressing",
        Health::Failed(_) => "failed",
    }
}

fn condition(name: &str, status: &str) -> Value {
    json!({"status": {"conditions": [{"type": name, "status": status}]}})
}

#[test]
fn a_workload_is_healthy_once_all_its_pods_are_new_and_ready() {
    let counts = json!({
        "observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2,
    });
    let rolled_out = json!({"spec": {"replicas": 2}, "status": counts});
    let status = |changes: Value| with(rolled_out.clone(), json!({"status": changes}));
    for kind in ["apps/v1/Deployment", "apps/v1/StatefulSet"] {
        assert_eq!(health(kind, rolled_out.clone()), "healthy");
        for (field, value) in [("observedGeneration", 1), ("updatedReplicas", 1), ("readyReplicas", 1), ("replicas", 3)]
        {
            assert_eq!(health(kind, status(json!({field: value}))), "progressing", "{kind} {field}");
        }
        assert_eq!(health(kind, json!({"spec": {"replicas": 0}})), "progressing");
    }
    let stuck = json!({"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]});
    assert_eq!(health("apps/v1/Deployment", status(stuck)), "failed");
    let partitioned = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}});
    assert_eq!(health("apps/v1/StatefulSet", with(status(json!({"updatedReplicas": 1})), partitioned)), "healthy");
}

#[test]
fn other_kinds_go_by_their_phase_or_conditions() {
    let phase = |phase: &str| json!({"status": {"phase": phase}});
    for (kind, changes, expected) in [
        ("batch/v1/Job", json!({"status": {"active": 1}}), "progressing"),
        ("batch/v1/Job", condition("Complete", "True"), "healthy"),
        ("batch/v1/Job", condition("Failed", "True"), "failed"),
        ("v1/Pod", phase("Running"), "progressing"),
        ("v1/Pod", condition("Ready", "True"), "healthy"),
        ("v1/Pod", phase("Succeeded"), "healthy"),
        ("v1/Pod", phase("Failed"), "failed"),
        ("v1/PersistentVolumeClaim", phase("Pending"), "healthy"),
        ("v1/PersistentVolumeClaim", phase("Lost"), "failed"),
        ("v1/ConfigMap", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), "progressing"),
        ("a.io/v1/Job", json!({}), "healthy"),
        ("a.io/v1/A", json!({"status": {"observedGeneration": -1}}), "progressing"),
        ("a.io/v1/A", condition("Ready", "Unknown"), "progressing"),
        ("a.io/v1/A", condition("Reconciling", "True"), "progressing"),
        ("a.io/v1/A", condition("Stalled", "True"), "failed"),
        ("a.io/v1/A", condition("Stalled", "False"), "healthy"),
    ] {
        assert_eq!(health(kind, changes.clone()), expected, "{kind} {changes}");
    }
}
