use super::{
    admission::{self, Operation, Write},
    configuration::{self, Address, Endpoint},
    *,
};
use crate::{
    access::controller::PluginAccess,
    k8s::kind::{Kind, KindName},
    spec::{
        call::Cluster,
        contract::{Answer, Ask, Problem},
        manifest::Manifest,
        webhooks::Export,
    },
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;

struct Guest<F>(F, Mutex<Vec<Value>>);

impl<F: Fn(&Value) -> Result<Value, Problem> + Send + Sync> Exports for Guest<F> {
    fn call(&self, _: Export, request: Value, _: Option<Arc<dyn Cluster>>) -> BoxFuture<'_, Result<String, Problem>> {
        let answer = self.0(&request).map(|answer| answer.to_string());
        self.1.lock().push(request);
        std::future::ready(answer).boxed()
    }
}

fn guest<F: Fn(&Value) -> Result<Value, Problem>>(answer: F) -> Guest<F> {
    Guest(answer, Mutex::default())
}

struct Nothing;

impl Cluster for Nothing {
    fn ask<'a>(&'a self, _: &'a Ask) -> BoxFuture<'a, Answer> {
        std::future::ready(Ok(vec![])).boxed()
    }
}

fn kind(version: &str) -> KindName {
    KindName::new(&format!("a.io/{version}"), "Box")
}

fn parse(webhooks: Value, conversions: Value) -> anyhow::Result<Manifest> {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let versions = ["v1", "v2", "v3"].map(|name| json!({"name": name, "storage": name == "v1", "schema": schema}));
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "boxes.a.io"},
        "spec": {"group": "a.io", "names": {"kind": "Box", "plural": "boxes"}, "versions": versions},
    });
    let manifest = json!({
        "name": "a", "version": "1", "crds": [crd], "controllers": [], "webhooks": webhooks, "conversions": conversions,
    });
    Manifest::parse(&manifest.to_string())
}

fn manifest() -> Manifest {
    let webhooks = json!([
        {"apiVersion": "a.io/v2", "kind": "Box", "validate": true, "onDelete": true},
        {"apiVersion": "v1", "kind": "Pod", "validate": true},
    ]);
    parse(webhooks, json!([kind("v2")])).unwrap()
}

fn write(operation: Operation, object: Value, old_object: Value) -> Write {
    Write { kind: kind("v2"), operation, object, old_object, user: Value::Null, dry_run: false }
}

#[test]
fn a_manifest_that_could_lock_the_host_out_or_makes_no_sense_is_refused() {
    let hook = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "validate": true});
    for (webhooks, conversions, words) in [
        (json!([hook("coordination.k8s.io/v1", "Lease")]), json!([]), "no plugin may"),
        (json!([hook("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")]), json!([]), "no plugin may"),
        (json!([hook("windlass.dev/v1alpha1", "Plugin")]), json!([]), "no plugin may"),
        (json!([hook("*", "*")]), json!([]), "not an apiVersion"),
        (json!([hook("a.io/v9", "Box")]), json!([]), "no such version"),
        (json!([hook("v1", "Pod"), hook("v1", "Pod")]), json!([]), "two webhooks"),
        (json!([kind("v1")]), json!([]), "neither"),
        (json!([]), json!([kind("v9")]), "is no version"),
        (json!([]), json!([kind("v1"), kind("v2")]), "two hubs"),
        (json!([]), json!([]), "0 controllers"),
    ] {
        let error = format!("{:#}", parse(webhooks, conversions).unwrap_err());
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_rule_that_the_stored_object_breaks_blocks_only_a_change_of_its_content() {
    let guest = guest(|request| {
        let object = &request["object"];
        let rules = [
            ("spec.size", object["spec"]["size"].as_i64() > Some(9)),
            ("metadata.labels", object["metadata"]["labels"]["bad"].is_string()),
            ("", request["operation"] == "DELETE" && object["spec"]["keep"] == true),
        ];
        let broken = rules.iter().filter(|(_, is_broken)| *is_broken);
        Ok(json!({"errors": broken.map(|(field, _)| json!({"field": field, "message": "no"})).collect::<Value>()}))
    });
    let (manifest, size) =
        (manifest(), |size: i64, metadata: Value| json!({"metadata": metadata, "spec": {"size": size}}));
    let (held, going) = (json!({"deletionTimestamp": "t", "finalizers": ["f"]}), json!({"deletionTimestamp": "t"}));
    let (big, kept) = (size(10, json!({})), json!({"spec": {"size": 10, "keep": true}}));
    for (operation, object, old, refusal) in [
        (Operation::Create, big.clone(), Value::Null, Some("spec.size: no")),
        (Operation::Update, size(11, json!({})), big.clone(), Some("spec.size: no")),
        (Operation::Update, size(10, json!({"labels": {"a": "b"}})), big.clone(), None),
        (Operation::Update, size(10, json!({"labels": {"bad": ""}})), big.clone(), Some("metadata.labels: no")),
        (Operation::Update, size(11, going.clone()), size(10, held.clone()), None),
        (Operation::Update, size(11, going), size(1, held), Some("spec.size: no")),
        (Operation::Delete, big.clone(), big, None),
        (Operation::Delete, kept.clone(), kept, Some("no")),
    ] {
        let (hooks, write) = (Hooks { manifest: &manifest, exports: &guest }, write(operation, object, old));
        let found = hooks.validate(&write, Arc::new(Nothing)).now_or_never().unwrap().unwrap();
        assert_eq!(found.refusal().as_deref(), refusal, "{}", write.object);
    }
}

#[test]
fn a_guest_that_cannot_read_the_stored_object_does_not_keep_it() {
    let (guest, manifest) = (guest(|_| Err(Problem::new("InvalidObject", "unreadable"))), manifest());
    let validate = |operation| {
        let write = write(operation, json!({"spec": 1}), json!({"spec": 1}));
        Hooks { manifest: &manifest, exports: &guest }.validate(&write, Arc::new(Nothing)).now_or_never().unwrap()
    };
    assert!(validate(Operation::Delete).unwrap().warnings[0].contains("unreadable"));
    validate(Operation::Create).unwrap_err();
}

#[test]
fn defaults_keep_what_the_guests_types_lack_and_add_no_zero_values() {
    let written = json!({
        "apiVersion": "a.io/v2", "kind": "Box", "metadata": {"name": "a", "managedFields": [1], "finalizers": ["f"]},
        "spec": {"extra": 1, "gone": 1, "unseen": {"extra": 3}, "ports": [{"name": "a", "extra": 1}], "rules": [{"extra": 2}]},
    });
    let unchanged = json!({
        "metadata": {"name": "a"}, "status": {},
        "spec": {"zero": 0, "gone": 1, "mode": null, "deep": {"a": ""}, "ports": [{"name": "a", "port": 0}], "rules": [{}]},
    });
    let object = json!({
        "kind": "Other", "metadata": {"name": "b", "labels": {"l": "1"}}, "status": {"x": 1},
        "spec": {
            "zero": 0, "mode": "fast", "deep": {"a": "", "b": 1}, "rules": [{"allow": true}], "unseen": {"new": 1},
            "ports": [{"name": "first", "port": null}, {"name": "a", "port": 80}],
        },
    });
    let (guest, manifest) = (guest(|_| Ok(json!({"object": object, "unchanged": unchanged}))), manifest());
    let (hooks, write) =
        (Hooks { manifest: &manifest, exports: &guest }, write(Operation::Create, written, Value::Null));
    let defaulted = hooks.complete(&write, Arc::new(Nothing)).now_or_never().unwrap().unwrap();
    let expected = json!({
        "apiVersion": "a.io/v2", "kind": "Box",
        "metadata": {"name": "a", "managedFields": [1], "finalizers": ["f"], "labels": {"l": "1"}},
        "spec": {
            "extra": 1, "mode": "fast", "deep": {"b": 1}, "rules": [{"extra": 2, "allow": true}],
            "unseen": {"extra": 3, "new": 1},
            "ports": [{"name": "first"}, {"name": "a", "extra": 1, "port": 80}],
        },
    });
    assert_eq!(defaulted, expected);
    let (mut patched, patch) = (write.object.clone(), admission::patch(&write.object, &defaulted));
    json_patch::patch(&mut patched, &serde_json::from_value::<json_patch::Patch>(patch.into()).unwrap()).unwrap();
    assert_eq!(patched, expected);
}

#[test]
fn objects_go_by_the_hub_in_batches_and_keep_their_order_identity_and_conditions() {
    let guest = guest(|request| {
        let convert = |object: &Value| {
            let way = format!("{}>{}", object["spec"].as_str().unwrap(), &request["to"].as_str().unwrap()[5..]);
            json!({"metadata": {"annotations": {"new": "1"}}, "spec": way, "status": {"mine": 1}})
        };
        Ok(request["objects"].as_array().unwrap().iter().map(convert).collect())
    });
    let object = |number: usize| {
        let version = ["v1", "v2", "v3"][number % 3];
        let metadata = json!({"name": number.to_string(), "annotations": {"old": "1"}, "managedFields": [1]});
        json!({"apiVersion": kind(version).api_version, "metadata": metadata, "spec": version, "status": {"conditions": [1]}})
    };
    let manifest = manifest();
    let hooks = Hooks { manifest: &manifest, exports: &guest };
    let converted = hooks.convert((0..90).map(object).collect(), &kind("v3")).now_or_never().unwrap().unwrap();
    assert_eq!(Vec::from_iter(converted[..3].iter().map(|one| &one["spec"])), ["v1>v2>v3", "v2>v3", "v3"]);
    let expected = json!({
        "apiVersion": "a.io/v3", "kind": "Box", "spec": "v2>v3", "status": {"mine": 1, "conditions": [1]},
        "metadata": {"name": "88", "annotations": {"old": "1", "new": "1"}, "managedFields": [1]},
    });
    assert_eq!(converted[88], expected);
    assert_eq!(
        Vec::from_iter(guest.1.lock().iter().map(|call| call["objects"].as_array().unwrap().len())),
        [30, 50, 10]
    );
}

#[test]
fn an_answer_of_the_wrong_shape_is_a_failure() {
    let manifest = manifest();
    for answer in [json!([]), json!([1]), json!({}), json!([{}, {}])] {
        let guest = guest(|_| Ok(answer.clone()));
        let (hooks, objects) = (Hooks { manifest: &manifest, exports: &guest }, vec![json!({"apiVersion": "a.io/v1"})]);
        assert_eq!(hooks.convert(objects, &kind("v2")).now_or_never().unwrap().unwrap_err().reason, "InvalidResponse");
    }
}

#[test]
fn lost_and_changed_fields_are_named() {
    let original = json!({
        "metadata": {"uid": "1", "labels": {"a": "1"}},
        "spec": {"kept": 1, "changed": "a", "gone": {"deep": true}, "zero": 0, "empty": "", "list": [{"a": 1}], "short": [1]},
    });
    let returned = json!({"spec": {"kept": 1.0, "changed": "b", "list": [{}], "short": [], "added": 1}});
    let mut lost = losses::between(&original, &returned);
    lost.sort();
    let expected = ["metadata.labels.a", "spec.changed", "spec.gone.deep", "spec.list[0].a", "spec.short", "spec.zero"];
    assert_eq!(lost, expected);
}

#[test]
fn only_writes_to_the_plugins_own_kinds_wait_for_the_host_and_none_in_its_namespace() {
    let (manifest, address) = (manifest(), Address::Service("windlass".into()));
    let endpoint = Endpoint { address: &address, state_namespace: "ops", confined: &[], ca_bundle: "" };
    let access = PluginAccess { plugin: "p".into(), own_kinds: vec![kind("v1")], ..PluginAccess::default() };
    let assume = |name: KindName| (name.clone(), Arc::new(Kind::assume(&name, &manifest.crds)));
    let kinds = manifest.webhook_kinds().into_iter().map(assume).collect();
    assert_eq!(endpoint.configuration(Export::Default, &manifest, &access, &kinds, "r"), None);
    let configuration = endpoint.configuration(Export::Validate, &manifest, &access, &kinds, "r").unwrap();
    let webhooks = configuration["webhooks"].as_array().unwrap();
    let summary = |webhook: &Value| {
        json!([
            webhook["name"],
            webhook["failurePolicy"],
            webhook["namespaceSelector"]["matchExpressions"][0]["values"]
        ])
    };
    let expected = json!([
        ["boxes.v2.a.io.p.windlass.dev", "Fail", ["ops"]],
        ["delete.boxes.v2.a.io.p.windlass.dev", "Ignore", ["ops"]],
        ["pods.v1.p.windlass.dev", "Ignore", ["ops", "kube-system", "kube-node-lease"]],
    ]);
    assert_eq!(webhooks.iter().map(summary).collect::<Value>(), expected);
    assert_eq!(configuration::version_in(&webhooks[0]["clientConfig"], Export::Validate, "p"), Some("r"));
    let mut stored = configuration["webhooks"].clone();
    stored[0]["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().push(json!({"key": "control-plane"}));
    assert!(configuration::is_in_force(&stored, &configuration["webhooks"]));
    stored[0]["failurePolicy"] = "Ignore".into();
    assert!(!configuration::is_in_force(&stored, &configuration["webhooks"]));
    let crd = json!({"spec": {"conversion": endpoint.conversion("p", "sha256:ab")}});
    assert_eq!(["p", "other"].map(|plugin| configuration::converter(&crd, plugin)), [Some("sha256:ab".into()), None]);
}

#[test]
fn a_fragment_of_an_apply_is_converted_only_where_nothing_is_made_up_or_lost() {
    let mut manifest = manifest();
    for (index, size) in [(0, "string"), (1, "integer")] {
        let fields = json!({"size": {"type": size}, "name": {"type": "string"}, "note": {"type": "string"}});
        let spec = json!({"type": "object", "required": ["size", "name"], "properties": fields});
        manifest.crds[0]["spec"]["versions"][index]["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": spec});
    }
    let guest = guest(|request| {
        let mut object = request["objects"][0].clone();
        let size = object["spec"]["size"].as_str().and_then(|size| size.parse::<u8>().ok());
        object["spec"]["size"] =
            size.filter(|_| object["spec"]["name"].is_string()).ok_or(Problem::new("InvalidObject", ""))?.into();
        Ok(json!([object]))
    });
    for (metadata, spec, expected) in [
        (json!({}), json!({"size": "3", "note": "n"}), Some(json!({"size": 3, "note": "n"}))),
        (json!({}), json!({"name": "a", "size": null}), Some(json!({"name": "a"}))),
        (json!({"managedFields": []}), Value::Null, Some(Value::Null)),
        (json!({}), json!({"size": "big"}), None),
        (json!({}), json!({"size": "big", "name": "a"}), None),
        (json!({"managedFields": []}), json!({"name": "stored"}), None),
    ] {
        let mut objects = vec![json!({"apiVersion": "a.io/v1", "kind": "Box", "metadata": metadata, "spec": spec})];
        objects[0].as_object_mut().unwrap().retain(|_, member| !member.is_null());
        let hooks = Hooks { manifest: &manifest, exports: &guest };
        let converted = hooks.convert_for_server(objects, &kind("v2")).now_or_never().unwrap();
        assert_eq!(converted.ok().map(|objects| objects[0]["spec"].clone()), expected, "{spec}");
    }
}
