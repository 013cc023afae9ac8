//! Follows `docs/migrating.md`, from a running controller-runtime operator.

use std::{fs, process::Command};
use windlass_e2e::stage::{foreign_crd, merged};
use windlass_e2e::*;

const CRD: &str = "myapps.myapp.example.com";

/// As controller-gen would write it.
fn old_crd(more_fields: Value) -> Value {
    let inspected = windlass().args(["inspect", "-o", "json"]).arg(guest("myapp")).run().json();
    let mut crd = inspected["manifest"]["crds"][0].clone();
    let fields = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    *fields = merged(fields.take(), more_fields);
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = json!([]);
    crd
}

/// The `windlass` commands of the page's last section, each of which must succeed.
fn documented_commands() -> Vec<Vec<String>> {
    let page = fs::read_to_string(repository().join("docs/migrating.md")).unwrap();
    let commands =
        page.rsplit("\n## ").next().unwrap().lines().filter_map(|line| line.trim().strip_prefix("windlass adopt "));
    commands.map(|line| line.split('#').next().unwrap().split_whitespace().map(String::from).collect()).collect()
}

#[test]
fn a_plugin_takes_over_from_a_running_operator_with_no_pod_restarted() {
    let cluster = Cluster::builder().start();
    cluster.apply(&old_crd(json!({"legacy": {"type": "string"}})));
    cluster.wait_for("CustomResourceDefinition", CRD, |crd| has_condition(crd, "Established", "True"));
    cluster.start_controllers("garbagecollector,deployment,replicaset");
    cluster.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
    let shop = cluster.in_namespace("shop");
    let operator =
        Process::spawn(Command::new(old_operator()).arg("--namespace=shop").env("KUBECONFIG", cluster.kubeconfig()));
    let metadata = json!({"name": "web", "finalizers": ["myapp.example.com/finalizer", "backups.test/hold"]});
    let spec = json!({"image": "nginx", "replicas": 2, "port": 80});
    shop.create(
        &json!({"apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp", "metadata": metadata, "spec": spec}),
    );
    let pods = || shop.list("Pod").iter().map(|pod| uid_of(pod).to_owned()).collect::<Vec<_>>();
    let before = eventually("the operator's Pods", || Some(pods()).filter(|pods| pods.len() == 2));
    let service = shop.wait_for("Service", "web-service", |_| true);

    operator.signal(Signal::TERM);
    operator.wait();
    let host = cluster.host().plugin("myapp").start();
    assert!(host.plugin("myapp")["error"].as_str().unwrap().contains("windlass adopt --crd"));
    assert!(
        host.command(&["adopt", "--crd", "MyApp"]).run().failure(2).contains("drops the field v1alpha1.spec.legacy")
    );
    let looser = json!({"port": {"minimum": -1, "x-kubernetes-validations": [{"rule": "self == oldSelf"}]}});
    cluster.apply(&old_crd(looser));
    let below = json!({"metadata": {"name": "below"}, "spec": {"image": "nginx", "replicas": 1, "port": -1}});
    let below = merged(json!({"apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp"}), below);
    eventually("the looser bound", || shop.try_create(&below));
    let refusal = host.command(&["adopt", "--crd", "MyApp"]).run().failure(2);
    assert!(refusal.contains("would become invalid: MyApp shop/below (/spec/port"), "{refusal}");
    shop.delete("MyApp", "below");

    let mut printed = String::new();
    for args in documented_commands() {
        printed += &host.command(&["adopt"]).args(args).run().success();
    }
    for expected in [
        "would take over",
        "drops the CEL rule \"self == oldSelf\" from v1alpha1.spec.port",
        "No Pod would restart",
        "adopts Deployment shop/web-deployment",
        "adopts Service",
    ] {
        assert!(printed.contains(expected), "{expected} is not in: {printed}");
    }
    let app = shop.wait_for("MyApp", "web", |app| condition(app, "Reconciling")["reason"] == "WaitingForChildren");
    host.wait_until_at_rest();
    assert_eq!(app["metadata"]["finalizers"], json!(["backups.test/hold"]));
    assert_eq!((pods(), shop.list("ReplicaSet").len()), (before, 1));
    assert_eq!(shop.get("Service", "web-service")["spec"], service["spec"]);
    assert_ne!(
        cluster.get("CustomResourceDefinition", CRD)["spec"]["versions"][0]["additionalPrinterColumns"],
        Value::Null
    );

    shop.patch("MyApp", "web", &json!({"spec": {"port": 81}}));
    let ports = |service: &Value| {
        service["spec"]["ports"].as_array().unwrap().iter().map(|port| port["port"].clone()).collect::<Value>()
    };
    shop.wait_for("Service", "web-service", |service| ports(service) == json!([81]));
    let containers = "/spec/template/spec/containers/0/ports";
    shop.wait_for("Deployment", "web-deployment", |web| {
        web.pointer(containers) == Some(&json!([{"containerPort": 81, "protocol": "TCP"}]))
    });

    exchanges_finalizers(&cluster);
}

/// On the same control plane, for a plugin that has a finalizer of its own.
fn exchanges_finalizers(cluster: &Cluster) {
    let (kind, name) = (json!({"apiVersion": "old.example.com/v1", "kind": "Base"}), "old.example.com/v1/Base");
    let crd = cluster.create(&foreign_crd("old.example.com", "Base", json!({})));
    cluster.wait_for("CustomResourceDefinition", name_of(&crd), |crd| has_condition(crd, "Established", "True"));
    let ns = cluster.namespace("finalizers");
    ns.create(&merged(kind.clone(), json!({"metadata": {"name": "a", "finalizers": ["elsewhere.test/clean-up"]}})));
    let controller = json!({"name": "main", "parent": kind, "finalizer": true});
    let spec = json!({"config": {"kinds": [kind], "manifest": {"controllers": [controller]}}});
    let host = ns.host().plugin("puppet").document("puppet", &spec).start();
    host.command(&["adopt", "--crd", name_of(&crd), "--finalizers=elsewhere.test/clean-up"]).run().success();
    assert_eq!(ns.get(name, "a")["metadata"]["finalizers"], json!(["windlass.dev/puppet.main"]));
    ns.delete(name, "a");
    ns.wait_until_gone(name, "a");
}
