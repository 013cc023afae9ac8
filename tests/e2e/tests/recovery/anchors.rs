//! A parent whose anchor ConfigMap was tidied away.

use windlass_e2e::stage::*;

/// A Show `a` with the ConfigMap `c` in another namespace, and its anchor.
fn anchored(prefix: &str) -> (Stage, Namespace, Value) {
    let far = cluster().namespace(prefix);
    let spec = puppet(json!({"children": [kind_with("ConfigMap", json!({"anyNamespace": true}))]}));
    let spec = granted(spec, json!({"namespaces": [far.name]}));
    let stage = Stage::custom(cluster().namespace(prefix), &spec, |host| host.namespace(&far.name));
    stage.settle("a", json!({"children": [in_namespace(&far, config_map("c", "1"))]}));
    let anchor = stage.list("ConfigMap").remove(0);
    (stage, far, anchor)
}

#[test]
fn it_is_made_again_and_an_orphaning_delete_keeps_the_children() {
    let (stage, far, anchor) = anchored("tidied");
    let child = far.get("ConfigMap", "c");
    stage.delete("ConfigMap", name_of(&anchor));
    stage.wait_for("ConfigMap", name_of(&anchor), |new| uid_of(new) != uid_of(&anchor));
    stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=orphan"]);
    assert_eq!(far.get("ConfigMap", "c"), child);
}

#[test]
fn the_children_stay_if_the_host_was_down_for_all_of_it() {
    let (mut stage, far, anchor) = anchored("tidied-unseen");
    let child = far.get("ConfigMap", "c");
    stage.host.kill();
    stage.delete("ConfigMap", name_of(&anchor));
    stage.delete_with("Show", "a", &json!({"propagationPolicy": "Orphan"})).unwrap();
    stage.wait_for("Show", "a", |show| show["metadata"]["finalizers"] == json!(["windlass.dev/puppet.main"]));
    stage.host.restart();
    stage.wait_until_gone("Show", "a");
    stage.wait_for_event("a", "ChildrenLeft");
    assert_eq!(far.get("ConfigMap", "c"), child);
}

#[test]
fn a_foreground_delete_takes_the_anchor_and_still_reaches_the_children() {
    let (stage, far, _) = anchored("foreground");
    stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=foreground"]);
    assert_eq!(far.find("ConfigMap", "c"), None);
}

#[test]
fn so_does_the_end_of_the_parents_namespace() {
    let (mut stage, far, anchor) = anchored("ending");
    stage.host.kill();
    stage.delete("Namespace", &stage.name);
    stage.wait_until_gone("ConfigMap", name_of(&anchor));
    stage.host.restart();
    far.wait_until_gone("ConfigMap", "c");
}

#[test]
fn one_that_a_restore_brings_back_goes_once_its_parent_has_another() {
    let (mut stage, far, anchor) = anchored("restored");
    let (child, script) = (far.get("ConfigMap", "c"), stage.get("Show", "a")["spec"].take());
    stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=orphan"]);
    stage.wait_until_gone("ConfigMap", name_of(&anchor));
    stage.host.kill();
    let restored = |name: &str, data: Value| {
        let marks = json!({"labels": anchor["metadata"]["labels"], "annotations": anchor["metadata"]["annotations"]});
        stage.create(&object("ConfigMap", name, json!({"metadata": marks, "data": data})))
    };
    restored(name_of(&anchor), json!({}));
    let copy = restored("a-copy-that-someone-uses", json!({"key": "value"}));
    stage.show("a", script);
    stage.host.restart();
    stage.wait_for_reason("a", "Reconciled");
    stage.wait_until_gone("ConfigMap", name_of(&anchor));
    stage.assert_no_writes_after_restart();
    assert_eq!((stage.list("ConfigMap").len(), stage.get("ConfigMap", name_of(&copy))), (2, copy));
    assert_eq!(uid_of(&far.get("ConfigMap", "c")), uid_of(&child));
}
