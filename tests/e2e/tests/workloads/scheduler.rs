use crate::fixtures::*;
use std::collections::BTreeMap;
use windlass_e2e::*;

/// A Node for this namespace's Pods alone. Nothing runs on it, so a deleted Pod stays terminating.
fn add_node(ns: &Namespace, suffix: &str, allocatable: Value) -> String {
    let name = format!("{}-{suffix}", ns.name);
    let metadata = json!({"name": name, "labels": {"pool": ns.name}});
    let spec = json!({"taints": [{"key": "pool", "effect": "NoSchedule"}]});
    let status = json!({"capacity": allocatable, "allocatable": allocatable});
    ns.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}));
    name
}

fn add_pod(ns: &Namespace, name: &str, requests: Value, extra: Value) {
    let tolerated = ["pool", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
    let mut spec = json!({
        "nodeSelector": {"pool": ns.name},
        "tolerations": tolerated.map(|key| json!({"key": key, "operator": "Exists"})),
        "containers": [{"name": "app", "image": "a", "resources": {"requests": requests}}],
    });
    merge(&mut spec, extra);
    ns.create(&pod(name, spec));
}

#[track_caller]
fn wait_until_refused(ns: &Namespace, name: &str, why: &str) {
    let pod = ns.wait_for("Pod", name, |pod| {
        condition(pod, "PodScheduled")["message"].as_str().is_some_and(|message| message.contains(why))
    });
    assert_eq!(
        (&condition(&pod, "PodScheduled")["reason"], &pod["spec"]["nodeName"]),
        (&json!("Unschedulable"), &Value::Null)
    );
}

#[track_caller]
fn wait_until_bound(ns: &Namespace, name: &str, node: &str) {
    ns.wait_for("Pod", name, |pod| pod["spec"]["nodeName"] == node && has_condition(pod, "PodScheduled", "True"));
}

#[test]
fn a_burst_never_overcommits_though_the_watch_lags_and_an_answer_is_lost() {
    let (ns, proxy) = (cluster().namespace("burst"), cluster().proxy());
    let limits = [("cpu", "2", "9Gi", "9"), ("memory", "9", "768Mi", "9"), ("pods", "9", "9Gi", "2")];
    let nodes = limits
        .map(|(name, cpu, memory, pods)| add_node(&ns, name, json!({"cpu": cpu, "memory": memory, "pods": pods})));
    for index in 0..14 {
        add_pod(&ns, &format!("p{index}"), json!({"cpu": "500m", "memory": "256Mi"}), json!({}));
    }
    let _held = proxy.hold_events("pods");
    let lost = proxy.inject_times(2, Fault::SwallowResponse, |request| request.subresource == "binding");
    let _host = ns.host().proxy(&proxy).plugin("scheduler").start();

    let decided = |pod: &Value| !condition(pod, "PodScheduled").is_null();
    let pods = eventually("every Pod to be decided", || Some(ns.list("Pod")).filter(|pods| pods.iter().all(decided)));
    let mut placed = BTreeMap::new();
    pods.iter().for_each(|pod| *placed.entry(pod["spec"]["nodeName"].as_str().unwrap_or("")).or_insert(0) += 1);
    assert_eq!(placed, BTreeMap::from([("", 5), (&*nodes[0], 4), (&*nodes[1], 3), (&*nodes[2], 2)]));
    assert_eq!(lost.hits(), 2);
    let waiting = pods.iter().find(|pod| pod["spec"]["nodeName"].is_null()).unwrap();
    wait_until_refused(&ns, name_of(waiting), "1 Insufficient cpu, 1 Insufficient memory, 1 Too many pods");
}

#[test]
fn a_waiting_pod_is_bound_when_room_appears() {
    let (ns, other) = (cluster().namespace("room"), cluster().namespace("room"));
    let host = ns.host().namespace(&other.name).plugin("scheduler").start();
    let (size, all) = (json!({"cpu": "1", "pods": "9"}), json!({"cpu": "1"}));
    let node = add_node(&ns, "a", size.clone());
    add_pod(&other, "first", all.clone(), json!({"nodeSelector": {"pool": ns.name}}));
    wait_until_bound(&other, "first", &node);

    add_pod(&ns, "second", all.clone(), json!({}));
    wait_until_refused(&ns, "second", "1 Insufficient cpu");
    ns.wait_for_event("second", "FailedScheduling");
    other.delete("Pod", "first");
    host.wait_until_at_rest();
    wait_until_refused(&ns, "second", "1 Insufficient cpu");
    force_delete(&other, "first");
    wait_until_bound(&ns, "second", &node);
    ns.wait_for_event("second", "Scheduled");

    add_pod(&ns, "third", all.clone(), json!({}));
    wait_until_refused(&ns, "third", "1 Insufficient cpu");
    ns.patch("Pod", "second/status", &json!({"status": {"phase": "Succeeded"}}));
    wait_until_bound(&ns, "third", &node);

    add_pod(&ns, "fourth", all, json!({}));
    wait_until_refused(&ns, "fourth", "1 Insufficient cpu");
    wait_until_bound(&ns, "fourth", &add_node(&ns, "b", size));
}

#[test]
fn cordons_taints_selectors_gates_and_the_scheduler_name_are_respected() {
    let (ns, _host) = hosted("filters", &["scheduler"]);
    let node = add_node(&ns, "a", json!({"pods": "9"}));
    add_pod(&ns, "foreign", json!({}), json!({"schedulerName": "another"}));
    add_pod(&ns, "gated", json!({}), json!({"schedulingGates": [{"name": "example.com/wait"}]}));
    add_pod(&ns, "picky", json!({}), json!({"nodeSelector": {"disk": "ssd"}}));
    wait_until_refused(&ns, "picky", "didn't match Pod's node affinity/selector");

    ns.kubectl(&["taint", "node", &node, "repair=soon:NoSchedule"]);
    wait_until_refused(&ns, "picky", "untolerated taint {repair: soon}");
    ns.kubectl(&["label", "node", &node, "disk=ssd"]);
    ns.kubectl(&["cordon", &node]);
    ns.kubectl(&["taint", "node", &node, "repair-"]);
    wait_until_refused(&ns, "picky", "were unschedulable");
    ns.kubectl(&["uncordon", &node]);
    wait_until_bound(&ns, "picky", &node);

    assert_eq!(condition(&ns.get("Pod", "gated"), "PodScheduled")["reason"], "SchedulingGated");
    ns.patch("Pod", "gated", &json!({"spec": {"schedulingGates": null}}));
    wait_until_bound(&ns, "gated", &node);
    assert_eq!(ns.get("Pod", "foreign")["status"]["conditions"], Value::Null);
}
