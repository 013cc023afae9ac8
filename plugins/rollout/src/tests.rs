use windlass_sdk::{
    RejectedWrite,
    jiff::Timestamp,
    testing::{Fake, Output},
};
use windlass_workloads::set::REVISION;

use super::*;

fn pod_template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": image}]}})
}

/// A blue-green Rollout of two replicas whose stable set is `blue`.
fn rollout(image: &str) -> Value {
    let active = json!({"name": "active", "spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}});
    json!({
        "metadata": {"name": "web"},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": "web"}},
            "template": pod_template(image),
            "strategy": {"type": "BlueGreen", "blueGreen": {"activeService": active, "previewService": {"name": "preview"}}},
        },
        "status": {"stableReplicaSet": "blue"},
    })
}

fn set(image: &str, revision: &str, available: i64) -> Value {
    let annotations = json!({REVISION: revision, TEMPLATE: template::digest(&pod_template(image))});
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": image, "annotations": annotations},
        "spec": {"replicas": 2, "template": {"metadata": {"labels": {HASH_LABEL: image}}}},
        "status": {"replicas": 2, "availableReplicas": available},
    })
}

fn serving(side: &str) -> Fake {
    let spec = json!({"selector": {HASH_LABEL: side}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "active"}, "spec": spec});
    Fake::new().child(service).child(set("blue", "1", 2))
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn selected<'a>(output: &'a Output, service: &str) -> &'a Value {
    &output.child("Service", service).object["spec"]["selector"][HASH_LABEL]
}

fn resized<'a>(output: &'a Output, set: &str) -> &'a Value {
    &output.child("ReplicaSet", set).object["spec"]["replicas"]
}

#[test]
fn the_manifest_installs_the_kind() {
    assert_eq!(Fake::new().manifest(plugin).unwrap()["crds"][0]["spec"]["names"]["kind"], "Rollout");
}

#[test]
fn the_active_service_waits_for_every_new_pod() {
    for (available, side) in [(1, "blue"), (2, "green")] {
        let output = serving("blue").child(set("green", "2", available)).run(reconcile, rollout("green"));
        assert_eq!((selected(&output, "active"), selected(&output, "preview")), (&json!(side), &json!("green")));
        assert_eq!(output.child("Service", "preview").object["spec"]["ports"], json!([{"port": 80}]));
    }
}

#[test]
fn the_old_side_stays_for_as_long_as_the_service_has_not_moved() {
    let (cluster, mut rollout) = (serving("blue").child(set("green", "2", 2)), rollout("green"));
    rollout["status"] = cluster.run(reconcile, &rollout).status;
    assert_eq!(resized(&cluster.now(at(100)).run(reconcile, &rollout), "blue"), &Value::Null);
}

#[test]
fn the_delay_runs_from_when_the_service_moved() {
    let (cluster, mut rollout) = (serving("green").child(set("green", "2", 2)), rollout("green"));
    rollout["status"] = cluster.clone().now(at(100)).run(reconcile, &rollout).status;
    let early = cluster.clone().now(at(129)).run(reconcile, &rollout);
    assert_eq!((resized(&early, "blue"), early.requeue_after), (&Value::Null, Some(Duration::from_secs(1))));
    assert_eq!(resized(&cluster.now(at(130)).run(reconcile, &rollout), "blue"), 0);
}

#[test]
fn a_service_that_was_pointed_at_an_unready_side_is_put_back() {
    let output = serving("green").child(set("green", "2", 0)).run(reconcile, rollout("green"));
    assert_eq!((selected(&output, "active"), &output.status["stableReplicaSet"]), (&json!("blue"), &json!("blue")));
}

#[test]
fn a_side_without_pods_is_not_promoted() {
    let (mut empty, mut rollout) = (set("green", "2", 0), rollout("green"));
    (empty["spec"]["replicas"], empty["status"], rollout["spec"]["replicas"]) = (0.into(), json!({}), 0.into());
    let output = serving("blue").child(empty).run(reconcile, rollout);
    assert_eq!((selected(&output, "active"), output.reason()), (&json!("blue"), ""));
}

#[test]
fn a_lost_status_is_rebuilt_from_the_service() {
    let mut rollout = rollout("green");
    rollout["status"] = json!({});
    let output = serving("blue").child(set("green", "2", 0)).run(reconcile, rollout);
    assert_eq!((resized(&output, "blue"), &output.status["stableReplicaSet"]), (&Value::Null, &json!("blue")));
}

#[test]
fn a_template_that_the_server_refuses_is_rolled_back_at_the_deadline() {
    let mut rollout = rollout("invalid");
    let name = serving("blue").run(reconcile, &rollout).child_names()[1].replace("ReplicaSet/", "");
    let (api_version, kind) = ("apps/v1".into(), "ReplicaSet".into());
    let refusal =
        RejectedWrite { api_version, kind, name, verb: Verb::Create, reason: "Invalid".into(), message: "no".into() };
    for (second, reason) in [(0, "ReplicaSetCreateError"), (600, "ReplicaSetCreateError"), (601, "RolledBack")] {
        let output = serving("blue").rejected(refusal.clone()).now(at(second)).run(reconcile, &rollout);
        assert_eq!(output.reason(), reason);
        rollout["status"] = output.status;
    }
}

#[test]
fn an_undo_is_stored_first_and_acted_on_once() {
    let (cluster, mut rollout) = (serving("blue").child(set("green", "2", 0)), rollout("green"));
    rollout["metadata"]["annotations"] = json!({rollback::UNDO: "previous"});
    let decided = cluster.run(reconcile, &rollout);
    assert_eq!((&decided.children, &decided.status["rollback"]["toReplicaSet"]), (&None, &json!("blue")));
    rollout["status"] = decided.status;
    let acted = cluster.run(reconcile, &rollout);
    assert_eq!((resized(&acted, "green"), &acted.status["rollback"]), (&json!(0), &rollout["status"]["rollback"]));
    assert_eq!(acted.writes[0].body["metadata"]["annotations"], json!({rollback::UNDO: null}));
}

#[test]
fn a_selector_that_is_empty_or_misses_the_template_changes_nothing() {
    for selector in [json!({}), json!({"matchLabels": {"app": "other"}})] {
        let mut rollout = rollout("green");
        rollout["spec"]["selector"] = selector;
        let output = serving("blue").run(reconcile, rollout);
        assert_eq!((output.reason(), &output.children), ("InvalidSelector", &None));
    }
}
