use crate::fixtures::*;
use windlass_e2e::stage::{merged, rule};

#[test]
fn an_uninstall_says_what_would_become_unreadable_and_leaves_nothing_that_needs_the_host() {
    let shop = Shop::alone("leave");
    let (host, kind) = (shop.start(&shop.both_versions(json!({"finalizer": true}))), shop.kind("v1"));
    shop.ns.create(&shop.object("v2", "a", 3));
    shop.ns.wait_for(&kind, "a", |one| one["metadata"]["finalizers"].is_array());
    let refusal = host.command(&["uninstall", shop.plugin]).run().failure(2);
    assert_has(&refusal, &[&shop.crd_name(), "unreadable as v2", "--drop-versions"]);
    shop.ns.patch(&shop.kind("v2"), "a", &json!({"spec": {"count": 4}}));

    host.command(&["uninstall", shop.plugin, "--drop-versions"]).run().success();
    host.kill();
    assert_eq!(shop.configuration(&host), None);
    let spec = &shop.crd()["spec"];
    assert_eq!((&spec["conversion"], &spec["versions"][1]["served"]), (&json!({"strategy": "None"}), &json!(false)));
    let patched = eventually("a write", || shop.ns.try_patch(&kind, "a", &json!({"spec": {"color": "red"}})));
    assert_eq!((&patched["spec"]["size"], &patched["metadata"]["finalizers"]), (&json!(4), &Value::Null));

    let _again = shop.start(&shop.both_versions(json!({})));
    let read = eventually("a read", || shop.ns.request("GET", &format!("{}/a", shop.ns.path(&shop.kind("v2"))), None));
    assert_eq!(read["spec"]["count"], 4);
}

#[test]
fn a_version_with_no_webhooks_removes_the_configurations_and_an_edited_one_is_repaired() {
    let shop = Shop::alone("drop");
    let mut spec = shop.spec(&["v1"], "v1", json!({}));
    let host = shop.start(&spec);
    let before = shop.configuration(&host).unwrap();
    shop.ns.patch("ValidatingWebhookConfiguration", name_of(&before), &json!({"webhooks": null}));
    eventually("the repair", || shop.configuration(&host).is_some_and(|now| now["webhooks"] == before["webhooks"]));

    spec["config"]["manifest"]["webhooks"] = json!([]);
    host.put_document(shop.plugin, &spec);
    eventually("the configuration to go", || shop.configuration(&host).is_none());
    eventually("a write", || shop.ns.try_create(&shop.object("v1", "big", 99)));
}

#[test]
fn one_that_is_cut_short_says_so_after_a_restart() {
    let shop = Shop::alone("cut");
    let mut host = shop.host(&shop.spec(&["v1"], "v1", json!({"finalizer": true}))).webhooks().start();
    shop.wait_until_hooked(&host);
    // A pass over it never ends, so neither does the uninstall.
    shop.ns.create(&merged(shop.object("v1", "a", 1), json!({"spec": {"spin": true}})));
    shop.ns.wait_for(&shop.kind("v1"), "a", |one| one["metadata"]["finalizers"].is_array());
    let command = Process::spawn(&mut host.command(&["uninstall", shop.plugin]));
    eventually("the uninstall to begin", || shop.configuration(&host).is_none());
    host.restart();
    command.wait_for_line("run this again");
    assert_has(text(&host.plugin(shop.plugin)["error"]), &["cut short"]);
    host.command(&["uninstall", shop.plugin]).run().success();
    assert!(host.plugin(shop.plugin)["error"].is_null());
    assert!(shop.ns.get(&shop.kind("v1"), "a")["metadata"]["finalizers"].is_null());
}

#[test]
fn the_conversion_is_guarded_though_the_file_is_gone_and_crds_may_not_be_listed() {
    let shop = Shop::alone("gone");
    let rules = [
        json!({"apiGroups": ["", "admissionregistration.k8s.io", shop.group], "resources": ["*"], "verbs": ["*"]}),
        rule("apiextensions.k8s.io", "customresourcedefinitions", &["get", "create", "patch"]),
    ];
    let (role, account) = (&shop.ns.name, format!("--serviceaccount={}:host", shop.ns.name));
    shop.ns.create(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": role}, "rules": rules,
    }));
    shop.ns.kubectl(&["create", "serviceaccount", "host"]);
    shop.ns.kubectl(&["create", "clusterrolebinding", role, "--clusterrole", role, &account]);
    let token = shop.ns.kubectl(&["create", "token", "host"]);
    let mut host = shop.host(&shop.both_versions(json!({}))).token(token.trim()).webhooks().start();
    shop.wait_until_hooked(&host);
    shop.ns.create(&shop.object("v1", "a", 1));

    host.kill();
    ["gone.wasm", "gone.yaml"].into_iter().for_each(|file| host.remove_file(file));
    host.respawn();
    assert_has(&host.command(&["uninstall", shop.plugin]).run().failure(2), &["unreadable as v2"]);
    assert!(shop.configuration(&host).is_some());
}
