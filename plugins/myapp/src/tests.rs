use super::*;
use windlass_sdk::{Outcome, testing::Fake};

fn app(replicas: i32) -> Value {
    json!({"metadata": {"name": "web"}, "spec": {"image": "nginx:latest", "replicas": replicas, "port": 80}})
}

#[test]
fn returns_a_deployment_and_a_service_that_selects_its_pods() {
    let output = Fake::new().run(reconcile, app(3));
    assert_eq!(output.outcome, Outcome::Done);
    assert_eq!(output.child_names(), ["Deployment/web-deployment", "Service/web-service"]);
    assert_eq!(
        output.child("Deployment", "web-deployment").object["spec"],
        json!({
            "replicas": 3,
            "selector": {"matchLabels": {"myapp": "web"}},
            "template": {
                "metadata": {"labels": {"myapp": "web"}},
                "spec": {"containers": [
                    {"name": "app-container", "image": "nginx:latest", "ports": [{"containerPort": 80}]},
                ]},
            },
        })
    );
    assert_eq!(
        output.child("Service", "web-service").object["spec"],
        json!({
            "type": "ClusterIP",
            "selector": {"myapp": "web"},
            "ports": [{"name": "http", "port": 80, "targetPort": 80}],
        })
    );
}

#[test]
fn zero_replicas_are_sent_rather_than_left_to_the_default() {
    assert_eq!(Fake::new().run(reconcile, app(0)).child("Deployment", "web-deployment").object["spec"]["replicas"], 0);
}

#[test]
fn status_shows_the_ready_replicas() {
    assert_eq!(Fake::new().run(reconcile, app(3)).status, json!({"readyReplicas": 0}));
    let observed = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "web-deployment"}, "status": {"readyReplicas": 2},
    });
    assert_eq!(Fake::new().child(observed).run(reconcile, app(3)).status, json!({"readyReplicas": 2}));
}

#[test]
fn the_crd_validates_the_spec_and_there_is_no_finalizer() {
    let manifest = Fake::new().manifest(plugin).unwrap();
    assert_eq!(manifest["controllers"][0]["finalizer"], false);
    assert_eq!(manifest["crds"][0]["metadata"]["name"], "myapps.myapp.example.com");
    let spec = &manifest["crds"][0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    assert_eq!(spec["required"], json!(["image", "port", "replicas"]));
    assert_eq!(spec["properties"]["replicas"]["minimum"].as_f64(), Some(0.0));
    assert_eq!(spec["properties"]["port"]["minimum"].as_f64(), Some(1.0));
    assert_eq!(spec["properties"]["port"]["maximum"].as_f64(), Some(65535.0));
}
