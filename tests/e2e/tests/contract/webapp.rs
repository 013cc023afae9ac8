//! The bundled `webapp` plugin.

use windlass_e2e::stage::*;

fn start() -> Stage {
    let ns = cluster().namespace("webapp");
    Stage { host: ns.host().plugin("webapp").start(), ns }
}

fn shop(image: &str) -> Value {
    json!({
        "apiVersion": "webapp.windlass.dev/v1alpha1", "kind": "WebApp", "metadata": {"name": "shop"},
        "spec": {
            "image": image,
            "initialReplicas": 2,
            "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "resources": {"requests": {"cpu": "1000m"}, "limits": {"cpu": 2}},
            "storage": {"size": "1Gi", "mountPath": "/data"},
            "migration": {"command": ["migrate"]},
            "autoscaling": {"maxReplicas": 9},
        },
    })
}

fn image_of(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]["image"]
}

/// The name of the migration for this image, once the host has nothing more to do.
fn migration(stage: &Stage, image: &str) -> String {
    let job = eventually("a migration", || stage.list("Job").into_iter().find(|job| image_of(job) == image));
    stage.host.wait_until_at_rest();
    name_of(&job).to_owned()
}

#[test]
fn the_deployment_changes_only_after_its_migration_and_keeps_its_scale() {
    let mut stage = start();
    stage.apply(&shop("shop:1"));
    let first = migration(&stage, "shop:1");
    assert_eq!(stage.find("Deployment", "shop"), None);
    finish_job(&stage, &first, true);
    stage.wait_for("Deployment", "shop", |deployment| deployment["spec"]["replicas"] == 2);
    stage.patch("Deployment", "shop/scale", &json!({"spec": {"replicas": 6}}));
    finish_rollout(&stage, "shop");
    wait_for_reason(&stage, "WebApp", "shop", "Reconciled");
    assert_eq!(stage.get("WebApp", "shop")["status"]["readyReplicas"], 6);
    assert_eq!(stage.get("HorizontalPodAutoscaler", "shop")["spec"]["maxReplicas"], 9);
    stage.assert_no_writes_after_restart();

    stage.apply(&shop("shop:broken"));
    let broken = migration(&stage, "shop:broken");
    stage.apply(&shop("shop:2"));
    wait_for_reason(&stage, "WebApp", "shop", "EarlierMigrationRunning");
    finish_job(&stage, &broken, false);
    let second = migration(&stage, "shop:2");
    finish_job(&stage, &second, false);
    wait_for_reason(&stage, "WebApp", "shop", "MigrationFailed");
    assert_eq!(image_of(&stage.get("Deployment", "shop")), "shop:1");
    assert_eq!(stage.get("WebApp", "shop")["status"]["image"], "shop:1");

    stage.delete("Job", &second);
    finish_job(&stage, &migration(&stage, "shop:2"), true);
    let deployment = stage.wait_for("Deployment", "shop", |deployment| image_of(deployment) == "shop:2");
    assert_eq!(deployment["spec"]["replicas"], 6);
    finish_rollout(&stage, "shop");
    eventually("the old Jobs to go", || stage.names("Job") == [second.as_str()]);
}

#[test]
fn the_password_and_the_claim_outlive_the_app() {
    let stage = start();
    let state = || {
        let (secret, claim) = (stage.get("Secret", "shop-password"), stage.get("PersistentVolumeClaim", "shop-data"));
        assert!(claim["metadata"]["deletionTimestamp"].is_null());
        (secret["data"]["password"].as_str().unwrap().to_owned(), uid_of(&claim).to_owned())
    };
    stage.apply(&shop("shop:1"));
    migration(&stage, "shop:1");
    let before = state();

    stage.delete("WebApp", "shop");
    stage.wait_until_gone("Service", "shop");
    eventually("the Job to go", || stage.list("Job").is_empty());
    stage.apply(&shop("shop:2"));
    migration(&stage, "shop:2");
    assert_eq!(state(), before);

    let mut other = shop("shop:1");
    other["metadata"]["name"] = "other".into();
    stage.apply(&other);
    assert_ne!(stage.wait_for("Secret", "other-password", |_| true)["data"]["password"], before.0);
}

#[test]
fn the_api_server_enforces_the_generated_schema() {
    let ns = cluster().namespace("webapp-schema");
    for (change, why) in [
        (json!({"metadata": {"name": "x".repeat(45)}}), "44 characters"),
        (json!({"spec": {"port": 0}}), "spec.port"),
        (json!({"spec": {"storage": {"mountPath": "data"}}}), "spec.storage.mountPath"),
        (json!({"spec": {"autoscaling": {"minReplicas": 10}}}), "must not exceed"),
    ] {
        let error = ns.try_apply("test", &merged(shop("shop:1"), change)).unwrap_err();
        assert!(error.code == 422 && error.message.contains(why), "{error:?}");
    }
    let spec = &ns.apply(&shop("shop:1"))["spec"];
    assert_eq!((&spec["port"], &spec["migration"]["timeoutSeconds"]), (&json!(8080), &json!(600)));
}
