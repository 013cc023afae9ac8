use windlass_sdk::{
    jiff::Timestamp,
    testing::{Fake, Output},
};

use super::*;

const NOW: i64 = 100_000;

fn ago(seconds: i64) -> String {
    Timestamp::from_second(NOW - seconds).unwrap().to_string()
}

fn set(replicas: usize) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "d", "controller": true});
    json!({
        "metadata": {"name": "web", "generation": 3, "ownerReferences": [owner]},
        "spec": {
            "replicas": replicas,
            "minReadySeconds": 10,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"future": true}},
        },
    })
}

/// A Pod that has long been ready on a Node of its own, with one field changed.
fn pod(name: &str, pointer: &str, value: Value) -> Value {
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name, "labels": {"app": "web"}, "annotations": {},
            "creationTimestamp": ago(9000), "deletionTimestamp": null,
        },
        "spec": {"nodeName": name},
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": ago(1000)}],
            "containerStatuses": [{"restartCount": 0}],
        },
    });
    *pod.pointer_mut(pointer).unwrap() = value;
    pod
}

fn cluster(pods: &[Value]) -> Fake {
    let fake = Fake::new().now(Timestamp::from_second(NOW).unwrap());
    pods.iter().fold(fake, |fake, pod| fake.child(pod).object(pod))
}

fn created(output: &Output) -> usize {
    output.child_names().iter().filter(|name| *name == "Pod/web-").count()
}

#[test]
fn pods_go_in_order_of_how_little_they_are_missed() {
    let ready_since = "/status/conditions/0/lastTransitionTime";
    // Named so that alphabetical order is the opposite.
    let pods = [
        pod("k", "/spec/nodeName", json!("")),
        pod("j", "/status/phase", json!("Pending")),
        pod("i", "/status/phase", json!("Unknown")),
        pod("h", "/status/conditions/0/status", json!("False")),
        pod("g", ready_since, json!(ago(5))),
        pod("f", "/metadata/annotations", json!({"controller.kubernetes.io/pod-deletion-cost": "-1"})),
        pod("e", "/spec/nodeName", json!("shared")),
        pod("d", ready_since, json!(ago(100))),
        pod("c", "/status/containerStatuses/0/restartCount", json!(1)),
        pod("b", "/metadata/creationTimestamp", json!(ago(2000))),
        pod("a", "/spec/nodeName", json!("a")),
    ];
    let fake = cluster(&pods).object(pod("other-revision", "/spec/nodeName", json!("shared")));
    for replicas in 0..pods.len() {
        let mut kept = fake.run(reconcile, set(replicas)).child_names();
        kept.sort();
        assert_eq!(kept, ('a'..).take(replicas).map(|name| format!("Pod/{name}")).collect::<Vec<_>>());
    }
}

#[test]
fn finished_and_terminating_pods_are_replaced_but_not_deleted() {
    let pods = [pod("a", "/status/phase", json!("Failed")), pod("b", "/metadata/deletionTimestamp", json!(ago(1)))];
    let output = cluster(&pods).config(json!({"terminatingReplicas": true})).run(reconcile, set(2));
    assert_eq!(output.child_names(), ["Pod/a", "Pod/b", "Pod/web-", "Pod/web-"]);
    assert_eq!(output.children.unwrap()[2].object["spec"], json!({"future": true}));
    assert_eq!(output.status, json!({"observedGeneration": 3, "replicas": 0, "terminatingReplicas": 1}));
}

#[test]
fn a_huge_set_grows_in_bursts() {
    assert_eq!(created(&cluster(&[]).run(reconcile, set(2_000_000_000))), BURST);
}

#[test]
fn it_wakes_when_the_next_pod_becomes_available() {
    let ready = |name, seconds| pod(name, "/status/conditions/0/lastTransitionTime", json!(ago(seconds)));
    let output = cluster(&[ready("a", 10), ready("b", 7), ready("c", 1)]).run(reconcile, set(3));
    assert_eq!((&output.status["readyReplicas"], &output.status["availableReplicas"]), (&json!(3), &json!(1)));
    assert_eq!(output.requeue_after, Some(Duration::from_secs(3)));
}

#[test]
fn a_failure_is_reported_only_while_it_matters() {
    let fake = cluster(&[]).rejected(RejectedWrite {
        api_version: "v1".into(),
        kind: "Pod".into(),
        name: "web-".into(),
        verb: Verb::Create,
        reason: "Forbidden".into(),
        message: "exceeded quota".into(),
    });
    let failing = fake.run(reconcile, set(1));
    assert_eq!((created(&failing), &failing.status["conditions"][0]["reason"]), (1, &json!("FailedCreate")));
    let mut scaled_down = set(0);
    scaled_down["status"] = failing.status;
    assert_eq!(fake.run(reconcile, scaled_down).status["conditions"], Value::Null);
}
