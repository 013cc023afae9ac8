//! Controllers of kinds that the plugin does not own, and writes to things that are not children.

use windlass_e2e::stage::*;

/// Two controllers of Services, `by-label` and `by-annotation`. Each adds an annotation and a ConfigMap.
pub fn decorators(finalizer: bool) -> Value {
    let controller = |name: &str, selector: &str| {
        json!({
            "name": name,
            "parent": kind_with("Service", json!({selector: {"matchLabels": {"decorate": "yes"}}})),
            "children": [kind("ConfigMap")],
            "writes": [kind_with("Service", json!({"verbs": ["apply"]}))],
            "finalizer": finalizer,
        })
    };
    let script = json!({
        "children": [config_map("${/parent/metadata/name}-${/controller}", "${/parent/spec/ports/0/port}")],
        "writes": [{"verb": "apply", "body": {"metadata": {"annotations": {"${/controller}": "seen"}}}}],
    });
    let spec = puppets(&[controller("by-label", "labelSelector"), controller("by-annotation", "annotationSelector")]);
    let spec = merged(spec, json!({"config": {"script": script}}));
    granted(spec, json!({"rules": [rule("", "services", &["get", "list", "patch"])]}))
}

/// A Service `s` that both decorators have been at.
pub fn decorated(stage: &Stage) -> Value {
    let chosen = json!({"labels": {"decorate": "yes"}, "annotations": {"decorate": "yes"}});
    stage.apply(&merged(service("s", 80), json!({"metadata": chosen})));
    let annotations = json!({"decorate": "yes", "by-label": "seen", "by-annotation": "seen"});
    stage.wait_for("Service", "s", |service| service["metadata"]["annotations"] == annotations);
    stage.host.wait_until_at_rest();
    assert_eq!(stage.names("ConfigMap"), ["s-by-annotation", "s-by-label"]);
    stage.get("Service", "s")
}

#[test]
fn two_decorators_share_an_object_and_each_cleans_up_on_opt_out() {
    for finalizer in [false, true] {
        let mut stage = Stage::start("decorate", &decorators(finalizer));
        let plain = stage.apply(&service("plain", 80));
        let finalizers = |service: &Value| service["metadata"]["finalizers"].as_array().map_or(0, Vec::len);
        assert_eq!(finalizers(&decorated(&stage)), if finalizer { 2 } else { 0 });
        stage.assert_no_writes_after_restart();

        stage.patch("Service", "s", &json!({"metadata": {"annotations": {"decorate": null}}}));
        stage.wait_for("Service", "s", |service| {
            service["metadata"]["annotations"] == json!({"by-label": "seen"})
                && finalizers(service) == usize::from(finalizer)
        });
        eventually("one child to go", || stage.names("ConfigMap") == ["s-by-label"]);

        // No watch reports this opt-out.
        stage.host.kill();
        stage.patch("Service", "s", &json!({"metadata": {"labels": {"decorate": null}}}));
        stage.host.restart();
        stage.wait_for("Service", "s", |service| service["metadata"]["annotations"].is_null() && !is_marked(service));
        eventually("the other child to go", || stage.names("ConfigMap").is_empty());
        assert_eq!(stage.get("Service", "plain"), plain);
    }
}

#[test]
fn a_decorator_with_no_children_takes_its_fields_back_on_opt_out() {
    let mut spec = decorators(false);
    spec["config"]["script"]["children"] = json!([]);
    spec["config"]["manifest"]["controllers"][0]["children"] = json!([]);
    let stage = Stage::start("fields-only", &spec);
    stage.apply(&labelled(json!({"decorate": "yes"}), service("s", 80)));
    stage.wait_for("Service", "s", |service| service["metadata"]["annotations"]["by-label"] == "seen");
    stage.apply(&service("s", 80));
    stage.wait_for("Service", "s", |service| service["metadata"]["annotations"].is_null());
}

#[test]
fn fields_applied_to_another_object_of_the_parents_kind_are_not_taken_back() {
    let mut stage = Stage::start("neighbour", &decorators(false));
    let neighbour = target(&stage.apply(&service("neighbour", 80)));
    let body = json!({"metadata": {"annotations": {"from": "s"}}});
    let script = json!({"writes": [{"target": neighbour, "verb": "apply", "body": body}]});
    let metadata =
        json!({"labels": {"decorate": "yes"}, "annotations": {"puppet.example.com/script": script.to_string()}});
    stage.apply(&merged(service("s", 80), json!({"metadata": metadata})));
    stage.wait_for("Service", "neighbour", |service| service["metadata"]["annotations"]["from"] == "s");
    stage.assert_no_writes_after_restart();
}

#[test]
fn subresources_are_written_once() {
    let writes = [
        kind_with("Deployment", json!({"subresource": "scale", "verbs": ["merge"]})),
        kind_with("Pod", json!({"subresource": "status", "verbs": ["apply"]})),
        kind_with("Pod", json!({"subresource": "binding", "verbs": ["create"]})),
    ];
    let rules = [
        rule("apps", "deployments/scale", &["patch"]),
        rule("", "pods/status", &["patch"]),
        rule("", "pods/binding", &["create"]),
    ];
    let spec = granted(puppet(json!({"reads": [kind("Pod")], "writes": writes})), json!({"rules": rules}));
    let (mut stage, proxy) = Stage::proxied("subresources", &spec);
    let deployment = target(&stage.apply(&workload("Deployment", "d", "a", 1)));
    let pod = target(&stage.apply(&pod("p", "a")));
    let gate = json!({"status": {"conditions": [{"type": "example.com/gate", "status": "True"}]}});
    let binding = kind_with("Binding", json!({"target": kind_with("Node", json!({"name": "n1"}))}));
    let bind = json!({"target": pod, "verb": "create", "subresource": "binding", "body": binding});
    let script = json!({
        "reads": {"unbound": kind_with("Pod", json!({"fieldSelector": "spec.nodeName="}))},
        "status": {"unbound": names_in("unbound")},
        "writes": [
            {"target": deployment, "verb": "merge", "subresource": "scale", "body": {"spec": {"replicas": 4}}},
            {"target": pod, "verb": "apply", "subresource": "status", "body": gate},
            {"$if": "/reads/unbound", "then": bind},
        ],
    });
    stage.settle("warm", json!({"reads": script["reads"]}));

    // The guest must see its own writes without the watches' help.
    let lags = ["pods", "deployments"].map(|resource| proxy.hold_events(resource));
    stage.settle("a", script);
    stage.poke("Show", "a");
    drop(lags);
    let mut writes = stage.take_writes();
    writes.sort();
    assert_eq!(writes, ["create pods/binding p", "patch deployments/scale d", "patch pods/status p"]);
    assert_eq!(stage.get("Deployment", "d")["spec"]["replicas"], 4);
    let pod = stage.get("Pod", "p");
    assert!(pod["spec"]["nodeName"] == "n1" && condition(&pod, "example.com/gate")["status"] == "True", "{pod}");
    stage.assert_no_writes_after_restart();
}

#[test]
fn other_writes_create_merge_and_delete_but_never_reach_a_namesake() {
    let writes = [kind_with("ConfigMap", json!({"verbs": ["create", "merge", "delete", "apply"]}))];
    let rules = [rule("", "configmaps", &["create", "patch", "delete"])];
    let stage = Stage::start("other-writes", &granted(puppet(json!({"writes": writes})), json!({"rules": rules})));
    let [merged_into, doomed, replaced, gone] =
        ["merged", "doomed", "replaced", "gone"].map(|name| target(&stage.apply(&config_map(name, "1"))));
    stage.delete("ConfigMap", "gone");
    stage.delete("ConfigMap", "replaced");
    let namesake = stage.apply(&config_map("replaced", "1"));
    let made = kind_with("ConfigMap", json!({"name": "made"}));
    let change = json!({"data": {"more": "2"}});
    stage.show(
        "a",
        json!({"writes": [
            {"target": made, "verb": "create", "body": config_map("made", "1")},
            {"target": merged_into, "verb": "merge", "body": change},
            {"target": doomed, "verb": "delete"},
            {"target": replaced, "verb": "merge", "body": change},
            {"target": replaced, "verb": "delete"},
            {"target": gone, "verb": "apply", "body": change},
        ]}),
    );
    stage.wait_for_reason("a", "Reconciled");
    assert_eq!(stage.names("ConfigMap"), ["made", "merged", "replaced"]);
    assert!(!is_marked(&stage.get("ConfigMap", "made")));
    assert_eq!(stage.get("ConfigMap", "merged")["data"], json!({"key": "1", "more": "2"}));
    assert_eq!(stage.get("ConfigMap", "replaced"), namesake);

    stage.take_writes();
    stage.poke("Show", "a");
    assert_eq!(stage.take_writes(), NOTHING);
}

#[test]
fn one_controllers_child_is_anothers_parent() {
    let outer = json!({"name": "outer", "children": [kind("Service")]});
    let inner = json!({"name": "inner", "parent": kind("Service"), "children": [kind("ConfigMap")]});
    let scripts = json!({"inner": {"children": [config_map("port", "${/parent/spec/ports/0/port}")]}});
    let spec = merged(puppets(&[outer, inner]), json!({"config": {"scripts": scripts}}));
    let stage = Stage::start("nested", &granted(spec, json!({"rules": [rule("", "services", &["get", "list"])]})));
    for (port, text) in [(80, "80"), (81, "81")] {
        stage.show("a", json!({"children": [service("s", port)]}));
        stage.wait_for("ConfigMap", "port", |child| child["data"]["key"] == text);
    }
    assert_eq!(owner_of(&stage.get("ConfigMap", "port")), uid_of(&stage.get("Service", "s")));
}

pub fn target(object: &Value) -> Value {
    let namespace = &object["metadata"]["namespace"];
    let address = json!({"namespace": namespace, "name": name_of(object), "uid": uid_of(object)});
    kind_with(object["kind"].as_str().unwrap(), address)
}
