use windlass_sdk::testing::Fake;

use super::*;

fn node(name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"zone": name, "cores": "4"}},
        "spec": spec,
        "status": {"allocatable": {"cpu": "4", "memory": "1Gi", "pods": "2"}},
    })
}

fn pod(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
}

fn cpu(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": amount}}})
}

/// The chosen Node, or why there is none.
fn placed(cluster: &Fake, spec: Value) -> String {
    let body = &cluster.run(reconcile, pod(spec)).writes[0].body;
    body["target"]["name"].as_str().or(body["status"]["conditions"][0]["message"].as_str()).unwrap().into()
}

fn one_node(spec: Value) -> Fake {
    Fake::new().object(node("a", spec))
}

#[test]
fn init_containers_sidecars_and_overhead_count_as_they_run() {
    let mut sidecar = cpu("1");
    sidecar["restartPolicy"] = "Always".into();
    for (spec, fits) in [
        (json!({"initContainers": [cpu("4"), cpu("4")], "containers": [cpu("2"), cpu("2")]}), true),
        (json!({"containers": [cpu("2"), cpu("2001m")]}), false),
        (json!({"initContainers": [cpu("4"), sidecar], "containers": [cpu("3")]}), true),
        (json!({"initContainers": [sidecar, cpu("4")]}), false),
        (json!({"initContainers": [sidecar], "containers": [cpu("4")]}), false),
        (json!({"overhead": {"cpu": "1m"}, "containers": [cpu("4")]}), false),
        (cpu("5"), false),
        (json!({"containers": [cpu("9e99")]}), false),
    ] {
        let expected = if fits { "a" } else { "0/1 nodes are available: 1 Insufficient cpu." };
        assert_eq!(placed(&one_node(json!({})), spec.clone()), expected, "{spec}");
    }
}

#[test]
fn extended_resources_host_ports_and_pod_slots_run_out() {
    let web = json!({"nodeName": "a", "containers": [{"ports": [{"hostPort": 80, "protocol": "TCP"}]}]});
    let cluster = one_node(json!({})).object(pod(web.clone()));
    assert!(placed(&cluster, web).contains("host port 80/TCP in use"));
    let gpu = json!({"containers": [{"resources": {"requests": {"example.com/gpu": "1"}}}]});
    assert!(placed(&cluster, gpu).contains("Insufficient example.com/gpu"));
    assert!(placed(&cluster.object(pod(json!({"nodeName": "a"}))), json!({})).contains("Too many pods"));
}

#[test]
fn the_one_node_with_room_is_found_among_many() {
    let mut cluster = Fake::new().object(node("free", json!({})));
    for name in (0..20).map(|index| format!("full-{index}")) {
        cluster =
            cluster.object(node(&name, json!({}))).object(pod(json!({"nodeName": name, "containers": [cpu("4")]})));
    }
    for seed in 0..10 {
        assert_eq!(placed(&cluster.clone().seed(seed), json!({"containers": [cpu("1")]})), "free");
    }
}

#[test]
fn the_emptier_node_wins() {
    let cluster = one_node(json!({})).object(node("b", json!({}))).object(pod(json!({"nodeName": "a"})));
    (0..5).for_each(|seed| assert_eq!(placed(&cluster.clone().seed(seed), json!({})), "b"));
}

#[test]
fn a_toleration_must_match_key_value_and_effect() {
    let cluster = one_node(json!({"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]}));
    for (toleration, fits) in [
        (json!({"operator": "Exists"}), true),
        (json!({"key": "k", "value": "v"}), true),
        (json!({"key": "k", "value": "w"}), false),
        (json!({"key": "j", "operator": "Exists"}), false),
        (json!({"key": "k", "operator": "Exists", "effect": "NoExecute"}), false),
    ] {
        assert_eq!(placed(&cluster, json!({"tolerations": [toleration]})) == "a", fits, "{toleration}");
    }
}

#[test]
fn required_node_affinity_is_kept() {
    let rule = |key, operator, value| json!([{"key": key, "operator": operator, "values": [value]}]);
    for (term, fits) in [
        (json!({"matchFields": rule("metadata.name", "In", "a")}), true),
        (json!({"matchExpressions": rule("zone", "NotIn", "a")}), false),
        (json!({"matchExpressions": rule("cores", "Gt", "3")}), true),
        (json!({"matchExpressions": rule("cores", "Lt", "4")}), false),
        (json!({}), false),
    ] {
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        assert_eq!(
            placed(&one_node(json!({})), json!({"affinity": {"nodeAffinity": required}})) == "a",
            fits,
            "{term}"
        );
    }
}

#[test]
fn a_constraint_that_cannot_be_checked_is_not_ignored() {
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}});
    assert!(placed(&one_node(json!({})), json!({"affinity": affinity})).contains("does not support"));
}

#[test]
fn nothing_is_bound_while_the_pods_cannot_be_read() {
    assert_eq!(one_node(json!({})).unreadable("Pod").run(reconcile, pod(json!({}))).writes, []);
}
