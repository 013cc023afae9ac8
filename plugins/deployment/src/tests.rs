use std::time::Duration;

use windlass_sdk::{
    RejectedWrite,
    jiff::Timestamp,
    testing::{Fake, Output},
};

use super::*;

fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": image}]}})
}

fn deployment(image: &str) -> Value {
    json!({
        "metadata": {"name": "web", "generation": 2, "resourceVersion": "7"},
        "spec": {
            "replicas": 4,
            "selector": {"matchLabels": {"app": "web"}},
            "template": template(image),
            "progressDeadlineSeconds": 60,
        },
    })
}

fn set(image: &str, revision: &str, size: i64, available: i64) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": image, "uid": image, "annotations": {REVISION: revision}},
        "spec": {"replicas": size, "template": template(image)},
        "status": {"replicas": size, "availableReplicas": available},
    })
}

fn progressing(output: &Output) -> &Value {
    let conditions = output.status["conditions"].as_array().unwrap();
    &conditions.iter().find(|condition| condition["type"] == "Progressing").unwrap()["reason"]
}

fn refused(first: &Output, reason: &str) -> Fake {
    Fake::new().rejected(RejectedWrite {
        api_version: "apps/v1".into(),
        kind: "ReplicaSet".into(),
        name: first.child_names()[0].replace("ReplicaSet/", ""),
        verb: Verb::Create,
        reason: reason.into(),
        message: "no".into(),
    })
}

#[test]
fn a_taken_name_raises_the_collision_count() {
    let first = Fake::new().run(reconcile, deployment("a"));
    let second = refused(&first, "AlreadyExists").run(reconcile, deployment("a"));
    assert_ne!(first.child_names(), second.child_names());
    assert_eq!(second.status["collisionCount"], 1);
}

#[test]
fn another_refusal_is_reported_and_tried_again() {
    let first = Fake::new().run(reconcile, deployment("a"));
    let second = refused(&first, "Forbidden").run(reconcile, deployment("a"));
    assert_eq!(first.child_names(), second.child_names());
    assert_eq!(progressing(&second), "ReplicaSetCreateError");
}

#[test]
fn the_deadline_never_comes_early() {
    let at = |millis| {
        let now = Timestamp::from_millisecond(millis).unwrap();
        Fake::new().now(now).child(set("a", "1", 3, 3)).child(set("b", "2", 2, 0))
    };
    let mut stuck = deployment("b");
    stuck["status"] = at(900).run(reconcile, &stuck).status;
    let waiting = at(60_800).run(reconcile, &stuck);
    assert_eq!((&waiting.status, waiting.requeue_after), (&stuck["status"], Some(Duration::from_millis(200))));
    assert_eq!(progressing(&at(61_000).run(reconcile, &stuck)), "ProgressDeadlineExceeded");
}

#[test]
fn recreate_waits_for_a_terminating_pod_but_not_for_a_finished_one() {
    let mut deployment = deployment("b");
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    for (phase, sets) in [("Running", 1), ("Failed", 2)] {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "a"});
        let metadata = json!({"name": "p", "labels": {"app": "web"}, "ownerReferences": [owner]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": {"phase": phase}});
        let output = Fake::new().child(set("a", "1", 0, 0)).object(pod).run(reconcile, &deployment);
        assert_eq!(output.child_names().len(), sets, "{phase}");
    }
}

#[test]
fn a_legacy_rollback_removes_what_the_old_template_lacked() {
    let mut deployment = deployment("b");
    deployment["metadata"]["annotations"] = json!({ROLLBACK_TO: "1", "why": "b"});
    deployment["spec"]["template"]["spec"]["hostname"] = "new".into();
    let output = Fake::new().child(set("a", "1", 4, 4)).run(reconcile, deployment);
    let patch = &output.writes[0].body;
    assert_eq!(patch["metadata"], json!({"resourceVersion": "7", "annotations": {ROLLBACK_TO: null, "why": null}}));
    assert_eq!(
        patch["spec"]["template"]["spec"],
        json!({"containers": [{"name": "app", "image": "a"}], "hostname": null})
    );
}

#[test]
fn sets_that_cannot_be_read_are_left_alone() {
    assert_eq!(Fake::new().unreadable("ReplicaSet").run(reconcile, deployment("a")).children, None);
}
