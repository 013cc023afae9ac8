use std::time::Duration;

use windlass_sdk::testing::{Fake, Output};

use super::*;

fn at(second: i64) -> Fake {
    let node = |name, labels| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
    let now = Timestamp::from_millisecond(second * 1000).unwrap();
    Fake::new().now(now).object(node("sim", json!({SIMULATED: "true"}))).object(node("real", json!({})))
}

fn pod(node: &str, image: &str) -> Value {
    json!({
        "metadata": {"name": "p", "uid": "0a1b2c3d-0000"},
        "spec": {"nodeName": node, "containers": [{"name": "app", "image": image}]},
        "status": {"phase": "Pending", "qosClass": "BestEffort"},
    })
}

fn run(pod: &Value) -> Output {
    at(0).run_plugin(plugin, "pod", pod)
}

fn stop(pod: &Value) -> Output {
    at(0).phase(Phase::Deleting).run_plugin(plugin, "pod", pod)
}

#[test]
fn a_pod_becomes_ready_and_its_status_then_stands_still() {
    let mut pod = pod("sim", "nginx");
    pod["status"] = run(&pod).status;
    assert_eq!((&pod["status"]["phase"], &pod["status"]["qosClass"]), (&json!("Running"), &json!("BestEffort")));
    assert_eq!(condition(&pod["status"], "Ready")["status"], "True");
    assert_eq!(at(60).run_plugin(plugin, "pod", &pod).status, pod["status"]);
}

#[test]
fn pods_on_other_nodes_are_left_alone() {
    for node in ["real", "missing"] {
        for output in [run(&pod(node, "nginx")), stop(&pod(node, "nginx"))] {
            assert_eq!((output.status, output.writes), (Value::Null, vec![]));
        }
    }
}

#[test]
fn a_missing_init_image_holds_up_every_container() {
    let mut pod = pod("sim", "nginx");
    pod["spec"]["initContainers"] = json!([{"name": "init", "image": "example.com/nonexistent:1"}]);
    let status = run(&pod).status;
    assert_eq!(status["phase"], "Pending");
    assert_eq!(status["initContainerStatuses"][0]["state"]["waiting"]["reason"], "ImagePullBackOff");
    assert_eq!(status["containerStatuses"][0]["state"]["waiting"]["reason"], "PodInitializing");
}

#[test]
fn a_readiness_gate_holds_the_pod_back() {
    let mut pod = pod("sim", "nginx");
    pod["spec"]["readinessGates"] = json!([{"conditionType": "example.com/open"}]);
    assert_eq!(condition(&run(&pod).status, "Ready")["reason"], "ReadinessGatesNotReady");
    pod["status"]["conditions"] = json!([{"type": "example.com/open", "status": "True"}]);
    assert_eq!(condition(&run(&pod).status, "Ready")["status"], "True");
}

#[test]
fn a_pod_with_a_finalizer_ends_before_it_is_deleted() {
    let mut pod = pod("sim", "nonexistent");
    pod["metadata"]["finalizers"] = json!(["batch.kubernetes.io/job-tracking"]);
    let first = stop(&pod);
    assert_eq!((&first.status["phase"], first.writes.len()), (&json!("Failed"), 0));
    pod["status"] = first.status;
    assert_eq!(stop(&pod).writes[0].body, json!({"gracePeriodSeconds": 0}));
}

#[test]
fn a_node_keeps_its_own_size_and_beats_every_ten_seconds() {
    let mut node = json!({"metadata": {"name": "sim"}, "status": {"capacity": {"cpu": "2"}}});
    node["status"] = at(0).run_plugin(plugin, "node", &node).status;
    assert_eq!(
        (&node["status"]["allocatable"]["cpu"], &node["status"]["allocatable"]["pods"]),
        (&json!("2"), &json!("1000"))
    );
    let early = at(4).run_plugin(plugin, "node", &node);
    assert_eq!((early.status, early.requeue_after), (Value::Null, Some(Duration::from_secs(6))));
    let due = at(10).run_plugin(plugin, "node", &node).status;
    assert_eq!(condition(&due, "Ready")["lastHeartbeatTime"], "1970-01-01T00:00:10Z");
    assert_eq!(condition(&due, "Ready")["lastTransitionTime"], "1970-01-01T00:00:00Z");
}
