use super::*;
use windlass_sdk::testing::Fake;

fn set(ports: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": "db", "annotations": {PORTS: ports}},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"app": "db"}}, "template": {}},
    })
}

#[test]
fn each_service_selects_one_pod() {
    let output = Fake::new().run(reconcile, set("5432, dns=53:5353/udp,80:http"));
    assert_eq!(output.child_names(), ["Service/db-0", "Service/db-1"]);
    let spec = &output.child("Service", "db-1").object["spec"];
    assert_eq!(spec["selector"], json!({"app": "db", "statefulset.kubernetes.io/pod-name": "db-1"}));
    assert_eq!(
        spec["ports"],
        json!([
            {"name": "tcp-5432", "port": 5432, "targetPort": 5432, "protocol": "TCP"},
            {"name": "dns", "port": 53, "targetPort": 5353, "protocol": "UDP"},
            {"name": "tcp-80", "port": 80, "targetPort": "http", "protocol": "TCP"},
        ])
    );
}

#[test]
fn services_follow_the_first_ordinal_and_outlast_a_scale_down() {
    let mut set = set("80");
    set["spec"]["ordinals"] = json!({"start": 5});
    set["status"] = json!({"replicas": 3});
    assert_eq!(Fake::new().run(reconcile, set).child_names(), ["Service/db-5", "Service/db-6", "Service/db-7"]);
}

#[test]
fn a_mistyped_annotation_deletes_nothing_and_is_reported() {
    for ports in ["", "http", "0", "65536", "80:", "80:0", "80/icmp", "80,80", "a=80,a=81", "=80", "A=80"] {
        let output = Fake::new().run(reconcile, set(ports));
        assert_eq!(output.children, None, "{ports}");
        assert!(output.outcome.problem().unwrap().message.starts_with(PORTS), "{ports}");
    }
}

#[test]
fn a_load_balancer_needs_the_operators_consent() {
    let mut set = set("80");
    set["metadata"]["annotations"][TYPE] = "LoadBalancer".into();
    assert_eq!(Fake::new().run(reconcile, &set).children, None);
    let allowed = Fake::new().config(json!({"allowedTypes": ["LoadBalancer"]})).run(reconcile, &set);
    assert_eq!(allowed.child("Service", "db-0").object["spec"]["type"], "LoadBalancer");
}

#[test]
fn a_huge_replica_count_is_refused() {
    let mut set = set("80");
    set["spec"]["replicas"] = i32::MAX.into();
    assert!(Fake::new().run(reconcile, set).outcome.problem().unwrap().message.contains("maxServices, 500"));
}

#[test]
fn opting_out_removes_the_services_and_uninstalling_leaves_them() {
    let children = |phase| Fake::new().phase(phase).run_plugin(plugin, "services", set("80")).children;
    assert_eq!(children(Phase::Detached), Some(vec![]));
    assert_eq!(children(Phase::Uninstalling), None);
}
