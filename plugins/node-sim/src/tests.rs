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

#[test]
fn a_jobs_pod_succeeds() {
    let mut pod = pod("sim", "postgres");
    pod["metadata"]["ownerReferences"] = json!([{"kind": "Job", "name": "migrate"}]);
    let status = run(&pod).status;
    assert_eq!(status["phase"], "Succeeded");
    assert_eq!(status["containerStatuses"][0]["state"]["terminated"]["exitCode"], 0);
}

fn claim(provisioner: &str, size: &str) -> Value {
    let annotations = json!({"volume.kubernetes.io/storage-provisioner": provisioner});
    json!({
        "metadata": {"namespace": "shop", "name": "data", "uid": "1234", "annotations": annotations},
        "spec": {"storageClassName": "simulated", "resources": {"requests": {"storage": size}}},
        "status": {"phase": "Pending"},
    })
}

fn volume(size: &str) -> Value {
    at(0).run_plugin(plugin, "claim", claim("simulated.windlass.dev", size)).writes.remove(0).body
}

#[test]
fn a_claim_gets_one_volume_that_is_reserved_for_it() {
    let volume = volume("1Gi");
    assert_eq!(volume["spec"]["claimRef"], json!({"namespace": "shop", "name": "data", "uid": "1234"}));
    assert_eq!(volume["spec"]["capacity"]["storage"], "1Gi");
    let again = at(0).object(volume).run_plugin(plugin, "claim", claim("simulated.windlass.dev", "1Gi"));
    assert_eq!((again.status, again.writes), (Value::Null, vec![]));
}

#[test]
fn claims_of_other_provisioners_and_volumes_are_left_alone() {
    let mut bound_elsewhere = claim("simulated.windlass.dev", "1Gi");
    bound_elsewhere["spec"]["volumeName"] = "made-by-hand".into();
    for claim in [claim("disks.example.com", "1Gi"), bound_elsewhere] {
        let output = at(0).run_plugin(plugin, "claim", claim);
        assert_eq!((output.status, output.writes), (Value::Null, vec![]));
    }
}

#[test]
fn the_volume_grows_before_its_claim_says_so() {
    let mut claim = claim("simulated.windlass.dev", "2Gi");
    claim["spec"]["volumeName"] = "pvc-1234".into();
    claim["status"] = json!({"phase": "Bound", "capacity": {"storage": "1Gi"}});
    let first = at(0).object(volume("1Gi")).run_plugin(plugin, "claim", &claim);
    assert_eq!(first.writes[0].body, json!({"spec": {"capacity": {"storage": "2Gi"}}}));
    assert_eq!(first.status, Value::Null);
    let second = at(0).object(volume("2Gi")).run_plugin(plugin, "claim", &claim);
    assert_eq!((second.status, second.writes), (json!({"phase": "Bound", "capacity": {"storage": "2Gi"}}), vec![]));
}

#[test]
fn only_its_own_released_volumes_are_deleted() {
    let verbs = |volume: &Value| -> Vec<Verb> {
        at(0).run_plugin(plugin, "volume", volume).writes.iter().map(|write| write.verb).collect()
    };
    let mut released = volume("1Gi");
    released["status"]["phase"] = "Released".into();
    assert_eq!(verbs(&released), [Verb::Delete]);
    for (pointer, value) in [
        ("/status/phase", "Bound"),
        ("/spec/persistentVolumeReclaimPolicy", "Retain"),
        ("/metadata/annotations/pv.kubernetes.io~1provisioned-by", "disks.example.com"),
    ] {
        let mut kept = released.clone();
        *kept.pointer_mut(pointer).unwrap() = value.into();
        assert_eq!(verbs(&kept), [], "{pointer}");
    }
}
