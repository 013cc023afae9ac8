//! Parents get their own children back, and nobody else's.

use windlass_e2e::stage::*;

const KINDS: [&str; 3] = ["ConfigMap", "Deployment", "Secret"];

/// A password that is made when none is seen, a Deployment that restarts if it changes, and a generated child.
fn database(name: &str) -> Value {
    let password =
        json!({"$if": "/reads/secrets", "then": "${/reads/secrets/0/data/password}", "else": "${/results/random}"});
    let secret = object("Secret", name, json!({"data": {"password": password}}));
    let restart = json!({"spec": {"template": {"metadata": {"annotations": {"password": password}}}}});
    let mut script = herd(1);
    script["children"].as_array_mut().unwrap().extend([merged(workload("Deployment", name, "db", 1), restart), secret]);
    merged(script, json!({"reads": {"secrets": {"children": kind("Secret")}}, "do": [{"random": true}]}))
}

fn children(stage: &Stage) -> Vec<Value> {
    KINDS.iter().flat_map(|name| stage.list(name).into_iter().map(|child| merged(child, kind(name)))).collect()
}

/// All that a restart, a replacement or a new password would change.
fn essence(stage: &Stage) -> Vec<Value> {
    let essence = |child: &Value| json!([name_of(child), uid_of(child), child["data"], child["spec"]]);
    children(stage).iter().map(essence).collect()
}

#[track_caller]
fn assert_taken_back(stage: &mut Stage, before: &[Value]) {
    let parent = stage.get("Show", "a");
    eventually("the children to be taken back", || {
        children(stage).iter().all(|child| owner_of(child) == uid_of(&parent))
    });
    stage.host.wait_until_at_rest();
    assert_eq!(essence(stage), before);
    stage.assert_no_writes_after_restart();
}

fn started(prefix: &str) -> (Stage, Vec<Value>) {
    let stage = Stage::start(prefix, &managing(&KINDS));
    stage.settle("a", database("db"));
    let before = essence(&stage);
    assert_eq!(before.len(), 3);
    (stage, before)
}

fn reinstall(stage: &Stage) {
    stage.host.put_document("puppet", &merged(managing(&KINDS), json!({"config": {"install": 2}})));
    stage.host.wait_for_plugin("puppet", |plugin| plugin["state"] == "running");
}

/// As Velero would create it again.
fn backed_up(mut object: Value) -> Value {
    for field in ["uid", "resourceVersion", "ownerReferences", "creationTimestamp", "managedFields", "generateName"] {
        object["metadata"].as_object_mut().unwrap().remove(field);
    }
    object.as_object_mut().unwrap().remove("status");
    labelled(json!({"velero.io/restore-name": "one"}), object)
}

/// The parent and its children, which are then all deleted.
fn back_up_and_lose(stage: &Stage) -> (Value, Vec<Value>) {
    let backup = (backed_up(stage.get("Show", "a")), children(stage).into_iter().map(backed_up).collect());
    stage.delete("Show", "a");
    eventually("the children to go", || children(stage).is_empty());
    backup
}

fn manuals_command(beginning: &str) -> String {
    let manual = std::fs::read_to_string(repository().join("docs/recovery.md")).unwrap();
    manual.lines().find(|line| line.starts_with(beginning)).unwrap().to_owned()
}

fn run(stage: &Stage, kubectl: &str) {
    stage.kubectl(&kubectl.split(' ').skip(1).collect::<Vec<_>>());
}

#[test]
fn after_an_uninstall_and_a_new_install() {
    let (mut stage, before) = started("reinstall");
    stage.host.command(&["uninstall", "puppet"]).run().success();
    assert!(!children(&stage).iter().any(is_marked));
    reinstall(&stage);
    assert_taken_back(&mut stage, &before);
}

#[test]
fn after_an_uninstall_that_left_no_marks() {
    let stage = &mut Stage::start("old-uninstall", &managing(&KINDS));
    let mut script = database("db");
    script["children"].as_array_mut().unwrap().drain(..2);
    stage.settle("a", script);
    let before = essence(stage);
    stage.host.command(&["uninstall", "puppet"]).run().success();
    for kind in ["Deployment", "Secret"] {
        stage.patch(kind, "db", &json!({"metadata": {"labels": null, "annotations": null}}));
    }
    reinstall(stage);
    assert_taken_back(stage, &before);
}

#[test]
fn after_an_orphaning_delete() {
    let (mut stage, before) = started("orphaned");
    stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=orphan"]);
    stage.show("a", database("db"));
    assert_taken_back(&mut stage, &before);
}

#[test]
fn after_a_restore_with_the_children_first() {
    let (mut stage, _) = started("restored");
    let (parent, backup) = back_up_and_lose(&stage);
    backup.iter().for_each(|child| drop(stage.create(child)));
    let before = essence(&stage);
    stage.create(&parent);
    assert_taken_back(&mut stage, &before);
}

#[test]
fn after_a_restore_with_the_parent_first() {
    let (mut stage, _) = started("restored-early");
    let (parent, backup) = back_up_and_lose(&stage);
    stage.create(&parent);
    stage.wait_for_reason("a", "WaitingForRestore");
    let restore = |child: &Value| {
        let child = stage.create(child);
        stage.host.wait_until_at_rest();
        json!([name_of(&child), uid_of(&child), child["data"], child["spec"]])
    };
    let before: Vec<_> = backup.iter().map(restore).collect();
    assert_taken_back(&mut stage, &before);
}

#[test]
fn children_with_only_the_first_releases_marks_get_the_new_one_once_and_are_taken_back_by_name() {
    let stage = &mut Stage::start("old-marks", &managing(&KINDS));
    let mut script = database("db");
    script["children"].as_array_mut().unwrap().drain(..2);
    stage.settle("a", script.clone());
    let before = essence(stage);
    let unmark = |stage: &Stage| {
        stage.host.kill();
        for kind in ["Deployment", "Secret"] {
            stage.patch(kind, "db", &json!({"metadata": {"annotations": {"windlass.dev/made-for": null}}}));
        }
    };
    unmark(stage);
    stage.host.restart();
    stage.wait_for("Secret", "db", |secret| secret["metadata"]["annotations"]["windlass.dev/made-for"].is_string());
    assert_taken_back(stage, &before);

    unmark(stage);
    stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=orphan"]);
    stage.show("a", script);
    stage.host.restart();
    assert_taken_back(stage, &before);
}

#[test]
fn another_parent_that_asks_for_their_names_does_not_get_them() {
    let (stage, before) = started("not-yours");
    stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=orphan"]);
    let mut script = database("db");
    script["children"].as_array_mut().unwrap().drain(..2);
    stage.show("b", script);
    stage.wait_for_reason("b", "ChildConflict");
    stage.host.wait_until_at_rest();
    assert_eq!(essence(&stage), before);
    assert!(children(&stage).iter().all(|child| owner_of(child).is_null()));
}

#[test]
fn the_manuals_command_keeps_an_object_from_being_taken_back() {
    let (stage, _) = started("disowned");
    stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=orphan"]);
    run(&stage, &manuals_command("kubectl annotate secret db"));
    let secret = stage.get("Secret", "db");
    stage.show("a", database("db"));
    stage.wait_for_reason("a", "ChildConflict");
    assert_eq!(stage.get("Secret", "db"), secret);
}

#[test]
fn the_manuals_command_disowns_a_retained_child_too_and_its_other_one_hands_it_to_any_parent() {
    let stage = Stage::start("handed", &managing(&KINDS));
    let script = json!({"children": [{"object": object("Secret", "db", json!({})), "retain": true}]});
    stage.settle("a", script.clone());
    let secret = stage.get("Secret", "db");
    let other = stage.show("b", script.clone());
    assert!(stage.wait_for_reason("b", "ChildConflict").contains(&format!("a child of {}/a", stage.name)));

    stage.kubectl(&["delete", "shows.puppet.example.com", "a"]);
    run(&stage, &manuals_command("kubectl annotate secret db"));
    stage.show("a", script);
    stage.wait_for_reason("a", "ChildConflict");

    let owner = format!("puppet/main/{}", uid_of(&other));
    let command = manuals_command("kubectl annotate KIND/NAME");
    run(&stage, &command.replace("KIND/NAME", "secret/db").replace("PLUGIN/CONTROLLER/UID", &owner));
    stage.wait_for_reason("b", "Reconciled");
    assert_eq!(uid_of(&stage.get("Secret", "db")), uid_of(&secret));
}

#[test]
fn marks_in_another_namespace_count_only_for_what_the_plugin_asks_for() {
    let far = cluster().namespace("far-marks");
    let spec = puppet(json!({"children": [kind_with("ConfigMap", json!({"anyNamespace": true}))]}));
    let spec = granted(spec, json!({"namespaces": [far.name]}));
    let stage = Stage::custom(cluster().namespace("far-marks"), &spec, |host| host.namespace(&far.name));
    let script = |names: &[&str]| {
        let children: Vec<_> = names.iter().map(|name| in_namespace(&far, config_map(name, "1"))).collect();
        json!({"reads": {"own": {"children": kind("ConfigMap")}}, "children": children, "status": {"own": names_in("own")}})
    };
    stage.settle("a", script(&["asked", "unasked"]));
    stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=orphan"]);
    let before = ["asked", "unasked"].map(|name| far.get("ConfigMap", name));

    stage.show("a", script(&["asked"]));
    stage.wait_for_status("a", "own", json!(["asked"]));
    stage.host.wait_until_at_rest();
    assert_eq!(
        (uid_of(&far.get("ConfigMap", "asked")), &far.get("ConfigMap", "unasked")),
        (uid_of(&before[0]), &before[1])
    );
}
