//! Children and parents outlive the API version that they were made in.

use crate::fixtures::*;
use windlass_e2e::stage::*;

const OLD: &str = "v1beta1";
const NEW: &str = "v1";

/// A kind that is stored as [`NEW`], and also served as [`OLD`] until that is retired.
struct Gadgets {
    group: String,
}

impl Gadgets {
    fn install(ns: &Namespace) -> Self {
        let gadgets = Self { group: format!("{}.example.com", ns.name) };
        let mut crd = gadgets.crd();
        let versions = crd["spec"]["versions"].as_array_mut().unwrap();
        versions.push(merged(versions[0].clone(), json!({"name": OLD, "storage": false})));
        ns.apply(&crd);
        ns.list(&gadgets.at(OLD));
        gadgets
    }

    fn crd(&self) -> Value {
        foreign_crd(&self.group, "Gadget", json!({"ours": {"type": "string"}, "theirs": {"type": "string"}}))
    }

    fn retire_old(&self, ns: &Namespace) {
        let path = ns.path(&self.at(OLD));
        ns.apply(&self.crd());
        eventually("the version to go", || ns.request("GET", &path, None).is_err_and(|error| error.code == 404));
        ns.list(&self.at(NEW));
    }

    fn at(&self, version: &str) -> String {
        format!("{}/{version}/Gadget", self.group)
    }

    fn kind(&self, version: &str) -> Value {
        json!({"apiVersion": format!("{}/{version}", self.group), "kind": "Gadget"})
    }

    fn named(&self, version: &str, name: &str, spec: Value) -> Value {
        merged(self.kind(version), json!({"metadata": {"name": name}, "spec": spec}))
    }

    /// A plugin whose Shows have Gadgets in the version that [`Gadgets::children`] leaves open.
    fn as_children(&self, version: &str) -> Value {
        merged(puppet(json!({"children": [self.kind(version)]})), json!({"config": {"version": version}}))
    }

    fn children(&self, value: &str) -> Value {
        json!(["plain", "shared"].map(|name| self.named("${/config/version}", name, json!({"ours": value}))))
    }
}

/// Makes two Gadgets in the old version, one of them with another writer's field.
fn stage_with_old_children(prefix: &str) -> (Stage, Gadgets) {
    let ns = cluster().namespace(prefix);
    let gadgets = Gadgets::install(&ns);
    let stage = Stage::custom(ns, &gadgets.as_children(OLD), |host| host);
    converge(&stage, gadgets.children("1"));
    stage.patch(&gadgets.at(OLD), "shared", &json!({"spec": {"theirs": "1"}}));
    stage.host.wait_until_at_rest();
    (stage, gadgets)
}

#[track_caller]
fn restart_with(stage: &mut Stage, spec: &Value) {
    stage.host.kill();
    stage.host.put_document("puppet", spec);
    stage.host.restart();
    eventually("a pass", || stage.host.passes() > 0);
    stage.host.wait_until_at_rest();
}

#[track_caller]
fn children_can_still_be_changed(stage: &mut Stage, gadgets: &Gadgets, before: &[Value]) {
    converge(stage, gadgets.children("2"));
    let after = stage.list(&gadgets.at(NEW));
    let specs: Value = after.iter().map(|gadget| gadget["spec"].clone()).collect();
    assert_eq!(specs, json!([{"ours": "2"}, {"ours": "2", "theirs": "1"}]));
    assert!(after.iter().map(uid_of).eq(before.iter().map(uid_of)));

    converge(stage, json!([gadgets.named(NEW, "plain", json!({"theirs": "ours now"}))]));
    assert_eq!(stage.get(&gadgets.at(NEW), "plain")["spec"], json!({"theirs": "ours now"}));
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_child_that_moved_to_a_new_version_can_be_changed_after_the_old_one_is_retired() {
    let (mut stage, gadgets) = stage_with_old_children("moved-first");
    let before = stage.list(&gadgets.at(NEW));
    restart_with(&mut stage, &gadgets.as_children(NEW));
    gadgets.retire_old(&stage);
    children_can_still_be_changed(&mut stage, &gadgets, &before);
}

#[test]
fn a_child_whose_version_was_retired_before_it_moved_can_be_changed() {
    let (mut stage, gadgets) = stage_with_old_children("retired-first");
    let before = stage.list(&gadgets.at(NEW));
    stage.host.kill();
    gadgets.retire_old(&stage);
    restart_with(&mut stage, &gadgets.as_children(NEW));
    children_can_still_be_changed(&mut stage, &gadgets, &before);
}

#[test]
fn owner_references_follow_the_parents_served_version_in_every_update_mode() {
    let ns = cluster().namespace("parent-version");
    let gadgets = Gadgets::install(&ns);
    let modes = ["apply", "create-only", "keep", "merge", "recreate"];
    let plugin = |version| {
        let only_changes = |mode| version == OLD && matches!(mode, "keep" | "merge");
        let children =
            modes.map(|mode| with_mode(if only_changes(mode) { "apply" } else { mode }, config_map(mode, "1")));
        let spec = puppet(json!({"parent": gadgets.kind(version), "children": [kind("ConfigMap")]}));
        let spec = merged(spec, json!({"config": {"script": {"children": children}}}));
        granted(spec, json!({"rules": [rule(&gadgets.group, "gadgets", &["get", "list"])]}))
    };
    let mut stage = Stage::custom(ns, &plugin(OLD), |host| host);
    stage.create(&gadgets.named(OLD, "a", json!({})));
    let before = modes.map(|mode| stage.wait_for("ConfigMap", mode, |_| true));

    // The plugin moves first: a garbage collector that is new to the kind takes an owner in a retired version for gone.
    stage.host.kill();
    restart_with(&mut stage, &plugin(NEW));
    for before in &before {
        let mut owners = before["metadata"]["ownerReferences"].clone();
        owners[0]["apiVersion"] = gadgets.kind(NEW)["apiVersion"].take();
        let after =
            stage.wait_for("ConfigMap", name_of(before), |child| child["metadata"]["ownerReferences"] == owners);
        assert_eq!((uid_of(&after), &after["data"]), (uid_of(before), &before["data"]));
    }
    gadgets.retire_old(&stage);
    stage.assert_no_writes_after_restart();
}
