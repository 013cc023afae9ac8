//! A MyApp's life, and what each step costs in writes.

use crate::fixtures::*;
use windlass_e2e::*;

/// What the Deployment controller, which is off, would report once every Pod is ready.
fn finish_rollout(ns: &Namespace, name: &str) {
    let deployment = ns.get("Deployment", name);
    let replicas = &deployment["spec"]["replicas"];
    let status = json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
        "conditions": [
            {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    });
    ns.patch("Deployment", &format!("{name}/status"), &json!({"status": status}));
}

#[test]
fn a_myapp_gets_a_deployment_a_service_and_a_status() {
    let (ns, _host) = myapp_host("create");
    let app = create_myapp(&ns, "web");

    let (deployment, service) = (ns.get("Deployment", "web-deployment"), ns.get("Service", "web-service"));
    let labels = json!({"myapp": "web"});
    assert_eq!(deployment["metadata"]["labels"]["myapp"], "web");
    assert_eq!(deployment["spec"]["replicas"], 3);
    assert_eq!(deployment["spec"]["selector"]["matchLabels"], labels);
    assert_eq!(container(&deployment)["name"], "app-container");
    assert_eq!(container(&deployment)["image"], "nginx:latest");
    assert_eq!(container(&deployment)["ports"][0]["containerPort"], 80);
    assert_eq!(service["spec"]["type"], "ClusterIP");
    assert_eq!(service["spec"]["selector"], labels);
    assert_eq!(service["spec"]["ports"], json!([{"name": "http", "port": 80, "targetPort": 80, "protocol": "TCP"}]));
    for child in [&deployment, &service] {
        let owner = &child["metadata"]["ownerReferences"][0];
        assert_eq!((&owner["uid"], &owner["controller"]), (&app["metadata"]["uid"], &json!(true)));
        assert_eq!(child["metadata"]["managedFields"][0]["operation"], "Apply");
    }
    assert!(app["metadata"]["finalizers"].is_null());
    assert_eq!(app["status"]["readyReplicas"], 0);
    assert!(has_condition(&app, "Ready", "False"), "{app}");
    assert_eq!(condition(&app, "Reconciling")["reason"], "WaitingForChildren");

    finish_rollout(&ns, "web-deployment");
    let app = ns.wait_for("MyApp", "web", |app| has_condition(app, "Ready", "True"));
    assert_eq!(app["status"]["readyReplicas"], 3);
    assert!(condition(&app, "Reconciling").is_null());
    let row = ns.kubectl(&["get", "myapps", "--no-headers"]);
    assert_eq!(row.split_whitespace().take(5).collect::<Vec<_>>(), ["web", "nginx:latest", "3", "3", "True"]);
}

#[test]
fn the_crd_refuses_a_bad_spec() {
    let (ns, _host) = myapp_host("validate");
    for (field, value) in [("replicas", json!(-1)), ("port", json!(70000)), ("image", json!(null))] {
        let mut app = myapp("bad");
        app["spec"][field] = value;
        let error = ns.try_create(&app).unwrap_err();
        assert!(error.code == 422 && error.message.contains(field), "{error:?}");
    }
}

#[test]
fn an_update_writes_only_what_changed_and_zero_replicas_stay_zero() {
    let (ns, host) = myapp_host("update");
    create_myapp(&ns, "web");
    settled_writes(&host);
    let update = |spec| {
        ns.patch("MyApp", "web", &json!({"spec": spec}));
        ns.wait_for("MyApp", "web", is_observed);
        settled_writes(&host)
    };
    let (deployment, status) = ("patch deployments web-deployment", "patch myapps/status web");

    assert_eq!(update(json!({"image": "nginx:1.29"})), [deployment, status]);
    assert_eq!(container(&ns.get("Deployment", "web-deployment"))["image"], "nginx:1.29");

    assert_eq!(update(json!({"port": 8080})), [deployment, status, "patch services web-service"]);
    assert_eq!(ns.get("Service", "web-service")["spec"]["ports"].as_array().unwrap().len(), 1);
    assert_eq!(ns.get("Service", "web-service")["spec"]["ports"][0]["port"], 8080);

    assert_eq!(update(json!({"replicas": 0})), [deployment, status]);
    assert_eq!(ns.get("Deployment", "web-deployment")["spec"]["replicas"], 0);
}

#[test]
fn an_edited_child_is_put_back_and_additions_stay() {
    let (ns, host) = myapp_host("drift");
    create_myapp(&ns, "web");
    settled_writes(&host);

    ns.patch("Deployment", "web-deployment", &json!({"spec": {"replicas": 9, "minReadySeconds": 7}}));
    let deployment = ns.wait_for("Deployment", "web-deployment", |child| child["spec"]["replicas"] == 3);
    assert_eq!(deployment["spec"]["minReadySeconds"], 7);
    assert_eq!(settled_writes(&host), ["patch deployments web-deployment"]);

    // The port is a list key, so a plain second apply would be refused for a duplicate name.
    ns.patch("Service", "web-service", &json!([{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]));
    let wanted = json!([{"name": "http", "port": 80, "targetPort": 80, "protocol": "TCP"}]);
    ns.wait_for("Service", "web-service", |child| child["spec"]["ports"] == wanted);

    // With its labels gone, the child drops out of the host's filtered watch.
    ns.patch("Deployment", "web-deployment", &json!({"metadata": {"labels": null}}));
    let labelled = ns.wait_for("Deployment", "web-deployment", |child| child["metadata"]["labels"]["myapp"] == "web");
    assert_eq!(uid_of(&labelled), uid_of(&deployment));
}

#[test]
fn a_deleted_child_comes_back() {
    let (ns, host) = myapp_host("redo");
    create_myapp(&ns, "web");
    settled_writes(&host);
    let old = ns.get("Service", "web-service");

    ns.delete("Service", "web-service");

    ns.wait_for("Service", "web-service", |new| uid_of(new) != uid_of(&old));
    assert_eq!(settled_writes(&host), ["patch services web-service"]);
}

#[test]
fn a_deleted_parent_takes_its_children_with_no_write_from_the_host() {
    let (ns, host) = myapp_host("delete");
    create_myapp(&ns, "web");
    create_myapp(&ns, "other");
    ns.cluster.sync_garbage_collector();
    settled_writes(&host);

    ns.delete("MyApp", "web");

    ns.wait_until_gone("Deployment", "web-deployment");
    ns.wait_until_gone("Service", "web-service");
    assert_eq!(settled_writes(&host), NOTHING);
    assert_eq!(names(&ns.list("Deployment")), ["other-deployment"]);
}

#[test]
fn a_new_myapp_costs_three_writes_and_rest_and_restarts_cost_none() {
    let (ns, mut host) = myapp_host("writes");
    settled_writes(&host);
    let apps: Vec<_> = (0..20).map(|n| format!("app{n}")).collect();
    for name in &apps {
        ns.create(&myapp(name));
    }
    eventually("every status", || ns.list("MyApp").iter().all(is_observed));
    let three = |app| {
        [format!("deployments {app}-deployment"), format!("services {app}-service"), format!("myapps/status {app}")]
    };
    let mut expected: Vec<_> = apps.iter().flat_map(three).map(|what| format!("patch {what}")).collect();
    expected.sort();
    assert_eq!(settled_writes(&host), expected);

    let passes = host.passes();
    ns.patch("MyApp", "app0", &json!({"metadata": {"annotations": {"note": "changes nothing"}}}));
    eventually("another pass", || host.passes() > passes);
    host.wait_until_at_rest();
    let requests = host.take_requests();
    assert!(requests.iter().all(|request| request.verb == "watch"), "a pass at rest asked for {requests:?}");

    host.restart();
    eventually("a pass over every parent", || host.passes() >= 20);
    assert_eq!(settled_writes(&host), NOTHING);

    host.kill();
    ns.patch("Deployment", "app1-deployment", &json!({"spec": {"replicas": 9}}));
    ns.delete("Service", "app2-service");
    host.restart();
    ns.wait_for("Deployment", "app1-deployment", |child| child["spec"]["replicas"] == 3);
    ns.wait_for("Service", "app2-service", |_| true);
    assert_eq!(settled_writes(&host), ["patch deployments app1-deployment", "patch services app2-service"]);
    assert!(host.requests().iter().all(|request| request.user_agent.starts_with("windlass")));
}

#[test]
fn kubectl_wait_cannot_pass_on_an_old_spec() {
    let (ns, host) = myapp_host("wait");
    let wait = |timeout| ns.kubectl_command().args(["wait", "--for=condition=Ready", "myapp/web", timeout]).run();
    create_myapp(&ns, "web");
    finish_rollout(&ns, "web-deployment");
    wait("--timeout=120s").success();
    let changes = ns.watch("MyApp");

    host.freeze();
    ns.patch("MyApp", "web", &json!({"spec": {"image": "nginx:1.29"}}));
    assert!(wait("--timeout=0").failure(1).contains("condition not met"));
    host.thaw();

    // The old Pods are still ready, and must not count for the new spec.
    let first = changes.until(|event| is_observed(&event["object"])).pop().unwrap();
    assert!(has_condition(&first["object"], "Ready", "False"), "{first}");
    finish_rollout(&ns, "web-deployment");
    wait("--timeout=120s").success();
}
