//! Leaving no finalizer behind.

use crate::decorators::{decorated, decorators};
use windlass_e2e::stage::*;

#[test]
fn uninstalling_a_decorator_releases_its_finalizers_and_keeps_every_object() {
    let mut stage = Stage::start("uninstall", &decorators(true));
    assert!(is_marked(&decorated(&stage)));

    stage.host.command(&["uninstall", "puppet"]).run().success();
    assert!(!is_marked(&stage.get("Service", "s")));
    assert_eq!(stage.names("ConfigMap"), ["s-by-annotation", "s-by-label"]);
    assert!(!stage.list("ConfigMap").iter().any(is_marked));
    assert!(stage.find("CustomResourceDefinition", "shows.puppet.example.com").is_some());

    // The file is still in the folder.
    stage.host.restart();
    assert_eq!(stage.host.plugin("puppet")["state"], "uninstalled");
    stage.host.wait_until_at_rest();
    assert!(!is_marked(&stage.get("Service", "s")));
}

#[test]
fn the_guest_chooses_which_children_an_uninstall_deletes() {
    let stage = Stage::start("parting", &puppet(json!({"children": [kind("ConfigMap")], "finalizer": true})));
    let children = [config_map("stays", "1"), config_map("goes", "1")];
    stage.settle("a", json!({"children": children, "uninstalling": {"children": [children[0]]}}));
    stage.host.command(&["uninstall", "puppet"]).run().success();
    assert_eq!(stage.names("ConfigMap"), ["stays"]);
    assert!(!is_marked(&stage.get("Show", "a")) && !is_marked(&stage.get("ConfigMap", "stays")));
}

#[test]
fn removing_the_file_deletes_nothing_and_uninstall_needs_no_host() {
    let stage = Stage::custom(cluster().namespace("no-host"), &managing(&[]), |host| host);
    // Its own identity, since an uninstall with no host covers the whole cluster.
    let mut spec = decorators(true);
    spec["config"]["kinds"] = json!([]);
    spec["config"]["manifest"]["controllers"].as_array_mut().unwrap().truncate(2);
    stage.host.put_document("lonely", &spec);
    stage.host.put_file("lonely.wasm", std::fs::read(guest("puppet")).unwrap());
    decorated(&stage);
    stage.take_writes();

    stage.host.remove_file("lonely.wasm");
    stage.host.wait_for_plugin("lonely", Value::is_null);
    stage.host.terminate();
    assert_eq!(stage.take_writes(), NOTHING);
    assert!(is_marked(&stage.get("Service", "s")));

    let mut uninstall = windlass();
    uninstall.args(["uninstall", "lonely", "--no-host", "--state-namespace", stage.host.state_namespace()]);
    uninstall.arg("--kubeconfig").arg(stage.host.kubeconfig()).run().success();
    assert!(!is_marked(&stage.get("Service", "s")));
    assert_eq!(stage.list("ConfigMap").iter().filter(|child| !is_marked(child)).count(), 2);
}

#[test]
fn a_terminating_namespace_is_not_held_up() {
    let mut spec = decorators(true);
    // Guests that want their children to the very end, in a namespace that refuses creates and Events.
    spec["config"]["script"]["deleting"] = "same".into();
    spec["config"]["script"]["events"] = json!([{"warning": true, "reason": "Seen", "message": "${/phase}"}]);
    let stage = Stage::start("terminating", &spec);
    decorated(&stage);
    stage.delete("Namespace", &stage.name);
    stage.wait_until_gone("Service", "s");
    stage.wait_until_gone("Namespace", &stage.name);
}

#[test]
fn a_terminating_namespace_that_takes_the_plugins_rights_with_it_is_not_held_up() {
    let ns = cluster().namespace("terminating-rbac");
    ns.apply(&object("Role", "plugin", json!({"rules": [rule("*", "*", &["*"])]})));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "plugin"});
    let subject = json!({"kind": "ServiceAccount", "namespace": ns.name, "name": "default"});
    ns.apply(&object("RoleBinding", "plugin", json!({"roleRef": role, "subjects": [subject]})));
    let account = json!({"serviceAccount": {"namespace": ns.name, "name": "default"}});
    let stage = Stage::custom(ns, &merged(decorators(true), account), |host| host);
    decorated(&stage);

    stage.host.freeze();
    stage.delete("Namespace", &stage.name);
    stage.wait_until_gone("RoleBinding", "plugin");
    stage.host.thaw();
    stage.wait_until_gone("Service", "s");
}
