//! A `recreate` child is deleted only when it is all that stands in its successor's way.

use crate::fixtures::*;
use windlass_e2e::stage::*;

fn recreating(object: Value) -> Value {
    json!([with_mode("recreate", object)])
}

/// Asks for `successor` in place of `old`, which must outlive the refusal.
#[track_caller]
fn refused(stage: &Stage, old: &Value, successor: Value, reason: &str, words: &[&str]) {
    stage.settle("a", json!({"children": recreating(successor)}));
    assert_same_object(stage, old);
    assert_reported(stage, reason, words);
    assert_same_object(stage, old);
}

/// Asks for `successor` in place of `old`, and returns it once it exists.
#[track_caller]
fn replaced(stage: &Stage, old: &Value, successor: Value) -> Value {
    converge(stage, recreating(successor));
    stage.wait_for(old["kind"].as_str().unwrap(), name_of(old), |new| uid_of(new) != uid_of(old))
}

fn stage_with_pod(prefix: &str, cpu: &str) -> (Stage, Value) {
    let stage = Stage::start(prefix, &managing(&["Pod"]));
    converge(&stage, recreating(pod_asking("p", cpu)));
    let old = stage.get("Pod", "p");
    (stage, old)
}

#[test]
fn a_pod_stays_unless_its_own_share_of_the_quota_makes_room_for_its_successor() {
    let (stage, old) = stage_with_pod("cpu-quota", "1");
    stage.create(&pod_asking("neighbour", "500m"));
    set_quota(&stage, "requests.cpu", "2", "1500m", &pod_asking("probe", "1"));

    for cpu in ["100", "1501m"] {
        refused(&stage, &old, pod_asking("p", cpu), "QuotaExceeded", &["Pod p", "requests.cpu"]);
    }
    let new = replaced(&stage, &old, pod_asking("p", "1.5"));
    assert_eq!(new["spec"]["containers"][0]["resources"]["requests"]["cpu"], "1500m");
}

#[test]
fn a_pod_that_fills_a_count_quota_is_replaced() {
    let (stage, old) = stage_with_pod("count-quota", "1");
    set_quota(&stage, "pods", "1", "1", &pod("probe", "a"));
    assert_eq!(image_of(&replaced(&stage, &old, pod("p", "b"))), "b");
}

#[test]
fn a_quota_that_the_pod_fills_does_not_hide_another_that_its_successor_exceeds() {
    let (stage, old) = stage_with_pod("two-quotas", "1");
    set_quota(&stage, "requests.cpu", "2", "1", &pod_asking("probe", "2"));
    set_quota(&stage, "pods", "1", "1", &pod_asking("probe", "1m"));

    // The server names only the first quota that refuses, in no fixed order.
    for cpu in ["100", "50", "10", "3"] {
        refused(&stage, &old, pod_asking("p", cpu), "QuotaExceeded", &["Pod p", "quota"]);
    }
    replaced(&stage, &old, pod_asking("p", "2"));
}

#[test]
fn a_pod_stays_when_admission_denies_its_successor() {
    let (stage, old) = stage_with_pod("denied", "1");
    // A 409 is also what the server says of a name that is taken.
    let _policy = Webhook::validating(&stage, &["pods"], &["CREATE"], |request| {
        let code = image_of(&request["object"]).as_str()?.parse().ok()?;
        Some((code, "the image is not signed".into()))
    });
    for code in ["403", "409"] {
        refused(&stage, &old, pod("p", code), "AdmissionDenied", &["Pod p", "not signed"]);
    }
}

#[test]
fn a_pod_stays_when_its_successor_could_be_posted_but_not_applied() {
    let (stage, old) = stage_with_pod("duplicate-env", "1");
    let env = json!({"env": [{"name": "TWICE", "value": "1"}, {"name": "TWICE", "value": "2"}]});
    refused(&stage, &old, with_container(pod("p", "a"), env), "ChildInvalid", &["Pod p", "TWICE"]);
}

#[test]
fn a_service_stays_when_its_successor_asks_for_anothers_address_or_node_port() {
    let stage = Stage::start("taken", &managing(&["Service"]));
    let (own_port, their_port) = (free_node_port(), free_node_port());
    let theirs = stage.create(&node_port_service("theirs", 80, their_port));
    converge(&stage, recreating(node_port_service("s", 80, own_port)));
    let old = stage.get("Service", "s");

    let address = theirs["spec"]["clusterIP"].as_str().unwrap();
    let their_address = with_spec(node_port_service("s", 80, own_port), json!({"clusterIP": address}));
    refused(&stage, &old, their_address, "ChildInvalid", &["Service s", address]);

    let both = [("own", 80, own_port), ("theirs", 81, their_port)];
    let both = both.map(|(name, port, node_port)| json!({"name": name, "port": port, "nodePort": node_port}));
    for successor in
        [node_port_service("s", 80, their_port), with_spec(node_port_service("s", 80, 0), json!({"ports": both}))]
    {
        refused(&stage, &old, successor, "ChildInvalid", &["Service s", "nodePort"]);
    }
}

#[test]
fn a_service_that_keeps_its_own_address_and_node_port_is_replaced_only_by_a_valid_one() {
    let stage = Stage::start("own-port", &managing(&["Service"]));
    let node_port = free_node_port();
    converge(&stage, recreating(node_port_service("s", 80, node_port)));
    let old = stage.get("Service", "s");
    let address = &old["spec"]["clusterIP"];
    let successor = |port| with_spec(node_port_service("s", port, node_port), json!({"clusterIP": address}));

    refused(&stage, &old, successor(70_000), "ChildInvalid", &["Service s", "spec.ports[0].port"]);
    let new = replaced(&stage, &old, successor(81));
    let port = &new["spec"]["ports"][0];
    assert_eq!((&new["spec"]["clusterIP"], &port["nodePort"], &port["port"]), (address, &json!(node_port), &json!(81)));
}

#[test]
fn a_service_stays_when_its_successor_asks_for_a_node_port_out_of_range() {
    let stage = Stage::start("out-of-range", &managing(&["Service"]));
    converge(&stage, recreating(service("s", 80)));
    let old = stage.get("Service", "s");
    for spec in [
        json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 8080}]}),
        json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "healthCheckNodePort": 40_000}),
    ] {
        refused(&stage, &old, with_spec(service("s", 80), spec), "ChildInvalid", &["Service", "valid range"]);
    }
    assert_eq!(stage.names("Service"), ["s"]);
}

#[test]
fn of_two_services_that_ask_for_one_node_port_neither_is_lost() {
    let stage = Stage::start("one-port", &managing(&["Service"]));
    let both =
        |spec: Value| json!(["x", "y"].map(|name| with_mode("recreate", with_spec(service(name, 80), spec.clone()))));
    converge(&stage, both(json!({})));
    let second = stage.get("Service", "y");

    // The server picks no port this low by itself while it has others.
    stage
        .show("a", json!({"children": both(json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30_077}]}))}));
    eventually("the first to be replaced", || {
        stage.find("Service", "x").is_some_and(|x| x["spec"]["type"] == "NodePort")
    });
    stage.host.wait_until_at_rest();
    assert_reported(&stage, "ChildInvalid", &["Service y"]);
    assert_same_object(&stage, &second);
    assert_eq!(stage.names("Service"), ["x", "y"]);
}

#[test]
fn a_child_stays_when_its_successor_is_too_large_to_store() {
    let stage = Stage::start("too-large", &managing(&["Pod"]));
    converge(&stage, recreating(pod("p", "a")));
    let mut large = pod("p", "a");
    large["spec"]["containers"][0]["args"] = json!([{"$text": 1_700_000}]);
    refused(&stage, &stage.get("Pod", "p"), large, "ChildInvalid", &["too large"]);
}
