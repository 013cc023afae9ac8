//! The cluster as an earlier release left it, from `tests/compat`.

use std::fs;
use windlass_core::k8s::json::short_hash;
use windlass_e2e::stage::*;

const PLUGIN: &str = "legacy";

fn locate(object: &Value) -> (Api, String, &str) {
    let api = cluster().in_namespace(object["metadata"]["namespace"].as_str().unwrap_or("default"));
    (api, format!("{}/{}", object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap()), name_of(object))
}

fn live(object: &Value) -> Value {
    let (api, kind, name) = locate(object);
    api.get(&kind, name)
}

/// Creates the objects with their statuses and field managers. The server chooses UIDs, so whatever was made from
/// a parent's is made again from its new one.
fn restore(mut text: String) -> Vec<Value> {
    let parse = |text: &str| serde_json::from_str::<Vec<Value>>(text).unwrap();
    let anchor = |uid: &str| short_hash(format!("windlass.dev/{PLUGIN}.main/{uid}"));
    let mut restored = vec![];
    for index in 0..parse(&text).len() {
        let stored = parse(&text).swap_remove(index);
        let (api, kind, name) = locate(&stored);
        let created = api.create(&stored);
        if stored["kind"] == "CustomResourceDefinition" {
            api.wait_for(&kind, name, |crd| has_condition(crd, "Established", "True"));
        } else if stored["kind"] == "Relic" {
            api.patch(&kind, &format!("{name}/status"), &json!({"status": stored["status"]}));
            let (old, new) = (uid_of(&stored), uid_of(&created));
            text = text.replace(old, new).replace(&anchor(old), &anchor(new));
        }
        restored.push(api.patch(
            &kind,
            name,
            &json!({"metadata": {"managedFields": stored["metadata"]["managedFields"]}}),
        ));
    }
    restored
}

/// All but the marks, which a later host may add to, and so the generation, which they raise on a Deployment.
fn substance(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let kept = ["uid", "finalizers", "ownerReferences"].map(|field| &metadata[field]);
    json!([kept, object["spec"], object["data"], metadata["annotations"]["windlass.dev/hash"]])
}

#[test]
fn the_state_that_the_first_release_left_is_taken_over_with_no_child_replaced() {
    let folder = repository().join("tests/compat/0.1.0-cluster");
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    for name in ["legacy-state", "legacy-home", "legacy-away"] {
        cluster().create(&object("Namespace", name, json!({})));
    }
    let before = restore(read("objects.json"));
    let host = cluster().host().state_namespace("legacy-state").namespace("legacy-home").namespace("legacy-away");
    let host = host.plugin_file(PLUGIN, &folder.join("legacy.wasm")).file("legacy.yaml", read("legacy.yaml"));

    let mut host = host.start();

    let plugin = host.plugin(PLUGIN);
    let shown = json!([plugin["state"], plugin["version"], plugin["hold"]["version"], plugin["hold"]["reason"]]);
    assert_eq!(shown, json!(["running", "1.0.0", "2.0.0", "TooManyDeletes"]));
    eventually("a pass over each parent", || host.passes() >= 2);
    host.wait_until_at_rest();
    let writes = host.take_writes();
    assert!(writes.iter().all(|write| write.verb == "patch" && write.code == 200), "{writes:#?}");
    for object in &before {
        assert_eq!(substance(&live(object)), substance(object), "{}", name_of(object));
    }

    host.restart();
    eventually("a pass over each parent", || host.passes() >= 2);
    host.wait_until_at_rest();
    assert_eq!(host.take_writes().iter().map(AuditedRequest::summary).collect::<Vec<_>>(), NOTHING);

    // The children are its own, and not merely left alone.
    let (home, away) = (cluster().in_namespace("legacy-home"), cluster().in_namespace("legacy-away"));
    home.patch("legacy.example.com/v1/Relic", "a", &json!({"spec": {"text": "edited"}}));
    away.wait_for("ConfigMap", "a-copy", |copy| copy["data"]["key"] == "edited");
    home.delete("legacy.example.com/v1/Relic", "b");
    home.wait_until_gone("legacy.example.com/v1/Relic", "b");
    assert!(away.find("ConfigMap", "b-copy").is_none());
}
