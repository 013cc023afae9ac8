use crate::fixtures::*;
use windlass_e2e::stage::*;

fn spec() -> Value {
    puppet(json!({"finalizer": true, "children": [kind("Job"), kind("ConfigMap")]}))
}

fn start_with_data(stage: &Stage) {
    let last = [job("backup", "one"), config_map("note", "1")]
        .map(|child| with_options(child, json!({"duringTeardown": true})));
    let children = [&last[0], &last[1], &config_map("never", "1")];
    stage.settle("a", json!({"children": [config_map("data", "1")], "deleting": {"children": children}}));
}

#[test]
fn a_last_backup_runs_before_anything_goes_and_then_goes_too() {
    let (mut stage, proxy) = Stage::proxied("teardown", &spec());
    start_with_data(&stage);
    kill_during(&stage, &proxy, "backup", || stage.delete("Show", "a"));
    let first = stage.wait_for("Job", "backup", |_| true);
    stage.host.restart();
    assert_reported(&stage, "WaitingForChildren", &["Job backup"]);
    finish_job(&stage, "backup", false);
    assert_reported(&stage, "ChildFailed", &["Job backup"]);
    assert_eq!(stage.names("ConfigMap"), ["data", "note"]);

    stage.delete_with("Job", "backup", &json!({"propagationPolicy": "Background"})).unwrap();
    stage.wait_for("Job", "backup", |job| uid_of(job) != uid_of(&first));
    finish_job(&stage, "backup", true);
    stage.wait_until_gone("Show", "a");
    eventually("the children to go", || stage.names("Job").is_empty() && stage.names("ConfigMap").is_empty());
}

#[test]
fn a_foreground_deletion_does_not_cut_it_short() {
    let stage = Stage::start("teardown-foreground", &spec());
    start_with_data(&stage);
    stage.delete_with("Show", "a", &json!({"propagationPolicy": "Foreground"})).unwrap();
    stage.wait_for("Job", "backup", |_| true);
    assert_eq!(stage.get("Show", "a")["metadata"]["finalizers"], json!(["windlass.dev/puppet.main"]));
    finish_job(&stage, "backup", true);
    stage.wait_until_gone("Show", "a");
}

#[test]
fn a_namespace_that_is_deleted_is_not_held_for_it() {
    let stage = Stage::start("teardown-namespace", &spec());
    start_with_data(&stage);
    stage.delete("Namespace", &stage.name);
    stage.wait_until_gone("Show", "a");
}

#[test]
fn nor_is_one_that_takes_the_plugins_role_with_it() {
    let ns = cluster().namespace("teardown-role");
    let rules = [
        rule("", "configmaps", &["create", "patch", "delete"]),
        rule("batch", "jobs", &["create", "patch", "delete"]),
        rule("puppet.example.com", "*", &["patch"]),
    ];
    ns.apply(&object("Role", "plugin", json!({"rules": rules})));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "plugin"});
    let subject = json!({"kind": "ServiceAccount", "namespace": ns.name, "name": "default"});
    ns.apply(&object("RoleBinding", "plugin", json!({"roleRef": role, "subjects": [subject]})));
    let account = json!({"serviceAccount": {"namespace": ns.name, "name": "default"}});
    let mut stage = Stage::custom(ns, &merged(spec(), account), |host| host);
    start_with_data(&stage);

    stage.host.kill();
    stage.delete("Namespace", &stage.name);
    stage.wait_until_gone("RoleBinding", "plugin");
    stage.wait_for("Show", "a", |show| show["metadata"]["deletionTimestamp"].is_string());
    stage.host.restart();
    stage.wait_until_gone("Show", "a");
}
