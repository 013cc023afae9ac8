//! A record that is lost, left behind or unreadable is no way past the gate.

use crate::shop::Shop;
use windlass_e2e::stage::*;

const APPROVE: &str = "windlass approve NAME";

/// The reasons for which `windlass diff` says that a host would hold the version in its folder.
fn holds_in_diff(shop: &Shop, host: &Host) -> Vec<Value> {
    let mut diff = shop.documented("windlass diff NAME.wasm --state-namespace STATE", host);
    let finished = diff.args(["--namespaces", shop.name(), "-o", "json"]).run();
    let diff: Value = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"));
    diff["holds"].as_array().unwrap().iter().map(|hold| hold["reason"].clone()).collect()
}

fn without_note(shop: &Shop) -> Value {
    let mut spec = shop.version("Till");
    let schema = &mut spec["config"]["manifest"]["crds"][0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["properties"] = json!({"size": {"type": "integer"}});
    spec
}

#[test]
fn a_crd_is_compared_with_the_clusters_however_the_record_went() {
    for accident in ["lost", "moved", "uninstalled"] {
        let mut shop = Shop::new(accident);
        let first = shop.open();
        let before = shop.contents();
        if accident == "uninstalled" {
            first.command(&["uninstall", shop.name()]).run().success();
        }
        first.kill();
        match accident {
            "lost" => shop.lose_record(),
            "moved" => shop.state = cluster().namespace("other-state"),
            _ => {}
        }

        let host = shop.host(&without_note(&shop)).spawn();
        assert!(shop.wait_for_hold(&host, "BreaksCRD").contains("drops the field v1.spec.note"), "{accident}");
        assert_eq!(shop.contents(), before, "{accident}");
        if accident == "lost" {
            shop.documented(APPROVE, &host).run().success();
            shop.ns.wait_for(&shop.path("Till"), "a", |till| till["spec"] == json!({"size": 1}));
        }
    }
}

#[test]
fn a_held_version_is_held_again_after_the_record_is_lost() {
    let shop = Shop::new("held");
    let mut host = shop.open();
    let before = shop.contents();
    host.put_document(shop.name(), &shop.childless());
    shop.wait_for_hold(&host, "TooManyDeletes");

    host.kill();
    shop.lose_record();
    assert_eq!(holds_in_diff(&shop, &host), ["TooManyDeletes"]);
    for _ in 0..2 {
        host.respawn();
        assert!(shop.wait_for_hold(&host, "TooManyDeletes").contains("3 of 3 of kind Secret"));
    }
    assert_eq!(shop.contents(), before);

    shop.documented(APPROVE, &host).run().success();
    eventually("the children to go", || shop.ns.list("Secret").is_empty());
}

#[test]
fn with_no_record_a_renamed_controller_is_held() {
    let shop = Shop::new("renamed");
    let mut host = shop.open();
    let before = shop.contents();
    let mut renamed = shop.version("Till");
    renamed["config"]["manifest"]["controllers"][0]["name"] = "other".into();

    host.kill();
    shop.lose_record();
    host.put_document(shop.name(), &renamed);
    host.respawn();

    shop.wait_for_hold(&host, "NewFailures");
    assert_eq!(shop.contents(), before);
}

#[test]
fn with_no_record_harm_is_held_and_the_version_that_ran_starts_by_itself() {
    let shop = Shop::new("harmless");
    let mut host = shop.open();
    let before = shop.contents();
    let trapping = merged(shop.version("Till"), json!({"config": {"script": {"do": [{"trap": true}]}}}));

    for (spec, reason) in [(trapping, "NewFailures"), (without_note(&shop), "BreaksCRD")] {
        host.kill();
        shop.lose_record();
        host.put_document(shop.name(), &spec);
        assert_eq!(holds_in_diff(&shop, &host), [reason]);
        host.respawn();
        shop.wait_for_hold(&host, reason);
    }
    host.put_document(shop.name(), &shop.version("Till"));
    host.wait_for_plugin(shop.name(), |plugin| plugin["state"] == "running" && plugin["error"].is_null());

    // A parent that was failing already is not held against it.
    let failing = json!({"puppet.example.com/script": json!({"outcome": {"retry": {"reason": "Away"}}}).to_string()});
    shop.ns.patch(&shop.path("Till"), "c", &json!({"metadata": {"annotations": failing}}));
    wait_for_reason(&shop.ns, &shop.path("Till"), "c", "Away");
    host.kill();
    shop.lose_record();
    assert_eq!(holds_in_diff(&shop, &host), NOTHING);
    host.restart();
    assert_eq!(host.plugin(shop.name())["state"], "running");
    assert_eq!(shop.contents(), before);
    assert!(shop.state.find("ConfigMap", &shop.record_name()).is_some());
}

#[test]
fn a_first_install_is_not_judged_on_parents_that_it_never_served() {
    let shop = Shop::new("first");
    let mut spec = shop.version("Till");
    spec["config"]["manifest"]["controllers"][0]["parent"] = kind("Service");
    spec["config"]["script"] = json!({"do": [{"trap": true}]});
    let spec = granted(spec, json!({"rules": [rule("", "services", &["get", "list", "patch"])]}));
    shop.ns.create(&service("s", 80));
    shop.ns.patch("Service", "s/status", &json!({"status": {"conditions": [{
        "type": "Ready", "status": "True", "reason": "Theirs", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
    }]}}));

    let host = shop.host(&spec).start();

    assert_eq!(host.plugin(shop.name())["state"], "running");
    assert!(!host.process().output().contains("shadow run ended"));
}

#[test]
fn a_record_that_cannot_be_read_is_left_as_it_is_and_the_error_says_what_to_do() {
    let shop = Shop::new("unreadable");
    let mut host = shop.open();
    let before = shop.contents();
    host.put_document(shop.name(), &shop.childless());
    shop.wait_for_hold(&host, "TooManyDeletes");

    for (text, advice) in [
        (json!(r#"{"controllers": ["of another shape"], "format": 2}"#), "Run that Windlass again"),
        (json!(r#"{"format": 1, "contr"#), "Restore it from a backup"),
        (json!("{}"), "Restore it from a backup"),
        (Value::Null, "Restore it from a backup"),
    ] {
        host.kill();
        let stored = shop.state.patch("ConfigMap", &shop.record_name(), &json!({"data": {"record.json": text}}));
        host.respawn();
        let plugin = host.wait_for_plugin(shop.name(), |plugin| plugin["state"] == "failed");
        let error = plugin["error"].as_str().unwrap();
        assert!(error.contains(&shop.record_name()) && error.contains(advice), "{error}");
        for verb in ["approve", "rollback", "uninstall"] {
            assert!(host.command(&[verb, shop.name()]).run().failure(2).contains(advice), "{verb}");
        }
        assert_eq!(shop.state.get("ConfigMap", &shop.record_name()), stored);
    }

    let copy = shop.documented("kubectl -n STATE get configmap windlass.NAME -o yaml", &host).run().success();
    assert!(copy.contains(&shop.record_name()));
    shop.documented("kubectl -n STATE delete configmap windlass.NAME", &host).run().success();
    shop.wait_for_hold(&host, "TooManyDeletes");
    assert_eq!(shop.contents(), before);
}

#[test]
fn a_new_plugin_resource_shows_that_its_record_cannot_be_read() {
    let shop = Shop::new("unreadable-resource");
    let stored = shop.state.create(&object("ConfigMap", &shop.record_name(), json!({"data": {"record.json": "{"}})));

    let _host = shop.install_resource().spawn();

    let plugin =
        cluster().wait_for("Plugin", shop.name(), |plugin| condition(plugin, "Ready")["reason"] == "LoadFailed");
    assert!(condition(&plugin, "Ready")["message"].as_str().unwrap().contains("Restore it from a backup"), "{plugin}");
    assert_eq!(shop.state.get("ConfigMap", &shop.record_name()), stored);
}
