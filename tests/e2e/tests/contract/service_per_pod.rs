//! The bundled `service-per-pod` plugin.

use windlass_e2e::stage::*;

#[test]
fn services_follow_an_annotated_stateful_set() {
    let ns = cluster().namespace("per-pod");
    let mut stage = Stage { host: ns.host().plugin("service-per-pod").start(), ns };
    let annotate = |stage: &Stage, ports: Value| {
        stage.patch(
            "StatefulSet",
            "db",
            &json!({"metadata": {"annotations": {"service-per-pod.windlass.dev/ports": ports}}}),
        )
    };
    let wait_for_services =
        |stage: &Stage, names: &[&str]| eventually("the Services", || stage.names("Service") == names);
    stage.apply(&workload("StatefulSet", "plain", "a", 1));
    stage.apply(&workload("StatefulSet", "db", "a", 2));
    let set = annotate(&stage, json!("5432"));
    wait_for_services(&stage, &["db-0", "db-1"]);
    let service = stage.get("Service", "db-1");
    assert_eq!(service["spec"]["selector"], json!({"app": "db", "statefulset.kubernetes.io/pod-name": "db-1"}));
    assert_eq!(owner_of(&service), uid_of(&set));
    stage.assert_no_writes_after_restart();

    stage.patch("StatefulSet", "db/scale", &json!({"spec": {"replicas": 3}}));
    wait_for_services(&stage, &["db-0", "db-1", "db-2"]);
    stage.patch("StatefulSet", "db/status", &json!({"status": {"replicas": 2}}));
    stage.patch("StatefulSet", "db/scale", &json!({"spec": {"replicas": 1}}));
    wait_for_services(&stage, &["db-0", "db-1"]);

    annotate(&stage, json!("sql=5433:5432"));
    let changed = stage.wait_for("Service", "db-1", |service| service["spec"]["ports"][0]["port"] == 5433);
    assert_eq!(changed["spec"]["clusterIP"], service["spec"]["clusterIP"]);
    annotate(&stage, json!("fifty"));
    assert!(stage.wait_for_event("db", "InvalidServicePerPod")["message"].as_str().unwrap().contains("fifty"));
    stage.host.wait_until_at_rest();
    assert_eq!(stage.events("db").iter().filter(|event| event["reason"] == "InvalidServicePerPod").count(), 1);
    assert_eq!(stage.names("Service"), ["db-0", "db-1"]);

    annotate(&stage, Value::Null);
    wait_for_services(&stage, &[]);
    assert!(stage.host.requests().iter().all(|request| !request.is_write() || request.resource != "statefulsets"));
}
