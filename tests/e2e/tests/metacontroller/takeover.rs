//! Taking over objects as Metacontroller leaves them.

use crate::fixtures::{Hook, Zoo};
use windlass_e2e::{stage::merged, *};

const LAST_APPLIED: &str = "metacontroller.k8s.io/last-applied-configuration";
const DECORATED_BY: &str = "metacontroller.k8s.io/decorator-controller";
const FINALIZER: &str = "metacontroller.io/compositecontroller-flock";

fn made_for(zoo: &Zoo, parent: &Value, kind: &str, name: &str, fields: Value) -> Value {
    let child = merged(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}), fields);
    let owner = json!({
        "apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": name_of(parent), "uid": uid_of(parent),
        "controller": true,
    });
    let metadata = json!({"ownerReferences": [owner], "annotations": {LAST_APPLIED: child.to_string()}});
    let path = format!("{}?fieldManager=metacontroller", zoo.ns.path(kind));
    zoo.ns.request("POST", &path, Some(("application/json", &merged(child, json!({"metadata": metadata}))))).unwrap()
}

#[test]
fn nothing_is_made_again_and_nobody_elses_object_is_touched() {
    let zoo = Zoo::new(Hook::Python);
    let ns = &zoo.ns;
    let member = |parent: &Value, kind, name, fields| {
        let labels = json!({"metadata": {"labels": {"controller-uid": uid_of(parent)}}});
        made_for(&zoo, parent, kind, name, merged(fields, labels))
    };
    let flock = zoo.flock(json!({"name": "a", "finalizers": [FINALIZER, "backups.test/hold"]}), 1);
    let bird = json!({"name": "bird", "image": "old", "resources": {"requests": {"cpu": "0.5"}}});
    let template = zoo.template("t", &["metacontroller.io/decoratorcontroller-tag"]);
    let attachment = |name, by| {
        made_for(&zoo, &template, "ConfigMap", name, json!({"metadata": {"annotations": {DECORATED_BY: by}}}))
    };
    let children = [
        member(&flock, "ConfigMap", "a", json!({"data": {"text": "one", "food": "", "zoo": "city", "dropped": "x"}})),
        member(&flock, "Secret", "a", json!({"stringData": {"text": "one"}})),
        member(&flock, "ServiceAccount", "a", json!({"imagePullSecrets": [{"name": "older"}]})),
        member(&flock, "Pod", "a-0", json!({"spec": {"containers": [bird]}})),
        attachment("t-tag", "tag"),
    ];
    let unselected = zoo.flock(json!({"name": "b", "labels": {"elsewhere": "yes"}}), 0);
    let bystanders = [
        attachment("t-other", "other"),
        made_for(&zoo, &flock, "ConfigMap", "a-other", json!({})),
        member(&unselected, "ConfigMap", "b", json!({})),
    ];

    let host = zoo.start();
    ns.wait_for("Flock", "a", |flock| has_condition(flock, "Updated", "True"));
    let map = ns.wait_for("ConfigMap", "a", |map| map["metadata"]["annotations"][LAST_APPLIED].is_null());
    host.wait_until_at_rest();
    assert_eq!(map["data"], json!({"text": "one", "food": "", "zoo": "city"}));
    assert_eq!(ns.get("Flock", "a")["metadata"]["finalizers"], json!(["backups.test/hold", "windlass.dev/zoo.flock"]));
    assert_eq!(ns.get("PodTemplate", "t")["metadata"]["finalizers"], json!(["windlass.dev/zoo.tag-podtemplates"]));
    for child in &children {
        let now = ns.get(child["kind"].as_str().unwrap(), name_of(child));
        assert!(uid_of(&now) == uid_of(child) && stage::is_marked(&now), "{now}");
    }
    assert!(host.take_writes().iter().all(|write| write.verb != "delete"));

    ns.patch("Flock", "a", &json!({"spec": {"image": "new"}}));
    eventually("the Pod to follow", || zoo.images() == json!(["new"]));
    ns.patch("PodTemplate", "t", &json!({"metadata": {"annotations": {"tag": null}}}));
    ns.wait_until_gone("ConfigMap", "t-tag");
    host.wait_until_at_rest();
    for bystander in &bystanders {
        assert_eq!(ns.get("ConfigMap", name_of(bystander)), *bystander);
    }
}

#[test]
fn a_deletion_that_metacontroller_began_is_finalized() {
    let zoo = Zoo::new(Hook::JavaScript);
    let flock = zoo.flock(json!({"name": "a", "finalizers": [FINALIZER]}), 0);
    made_for(
        &zoo,
        &flock,
        "ConfigMap",
        "farewell",
        json!({"metadata": {"labels": {"controller-uid": uid_of(&flock)}}}),
    );
    zoo.ns.delete("Flock", "a");
    let host = zoo.start();
    host.wait_until_at_rest();
    assert_eq!(zoo.ns.get("Flock", "a")["metadata"]["finalizers"], json!([FINALIZER]));
    zoo.ns.patch("ConfigMap", "farewell", &json!({"data": {"said": "yes"}}));
    zoo.ns.wait_until_gone("Flock", "a");
}
