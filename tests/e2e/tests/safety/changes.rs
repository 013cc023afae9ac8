//! A child that its plugin changes ends as a new one would be, or Ready says that it cannot.

use crate::fixtures::*;
use windlass_e2e::stage::*;

/// Changes each child from the first object to the second, in place. Returns what the server then holds.
#[track_caller]
fn change<const N: usize>(stage: &mut Stage, changes: [(Value, Value); N]) -> [Value; N] {
    let live =
        |stage: &Stage| changes.each_ref().map(|(child, _)| stage.get(child["kind"].as_str().unwrap(), name_of(child)));
    converge(stage, changes.iter().map(|(before, _)| before.clone()).collect());
    let before = live(stage);
    converge(stage, changes.iter().map(|(_, after)| after.clone()).collect());
    stage.assert_no_writes_after_restart();
    before.iter().for_each(|child| assert_same_object(stage, child));
    live(stage)
}

#[test]
fn a_defaulted_strategy_gives_way_to_the_one_that_the_plugin_names() {
    let mut stage = Stage::start("defaulted", &managing(&["Deployment", "StatefulSet"]));
    let naming = |kind, spec| (workload(kind, "w", "a", 1), with_spec(workload(kind, "w", "a", 1), spec));
    let [deployment, stateful] = change(
        &mut stage,
        [
            naming("Deployment", json!({"strategy": {"type": "Recreate"}})),
            naming("StatefulSet", json!({"updateStrategy": {"type": "OnDelete"}})),
        ],
    );
    assert_eq!(deployment["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_eq!(stateful["spec"]["updateStrategy"], json!({"type": "OnDelete"}));
}

#[test]
fn what_the_server_allocated_to_a_service_goes_with_its_type() {
    let mut stage = Stage::start("retyped", &managing(&["Service"]));
    let balanced = with_spec(service("hidden", 80), json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"}));
    let alias = with_spec(service("alias", 80), json!({"type": "ExternalName", "externalName": "example.com"}));
    let [hidden, alias] = change(&mut stage, [(balanced, service("hidden", 80)), (service("alias", 80), alias)]);
    assert_eq!((&hidden["spec"]["type"], &hidden["spec"]["ports"][0]["nodePort"]), (&json!("ClusterIP"), &Value::Null));
    assert_eq!((&alias["spec"]["type"], &alias["spec"]["clusterIP"]), (&json!("ExternalName"), &Value::Null));
}

#[test]
fn a_service_account_that_is_no_longer_named_leaves_the_template_under_both_its_names() {
    let cron_job = json!({"apiVersion": "batch/v1", "kind": "CronJob"});
    let spec = puppet(json!({"children": [kind("ServiceAccount"), kind("Deployment"), cron_job]}));
    let rules = [rule("", "serviceaccounts", &["create", "patch", "delete"])];
    let mut stage = Stage::start("account", &granted(spec, json!({"rules": rules})));
    let children = |account: Option<&str>| {
        let naming = |field: &str| account.map_or(json!({}), |name| json!({"template": {"spec": {field: name}}}));
        let template = json!({"spec": merged(job("j", "a")["spec"].take(), naming("serviceAccountName"))});
        let nightly = json!({"metadata": {"name": "w"}, "spec": {"schedule": "@daily", "jobTemplate": template}});
        let workloads = [
            with_spec(workload("Deployment", "w", "a", 1), naming("serviceAccountName")),
            with_spec(workload("Deployment", "deprecated", "a", 1), naming("serviceAccount")),
            merged(cron_job.clone(), nightly),
        ];
        workloads.into_iter().chain(account.map(|name| object("ServiceAccount", name, json!({})))).collect()
    };

    for account in [Some("first"), Some("second"), None] {
        converge(&stage, children(account));
        for (kind, name, pointer) in [
            ("Deployment", "w", "/spec/template/spec"),
            ("Deployment", "deprecated", "/spec/template/spec"),
            ("CronJob", "w", "/spec/jobTemplate/spec/template/spec"),
        ] {
            let pod = stage.get(kind, name).pointer_mut(pointer).unwrap().take();
            assert_eq!(
                [pod["serviceAccountName"].as_str(), pod["serviceAccount"].as_str()],
                [account; 2],
                "{kind} {name}"
            );
        }
    }
    assert_eq!(stage.names("ServiceAccount"), ["default"]);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_custom_resources_emptied_maps_and_lists_are_stored_empty() {
    let group = "emptied.example.com";
    let text = json!({"type": "string"});
    let fields = json!({
        "map": {"type": "object", "additionalProperties": text},
        "struct": {"type": "object", "properties": {"key": text}},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "set": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
        "keyed": {
            "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["key"],
            "items": {"type": "object", "required": ["key"], "properties": {"key": text}},
        },
    });
    cluster().apply(&foreign_crd(group, "Crate", fields));
    cluster().list(&format!("{group}/v1/Crate"));
    let kind = json!({"apiVersion": format!("{group}/v1"), "kind": "Crate"});
    let mut stage = Stage::start("emptied", &puppet(json!({"children": [kind]})));

    let full = json!({"key": "value"});
    let specs = [
        ("map", json!({"map": full}), json!({"map": {}})),
        ("struct", json!({"struct": full}), json!({"struct": {}})),
        ("free", json!({"free": {"inner": full}}), json!({"free": {"inner": {}}})),
        ("set", json!({"set": ["value"]}), json!({"set": []})),
        ("keyed", json!({"keyed": [full]}), json!({"keyed": []})),
        ("whole", json!({"map": full}), json!({})),
    ];
    let child = |name, spec: &Value| merged(kind.clone(), json!({"metadata": {"name": name}, "spec": spec}));
    let stored =
        change(&mut stage, specs.each_ref().map(|(name, full, empty)| (child(name, full), child(name, empty))));
    assert_eq!(stored.map(|mut child| child["spec"].take()), specs.map(|(_, _, empty)| empty));
}

#[test]
fn a_field_goes_from_a_child_that_was_made_create_only_and_is_now_applied() {
    let mut stage = Stage::start("posted", &managing(&["ConfigMap"]));
    let child = |name, data: &Value| object("ConfigMap", name, json!({"data": data}));
    let (both, one) = (json!({"kept": "1", "dropped": "1"}), json!({"kept": "1"}));
    let names = ["at-once", "later"];
    converge(&stage, json!(names.map(|name| with_mode("create-only", child(name, &both)))));
    for name in names {
        stage.patch("ConfigMap", name, &json!({"data": {"theirs": "1"}}));
    }

    converge(&stage, json!([child("at-once", &one), child("later", &both)]));
    converge(&stage, json!(names.map(|name| child(name, &one))));
    for name in names {
        assert_eq!(stage.get("ConfigMap", name)["data"], json!({"kept": "1", "theirs": "1"}), "{name}");
    }
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_service_that_cannot_stop_being_headless_is_not_called_ready() {
    let mut stage = Stage::start("headless", &managing(&["Service"]));
    let headless = json!([with_spec(service("s", 80), json!({"clusterIP": "None"}))]);
    converge(&stage, headless.clone());
    let before = stage.get("Service", "s");

    let show = stage.settle("a", json!({"children": [service("s", 80)]}));
    assert_eq!(condition(&show, "Ready")["reason"], "ChildInvalid", "{}", show["status"]);
    assert_reported(&stage, "ChildInvalid", &["Service s", "clusterIP"]);
    stage.host.restart();
    stage.poke("Show", "a");
    assert_eq!(condition(&stage.get("Show", "a"), "Ready")["reason"], "ChildInvalid");

    converge(&stage, headless);
    assert_same_object(&stage, &before);
}
