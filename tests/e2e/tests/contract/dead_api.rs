//! An aggregated API that is down, on a cluster of its own, as it would keep other tests' namespaces from going.

use windlass_e2e::stage::*;

const DEAD: &str = "/apis/metrics.k8s.io/v1beta1";
const API_SERVICE: &str = "v1beta1.metrics.k8s.io";

fn register_with_no_backend(cluster: &Cluster) {
    let spec = json!({
        "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": true,
    });
    cluster.create(&json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": API_SERVICE}, "spec": spec,
    }));
    eventually("the API to be down", || cluster.request("GET", DEAD, None).is_err_and(|error| error.code == 503));
}

fn offline(stage: &Stage, args: &[&str]) -> Finished {
    let mut command = windlass();
    command.args(args).args(["--state-namespace", stage.host.state_namespace()]);
    command.arg("--kubeconfig").arg(stage.host.kubeconfig()).run()
}

#[test]
fn a_dead_api_spoils_only_its_own_kinds() {
    let cluster = Cluster::builder().start();
    let (proxy, metrics) = (cluster.proxy(), json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics"}));
    let reads = [merged(metrics.clone(), json!({"optional": true}))];
    let spec = puppets(&[
        json!({"children": [kind("ConfigMap")], "reads": reads, "finalizer": true}),
        json!({"name": "of-metrics", "parent": metrics}),
    ]);
    let spec = granted(spec, json!({"rules": [rule("metrics.k8s.io", "*", &["*"])]}));
    let mut stage = Stage::custom(cluster.namespace("dead-api"), &spec, |host| host.proxy(&proxy));
    let script = |children: &[&str]| {
        let children: Vec<_> = children.iter().map(|name| config_map(name, "1")).collect();
        json!({"reads": {"usage": metrics}, "children": children})
    };
    stage.settle("a", script(&["kept"]));
    register_with_no_backend(&cluster);

    // As it is, with another error, and hanging. In the last case the plugin's own group hangs too.
    let own = format!("/apis/{SHOW_VERSION}");
    let faults = [(Fault::Status(503), vec![]), (Fault::Status(403), vec![DEAD.into()])];
    let faults = faults.into_iter().chain([(Fault::HoldResponse, vec![DEAD.into(), own])]);
    let mut children = vec!["kept"];
    for ((fault, paths), child) in faults.zip(["one", "two", "three"]) {
        let _rule = proxy.inject(fault, move |request| paths.contains(&request.uri));
        stage.host.restart();
        children.push(child);
        stage.show("a", script(&children));
        stage.wait_for_reason("a", "Reconciled");
        stage.get("ConfigMap", child);
    }
    assert!(stage.host.command(&["explain", "Show/a", "-n", &stage.name]).run().success().contains("three"));
    let wasm = stage.host.plugin_dir().join("puppet.wasm");
    let diff = offline(&stage, &["diff", wasm.to_str().unwrap(), "--namespaces", &stage.name]).success();
    assert!(diff.contains("The API of PodMetrics (metrics.k8s.io/v1beta1) is down"), "{diff}");

    // The guest may have dropped them only for want of what it could not read.
    stage.show("a", script(&["kept"]));
    assert!(stage.wait_for_reason("a", "ReadFailed").contains("PodMetrics"));
    assert_eq!(stage.names("ConfigMap").len(), 4);
    cluster.delete("APIService", API_SERVICE);
    stage.wait_for_reason("a", "Reconciled");
    eventually("the deletes", || stage.names("ConfigMap") == ["kept"]);

    register_with_no_backend(&cluster);
    let hang = proxy.inject(Fault::HoldResponse, |request| request.uri == DEAD);
    let refusal = stage.host.command(&["uninstall", "puppet"]).run().failure(2);
    assert!(refusal.contains("APIService"), "{refusal}");
    assert!(!is_marked(&stage.get("Show", "a")));
    drop(hang);
    cluster.delete("APIService", API_SERVICE);
    eventually("the API to go", || cluster.request("GET", DEAD, None).is_err_and(|error| error.code == 404));
    stage.host.command(&["uninstall", "puppet"]).run().success();

    register_with_no_backend(&cluster);
    let stage = Stage::custom(cluster.namespace("unrelated"), &puppet(json!({"finalizer": true})), |host| host);
    assert!(is_marked(&stage.settle("a", json!({}))));
    stage.host.terminate();
    offline(&stage, &["uninstall", "puppet", "--no-host"]).success();
    assert!(!is_marked(&stage.get("Show", "a")));
}
