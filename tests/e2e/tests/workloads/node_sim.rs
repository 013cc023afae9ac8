use crate::fixtures::*;
use windlass_e2e::*;

#[test]
fn a_simulated_node_becomes_schedulable_and_keeps_beating() {
    let first = cluster()
        .wait_for("Node", "sim", |node| has_condition(node, "Ready", "True") && node["spec"]["taints"].is_null());
    assert_eq!(first["status"]["allocatable"]["pods"], "1k");
    let beat = |node: &Value| condition(node, "Ready")["lastHeartbeatTime"].clone();
    let later = cluster().wait_for("Node", "sim", |node| beat(node) != beat(&first));
    assert_eq!(condition(&later, "Ready")["lastTransitionTime"], condition(&first, "Ready")["lastTransitionTime"]);
    assert_ne!(condition(&cluster().get("Node", "silent"), "Ready")["status"], "True");
}

#[test]
fn pods_run_and_go_unless_the_image_is_missing_or_the_node_is_real() {
    let ns = cluster().namespace("pods");
    let mut elsewhere = pod("elsewhere", pod_spec("a"));
    elsewhere["spec"]["nodeName"] = "silent".into();
    ns.create(&elsewhere);
    ns.create(&pod("broken", pod_spec("registry.example/nonexistent:1")));
    ns.create(&pod("good", pod_spec("a")));

    ns.wait_for("Pod", "good", |pod| is_ready(pod) && pod["status"]["phase"] == "Running");
    let broken = ns.wait_for("Pod", "broken", |pod| has_condition(pod, "Ready", "False"));
    assert_eq!(broken["status"]["phase"], "Pending");
    let table = ns.kubectl(&["get", "pods"]);
    assert!(table.contains("ImagePullBackOff") && table.contains("1/1"), "{table}");

    ["elsewhere", "broken", "good"].into_iter().for_each(|name| ns.delete("Pod", name));
    ["broken", "good"].into_iter().for_each(|name| ns.wait_until_gone("Pod", name));
    assert_eq!(ns.get("Pod", "elsewhere")["status"]["startTime"], Value::Null);
}

#[test]
fn the_real_job_controller_sees_its_pods_finish_and_go() {
    let ns = cluster().namespace("job");
    for (name, image) in [("works", "a"), ("hangs", BROKEN)] {
        let mut spec = json!({"completions": 2, "template": {"spec": pod_spec(image)}});
        spec["template"]["spec"]["restartPolicy"] = "Never".into();
        ns.create(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}));
    }
    ns.wait_for("Job", "works", |job| has_condition(job, "Complete", "True"));
    let hanging = eventually("a Pod", || ns.list_labelled("Pod", "job-name=hangs").pop());
    ns.delete("Pod", name_of(&hanging));
    ns.wait_until_gone("Pod", name_of(&hanging));
}

#[test]
fn a_readiness_gate_that_opens_while_the_pod_starts_is_not_lost() {
    let ns = cluster().namespace("gates");
    let mut spec = pod_spec("a");
    spec["readinessGates"] = json!([{"conditionType": "example.com/open"}]);
    let names: Vec<_> = (0..20).map(|index| format!("p{index}")).collect();
    for name in &names {
        ns.create(&pod(name, spec.clone()));
        let status = json!({"conditions": [{"type": "example.com/open", "status": "True"}]});
        ns.patch("Pod", &format!("{name}/status"), &json!({"status": status}));
    }
    names.iter().for_each(|name| drop(ns.wait_for("Pod", name, is_ready)));
}
