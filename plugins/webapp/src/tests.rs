use super::*;
use windlass_sdk::testing::{Fake, Output};

fn app(image: &str) -> Value {
    json!({"metadata": {"name": "shop"}, "spec": {
        "image": image,
        "storage": {"size": "1Gi", "mountPath": "/data"},
        "migration": {"command": ["migrate"]},
        "autoscaling": {"maxReplicas": 5},
    }})
}

fn job_of(app: &Value) -> Value {
    let children = Fake::new().run(reconcile, app).children.unwrap();
    children.into_iter().map(|child| child.object).find(|object| object["kind"] == "Job").unwrap()
}

fn finished(mut job: Value, condition: &str) -> Value {
    job["status"] = json!({"conditions": [{"type": condition, "status": "True"}]});
    job
}

fn password(output: &Output) -> &str {
    output.child("Secret", "shop-password").object["stringData"]["password"].as_str().unwrap()
}

#[test]
fn an_image_alone_gives_a_password_a_service_and_a_deployment() {
    let output = Fake::new().run(reconcile, json!({"metadata": {"name": "shop"}, "spec": {"image": "shop:1"}}));
    assert_eq!(output.child_names(), ["Secret/shop-password", "Service/shop", "Deployment/shop"]);
}

#[test]
fn state_is_retained_and_the_deployment_comes_after_the_migration() {
    let output = Fake::new().run(reconcile, app("shop:1"));
    let plan =
        output.children.iter().flatten().map(|c| (c.object["kind"].as_str().unwrap(), c.wave, c.update, c.retain));
    assert_eq!(
        plan.collect::<Vec<_>>(),
        [
            ("Secret", 0, Update::CreateOnly, true),
            ("PersistentVolumeClaim", 0, Update::Apply, true),
            ("Service", 0, Update::Apply, false),
            ("Job", 1, Update::CreateOnly, false),
            ("Deployment", 2, Update::Apply, false),
            ("HorizontalPodAutoscaler", 2, Update::Apply, false),
        ]
    );
    assert_eq!(output.child("Deployment", "shop").yielded, ["/spec/replicas"]);
}

#[test]
fn the_password_is_random() {
    let [first, second] = [1, 2].map(|seed| Fake::new().seed(seed).run(reconcile, app("shop:1")));
    assert_eq!(password(&first).len(), 48);
    assert_ne!(password(&first), password(&second));
}

#[test]
fn a_new_image_gets_a_new_job_and_a_new_scale_does_not() {
    let mut scaled = app("shop:1");
    scaled["spec"]["autoscaling"]["maxReplicas"] = 9.into();
    assert_eq!(job_of(&app("shop:1")), job_of(&scaled));
    assert_ne!(job_of(&app("shop:1"))["metadata"]["name"], job_of(&app("shop:2"))["metadata"]["name"]);
}

#[test]
fn the_service_does_not_select_migration_pods() {
    let output = Fake::new().run(reconcile, app("shop:1"));
    let selector = &output.child("Service", "shop").object["spec"]["selector"];
    assert_eq!(selector, &output.child("Deployment", "shop").object["spec"]["template"]["metadata"]["labels"]);
    let component = "webapp.windlass.dev/component";
    assert_ne!(selector[component], job_of(&app("shop:1"))["spec"]["template"]["metadata"]["labels"][component]);
}

#[test]
fn migrations_do_not_overlap() {
    let earlier = job_of(&app("shop:1"));
    let output = Fake::new().child(&earlier).run(reconcile, app("shop:2"));
    assert_eq!((output.reason(), &output.children), ("EarlierMigrationRunning", &None));
    for end in ["Complete", "Failed"] {
        assert_eq!(Fake::new().child(finished(earlier.clone(), end)).run(reconcile, app("shop:2")).reason(), "");
    }
}

#[test]
fn a_failed_migration_stalls_and_keeps_every_child() {
    let output = Fake::new().child(finished(job_of(&app("shop:1")), "Failed")).run(reconcile, app("shop:1"));
    assert_eq!((output.reason(), output.child_names().len()), ("MigrationFailed", 6));
}

#[test]
fn status_shows_the_image_that_is_deployed() {
    let mut deployed = Fake::new().run(reconcile, app("shop:1")).child("Deployment", "shop").object.clone();
    deployed["status"] = json!({"readyReplicas": 2});
    let status = Fake::new().child(deployed).run(reconcile, app("shop:2")).status;
    assert_eq!(status, json!({"readyReplicas": 2, "image": "shop:1"}));
}
