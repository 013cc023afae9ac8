//! Whose a CRD is, and kinds that come and go while the host runs.

use windlass_e2e::stage::*;

const CRD: &str = "CustomResourceDefinition";

/// A Plugin spec with one controller of `Gadget` in this group.
fn gadgets(group: &str, controller: Value) -> Value {
    let parent = json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget"});
    let controller = merged(json!({"name": "main", "parent": parent, "children": [kind("ConfigMap")]}), controller);
    let script = json!({"children": [config_map("${/parent/metadata/name}", "1")]});
    json!({"config": {"manifest": {"controllers": [controller]}, "script": script}})
}

fn defining_gadgets(group: &str) -> Value {
    merged(
        gadgets(group, json!({})),
        json!({"config": {"kinds": [{"apiVersion": format!("{group}/v1"), "kind": "Gadget"}]}}),
    )
}

fn gadget(group: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": name}, "spec": {}})
}

fn foreign_parent_grant(group: &str) -> Value {
    json!({"rules": [rule(group, "gadgets", &["get", "list"]), rule(group, "gadgets/status", &["patch"])]})
}

#[track_caller]
fn refusal(host: &Host, plugin: &str) -> String {
    host.wait_for_plugin(plugin, |plugin| plugin["state"] == "failed")["error"].as_str().unwrap().to_owned()
}

#[test]
fn someone_elses_crd_is_never_overwritten_and_needs_a_grant() {
    let (group, ns) = ("theirs.example.com", cluster().namespace("their-crd"));
    ns.apply(&foreign_crd(group, "Gadget", json!({"precious": {"type": "string"}})));
    ns.apply(&gadget(group, "g"));
    let before = ns.get(CRD, &format!("gadgets.{group}"))["spec"].take();

    let mut spec = defining_gadgets(group);
    spec["config"]["manifest"]["controllers"][0]["status"] = "none".into();
    let host = ns.host().plugin("puppet").document("puppet", &spec).spawn();
    let error = refusal(&host, "puppet");
    assert!(error.contains("gadgets") && error.contains("grants"), "{error}");

    host.put_document("puppet", &granted(spec, foreign_parent_grant(group)));
    ns.wait_for("ConfigMap", "g", |_| true);
    assert_eq!(ns.get(CRD, &format!("gadgets.{group}"))["spec"], before);
    assert!(host.take_writes().iter().all(|write| write.resource != "customresourcedefinitions"));
}

#[test]
fn one_plugins_crd_is_not_anothers() {
    let ns = cluster().namespace("rival-crd");
    let host = ns.host().plugin_file("impostor", &guest("puppet")).document("impostor", &puppet(json!({}))).spawn();
    assert!(refusal(&host, "impostor").contains("shows"));
    assert_eq!(host.take_writes().len(), 0);
}

#[test]
fn reserved_groups_and_crds_as_children_are_refused_whatever_the_grant() {
    let everything = json!({"rules": [rule("*", "*", &["*"])], "namespaces": ["*"]});
    let cases = [
        ("k8s", defining_gadgets("evil.k8s.io"), "reserved"),
        ("kubernetes", defining_gadgets("evil.kubernetes.io"), "reserved"),
        ("own", defining_gadgets("windlass.dev"), "reserved"),
        ("child", gadgets("none.example.com", json!({"children": [kind(CRD)]})), CRD),
        ("write", gadgets("none.example.com", json!({"writes": [kind_with(CRD, json!({"verbs": ["merge"]}))]})), CRD),
    ];
    let mut host = cluster().namespace("reserved").host();
    for (name, spec, _) in &cases {
        host = host.plugin_file(name, &guest("puppet")).document(name, &granted(spec.clone(), everything.clone()));
    }
    let host = host.spawn();
    for (name, _, why) in cases {
        let error = refusal(&host, name);
        assert!(error.contains(why), "{name}: {error}");
    }
    assert_eq!(host.take_writes().len(), 0);
}

#[test]
fn a_parent_crd_that_cannot_store_the_status_causes_a_message_and_no_loop() {
    let free_form = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let conditions = json!({"type": "object", "properties": {"conditions": {"type": "array", "items": free_form}}});
    for (group, subresources, status, advice) in [
        ("no-subresource.example.com", json!({}), free_form.clone(), "subresource"),
        ("no-generation.example.com", json!({"status": {}}), conditions, "observedGeneration"),
    ] {
        let mut crd = foreign_crd(group, "Gadget", json!({}));
        crd["spec"]["versions"][0]["subresources"] = subresources;
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = status;
        let ns = cluster().namespace("no-status");
        ns.apply(&crd);
        ns.apply(&gadget(group, "g"));
        let spec = granted(gadgets(group, json!({"status": "managed"})), foreign_parent_grant(group));
        let stage = Stage::custom(ns, &spec, |host| host);

        let event = stage.wait_for_event("g", "StatusNotStored");
        assert!(event["message"].as_str().unwrap().contains(advice), "{event}");
        stage.wait_for("ConfigMap", "g", |_| true);
        stage.host.wait_until_at_rest();
        let writes = stage.host.requests().iter().filter(|r| r.is_write() && r.resource == "gadgets").count();
        assert!(writes <= 2 && stage.host.passes() <= 4, "{writes} writes in {} passes", stage.host.passes());
        assert_eq!(stage.get(&format!("{group}/v1/Gadget"), "g")["metadata"]["generation"], 1);
    }
}

#[test]
fn a_child_kind_is_followed_as_it_appears_changes_and_vanishes() {
    let group = "late.example.com";
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget"});
    let stage = Stage::start("late-kind", &puppet(json!({"children": [kind("ConfigMap"), widget], "finalizer": true})));
    let wants = |spec| {
        let child = merged(widget.clone(), json!({"metadata": {"name": "w"}, "spec": spec}));
        json!({"children": [child, config_map("c", "1")]})
    };
    let others_work = |value: &str| {
        stage.show("other", json!({"children": [config_map("other", value)]}));
        stage.wait_for_reason("other", "Reconciled");
    };
    stage.show("a", wants(json!({"size": 1})));
    assert!(stage.wait_for_reason("a", "KindNotServed").contains("Widget"));
    others_work("absent");

    let size = json!({"size": {"type": "integer"}});
    stage.apply(&foreign_crd(group, "Widget", size.clone()));
    stage.wait_for_reason("a", "Reconciled");
    stage.delete("Widget", "w");
    stage.wait_for("Widget", "w", |_| true);

    stage.show("a", wants(json!({"size": 1, "colour": "red"})));
    stage.wait_for_reason("a", "ChildInvalid");
    stage.apply(&foreign_crd(group, "Widget", merged(size, json!({"colour": {"type": "string"}}))));
    stage.wait_for("Widget", "w", |widget| widget["spec"]["colour"] == "red");

    stage.delete(CRD, &format!("widgets.{group}"));
    stage.wait_for_reason("a", "KindNotServed");
    others_work("removed");
    stage.delete("Show", "a");
    stage.wait_until_gone("Show", "a");
    assert_eq!(stage.names("ConfigMap"), ["other"]);
}

#[test]
fn an_optional_kind_reads_as_empty_and_its_children_wait_for_it() {
    let group = "optional.example.com";
    let extra = json!({"apiVersion": format!("{group}/v1"), "kind": "Extra"});
    let declared = merged(extra.clone(), json!({"optional": true}));
    let stage = Stage::start("optional", &puppet(json!({"children": [declared], "reads": [declared]})));
    let child = merged(extra.clone(), json!({"metadata": {"name": "e"}}));
    let show =
        stage.settle("a", json!({"reads": {"all": extra}, "children": [child], "status": {"all": names_in("all")}}));
    assert!(has_condition(&show, "Ready", "True") && show["status"]["all"] == json!([]), "{show}");

    stage.apply(&foreign_crd(group, "Extra", json!({})));
    stage.wait_for_status("a", "all", json!(["e"]));
}

#[test]
fn a_parent_kind_is_picked_up_when_it_appears_and_when_it_returns() {
    let group = "late-parent.example.com";
    let spec = granted(gadgets(group, json!({})), foreign_parent_grant(group));
    let stage = Stage::start("late-parent", &spec);
    for name in ["first", "second"] {
        stage.apply(&foreign_crd(group, "Gadget", json!({})));
        eventually("the kind", || stage.try_apply("test", &gadget(group, name)));
        stage.wait_for("ConfigMap", name, |_| true);
        stage.delete(CRD, &format!("gadgets.{group}"));
        stage.wait_until_gone(CRD, &format!("gadgets.{group}"));
    }
}

#[test]
fn the_server_accepts_and_enforces_a_crd_from_the_rust_sdk() {
    // The SDK's own tests hold this file to what it generates.
    let crd = std::fs::read(repository().join("guest-sdk/rust/tests/box.crd.json")).unwrap();
    cluster().apply(&serde_json::from_slice(&crd).unwrap());
    let make = |rest| {
        let identity = json!({"apiVersion": "example.com/v1", "kind": "Box", "metadata": {"name": "b"}});
        cluster().try_apply("test", &merged(identity, rest))
    };
    assert_eq!(make(json!({})).unwrap()["spec"]["size"], 0);
    let spec = json!({
        "size": 3, "wood": "Oak", "lid": {"Nailed": {"nails": 4}}, "port": "http",
        "anything": [1, {"a": "b"}], "map": {"c": {"d": 2}},
    });
    assert_eq!(make(json!({"spec": spec})).unwrap()["spec"], spec);
    assert_eq!(cluster().get("Box", "b/scale")["spec"]["replicas"], 3);
    let both_lids = json!({"lid": {"Nailed": {"nails": 4}, "Hinged": {"side": "left"}}});
    for wrong in [json!({"size": 300}), json!({"wood": "Elm"}), both_lids] {
        assert_eq!(make(json!({"spec": wrong})).unwrap_err().code, 422, "{wrong}");
    }
}
