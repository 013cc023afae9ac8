//! Whose child an object is, wherever it lives and whatever becomes of its parent.

use windlass_e2e::stage::*;

#[test]
fn the_second_parent_to_want_a_child_reports_a_conflict_and_writes_nothing() {
    let stage = Stage::start("contested", &managing(&["ConfigMap"]));
    let first = stage.settle("first", json!({"children": [config_map("c", "first")]}));
    let child = stage.get("ConfigMap", "c");
    stage.take_writes();

    stage.show("second", json!({"children": [config_map("c", "second")]}));
    let message = stage.wait_for_reason("second", "ChildConflict");
    assert!(message.contains("ConfigMap") && message.contains("first"), "{message}");
    stage.settle("second", json!({"children": []}));
    assert_eq!(stage.take_writes(), NOTHING);
    assert_eq!((stage.get("ConfigMap", "c"), owner_of(&child)), (child.clone(), &json!(uid_of(&first))));

    stage.show("second", json!({"children": [config_map("c", "second")]}));
    stage.wait_for_reason("second", "ChildConflict");
    stage.show("first", json!({"children": []}));
    stage.wait_for("ConfigMap", "c", |child| child["data"]["key"] == "second");
}

#[test]
fn a_users_object_is_never_taken_even_with_a_childs_labels_and_annotations() {
    let stage = Stage::start("lookalike", &managing(&["ConfigMap"]));
    let retained = json!({"object": config_map("retained", "1"), "retain": true});
    stage.settle("a", json!({"children": [config_map("plain", "1"), retained]}));
    let mut theirs = vec![stage.apply(&config_map("unmarked", "theirs"))];
    for original in ["plain", "retained"] {
        let metadata = &stage.get("ConfigMap", original)["metadata"];
        let marks = json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}});
        theirs.push(stage.apply(&merged(config_map(&format!("copy-of-{original}"), "theirs"), marks)));
    }

    let wanted: Vec<_> = theirs.iter().map(|object| config_map(name_of(object), "ours")).collect();
    stage.show("a", json!({"children": wanted}));
    stage.wait_for_reason("a", "ChildConflict");
    stage.settle("a", json!({"children": []}));
    stage.wait_until_gone("ConfigMap", "plain");
    for object in theirs {
        assert_eq!(stage.get("ConfigMap", name_of(&object)), object);
    }
}

#[test]
fn a_child_that_loses_the_hosts_label_gets_it_back() {
    let stage = Stage::start("unlabelled", &managing(&["ConfigMap"]));
    stage.settle("a", herd(1));
    let child = stage.list("ConfigMap").remove(0);
    stage.patch("ConfigMap", name_of(&child), &json!({"metadata": {"labels": {"windlass.dev/plugin": null}}}));
    stage.wait_for("ConfigMap", name_of(&child), |now| now["metadata"]["labels"] == child["metadata"]["labels"]);
    stage.host.wait_until_at_rest();
    assert_eq!(stage.names("ConfigMap"), [name_of(&child)]);
}

#[test]
fn children_of_a_kind_that_a_new_version_drops_are_pruned_across_a_restart() {
    let mut stage = Stage::start("dropped-kind", &managing(&["ConfigMap", "Service"]));
    stage.apply(&service("bystander", 80));
    stage.settle("a", json!({"children": [config_map("c", "1"), service("s", 80)]}));

    stage.host.kill();
    stage.host.put_document("puppet", &managing(&["ConfigMap"]));
    stage.show("a", json!({"children": [config_map("c", "1")]}));
    stage.host.restart();
    stage.wait_until_gone("Service", "s");
    assert_eq!((stage.names("Service"), stage.names("ConfigMap")), (vec!["bystander".into()], vec!["c".into()]));
}

#[test]
fn a_predecessors_status_and_children_never_land_on_its_namesake() {
    let (stage, proxy) = Stage::proxied("namesake", &managing(&["ConfigMap"]));
    let script = |who: &str| {
        json!({
            "reads": {"own": {"children": kind("ConfigMap")}},
            "children": [config_map(&format!("of-{who}"), "1")],
            "status": {"who": who, "own": names_in("own")},
        })
    };
    let statuses = stage.watch("Show");
    let slow = proxy.inject_times(1, Fault::HoldRequest, |request| request.subresource == "status");
    stage.show("a", script("old"));
    slow.wait_for_hits(1);
    // Keeps the old child around for the new parent to be tempted by.
    stage.patch("ConfigMap", "of-old", &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    stage.delete("Show", "a");
    let new = stage.show("a", script("new"));
    drop(slow);

    let history = statuses.until(|event| event["object"]["status"]["own"] == json!(["of-new"]));
    for status in
        history.iter().filter(|event| uid_of(&event["object"]) == uid_of(&new)).map(|e| &e["object"]["status"])
    {
        assert!(!status.to_string().contains("old"), "{status}");
    }
    assert_ne!(owner_of(&stage.get("ConfigMap", "of-old")), uid_of(&new));
}

#[test]
fn an_orphaning_delete_keeps_the_children_with_or_without_a_finalizer() {
    for finalizer in [false, true] {
        let stage = Stage::start("orphan", &puppet(json!({"children": [kind("ConfigMap")], "finalizer": finalizer})));
        stage.settle("a", json!({"children": [config_map("c", "1"), config_map("d", "1")]}));
        stage.take_writes();
        stage.kubectl(&["delete", "shows.puppet.example.com", "a", "--cascade=orphan"]);
        stage.host.wait_until_at_rest();
        assert_eq!(stage.names("ConfigMap"), ["c", "d"]);
        assert!(stage.list("ConfigMap").iter().all(|child| owner_of(child).is_null()));
        let writes = stage.take_writes();
        assert!(writes.iter().all(|write| write == "patch shows a"), "{writes:?}");
    }
}

#[test]
fn a_foreground_delete_is_not_fought() {
    let stage = Stage::start("foreground", &managing(&["ConfigMap"]));
    stage.settle("a", json!({"children": [config_map("c", "1")], "deleting": "same"}));
    stage.take_writes();
    stage.delete_with("Show", "a", &json!({"propagationPolicy": "Foreground"})).unwrap();
    stage.wait_until_gone("Show", "a");
    stage.host.wait_until_at_rest();
    assert_eq!((stage.take_writes(), stage.names("ConfigMap")), (vec![], vec![]));
}

/// A Show `a` with a ConfigMap in another namespace and a ClusterRole, both named after that namespace.
fn far_reaching(prefix: &str) -> (Stage, Namespace) {
    let far = cluster().namespace(prefix);
    let children = [kind_with("ConfigMap", json!({"anyNamespace": true})), kind("ClusterRole")];
    let rules = [rule("rbac.authorization.k8s.io", "clusterroles", &["create", "patch", "delete"])];
    let spec = granted(puppet(json!({"children": children})), json!({"rules": rules, "namespaces": [far.name]}));
    let stage = Stage::custom(cluster().namespace(prefix), &spec, |host| host.namespace(&far.name));
    let children = [in_namespace(&far, config_map(&far.name, "1")), object("ClusterRole", &far.name, json!({}))];
    stage.settle("a", json!({"children": children}));
    (stage, far)
}

const FAR_KINDS: [&str; 2] = ["ConfigMap", "ClusterRole"];

#[test]
fn children_beyond_the_namespace_are_repaired_and_cleaned_up_without_owner_references() {
    let (mut stage, far) = far_reaching("far");
    let writes = stage.take_writes();
    let first_patch = writes.iter().find(|write| write.starts_with("patch"));
    assert_eq!(first_patch.unwrap(), "patch shows a", "the finalizer comes before any child");
    for kind in FAR_KINDS {
        assert!(owner_of(&far.get(kind, &far.name)).is_null());
        far.delete(kind, &far.name);
        far.wait_for(kind, &far.name, |_| true);
    }

    stage.host.kill();
    stage.delete("Show", "a");
    stage.host.restart();
    stage.wait_until_gone("Show", "a");
    assert_eq!(FAR_KINDS.map(|kind| far.find(kind, &far.name)), [None, None]);
}

#[test]
fn an_orphaning_delete_keeps_children_beyond_the_namespace() {
    let (mut stage, far) = far_reaching("far-orphan");
    let before = FAR_KINDS.map(|kind| far.get(kind, &far.name));
    // With the host away, the collector takes the orphan finalizer off before the host has seen it.
    stage.host.kill();
    stage.delete_with("Show", "a", &json!({"propagationPolicy": "Orphan"})).unwrap();
    stage.wait_for("Show", "a", |show| show["metadata"]["finalizers"] == json!(["windlass.dev/puppet.main"]));
    stage.host.restart();
    stage.wait_until_gone("Show", "a");
    for (kind, before) in FAR_KINDS.iter().zip(before) {
        assert_eq!(far.find(kind, &far.name).as_ref().map(uid_of), Some(uid_of(&before)), "{kind}");
    }
}

#[test]
fn an_orphaning_delete_keeps_a_far_child_that_came_after_the_finalizer() {
    let far = cluster().namespace("late-orphan");
    let spec =
        |child| granted(puppet(json!({"children": [child], "finalizer": true})), json!({"namespaces": [far.name]}));
    let mut stage =
        Stage::custom(cluster().namespace("late-orphan"), &spec(kind("ConfigMap")), |host| host.namespace(&far.name));
    stage.settle("a", json!({"children": []}));
    stage.host.put_document("puppet", &spec(kind_with("ConfigMap", json!({"anyNamespace": true}))));
    stage.host.restart();
    stage.settle("a", json!({"children": [in_namespace(&far, config_map("c", "1"))]}));

    stage.host.kill();
    stage.delete_with("Show", "a", &json!({"propagationPolicy": "Orphan"})).unwrap();
    stage.wait_for("Show", "a", |show| show["metadata"]["finalizers"] == json!(["windlass.dev/puppet.main"]));
    stage.host.restart();
    stage.wait_until_gone("Show", "a");
    assert!(far.find("ConfigMap", "c").is_some());
}

#[test]
fn a_cluster_scoped_parent_owns_children_in_several_namespaces() {
    let (ns, other) = (cluster().namespace("tour"), cluster().namespace("tour"));
    let controller = json!({"name": "tours", "parent": kind("Tour"), "children": [kind("ConfigMap")]});
    let spec = granted(puppet(controller), json!({"namespaces": [ns.name, other.name]}));
    let stage = Stage::custom(ns, &spec, |host| host.namespace(&other.name));
    let tour = |children| stage.apply(&object("Tour", "world", json!({"spec": {"children": children}})));
    let [here, there] = [&stage.ns, &other].map(|ns| in_namespace(ns, config_map("c", "1")));

    let parent = tour(json!([here, there]));
    wait_for_reason(&stage, "Tour", "world", "Reconciled");
    assert_eq!(owner_of(&other.get("ConfigMap", "c")), uid_of(&parent));
    tour(json!([here]));
    other.wait_until_gone("ConfigMap", "c");
    tour(json!([config_map("nowhere", "1")]));
    assert!(wait_for_reason(&stage, "Tour", "world", "InvalidResponse").contains("namespace"));
    assert_eq!(stage.names("ConfigMap"), ["c"]);

    stage.delete("Tour", "world");
    stage.wait_until_gone("ConfigMap", "c");
}
