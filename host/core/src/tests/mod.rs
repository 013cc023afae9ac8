//! The planner's rules one by one, and its properties on the cluster in memory.

mod access;
mod child_http;
mod children;
mod fields;
mod health;
mod manifest;
mod object;
mod obstacles;
mod projection;
mod properties;
mod quirks;
mod quota;
mod selector;
mod status;

use crate::{
    access::controller::{PluginAccess, ResolvedController},
    k8s::{
        field_ownership::FieldOwnership,
        kind::{Kind, KindName},
        object::Object,
    },
    spec::{crd, manifest::Manifest},
};
use serde_json::{Value, json};
use std::sync::Arc;

fn crd() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "shows.example.com"},
        "spec": {
            "group": "example.com", "names": {"kind": "Show", "plural": "shows"},
            "versions": [{"name": "v1", "schema": schema}],
        },
    })
}

fn with(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

/// One controller, of the plugin's own kind unless `controller` says otherwise.
fn manifest(controller: Value) -> Value {
    let base = json!({"name": "main", "parent": {"apiVersion": "example.com/v1", "kind": "Show"}});
    json!({"name": "a", "version": "1", "crds": [crd()], "controllers": [with(base, controller)]})
}

fn resolve(controller: Value, grants: Value) -> ResolvedController {
    let manifest = Manifest::parse(&manifest(controller).to_string()).unwrap();
    let (grants, own_kinds) = (serde_json::from_value(grants).unwrap(), vec![crd::defined_kind(&crd())]);
    let kinds = manifest.kinds().into_iter().map(|name| (name.clone(), Kind::assume(&name, &manifest.crds).into()));
    let access = PluginAccess { plugin: "a".into(), grants, own_kinds };
    ResolvedController::new(&access, &manifest.controllers[0], &[], &kinds.collect()).unwrap()
}

/// An apply by "us", or an update by anyone else.
fn entry(manager: &str, fields: Value) -> Value {
    let operation = if manager == "us" { "Apply" } else { "Update" };
    json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
}

fn owned(content: Value, ours: Value, theirs: Value) -> Arc<Object> {
    object(with(content, json!({"metadata": {"managedFields": [entry("us", ours), entry("them", theirs)]}})))
}

fn ownership(ours: Value, theirs: Value) -> FieldOwnership {
    FieldOwnership::new(&owned(json!({}), ours, theirs), "us", None)
}

/// A Show named `home/one`, with these changes.
fn object(changes: Value) -> Arc<Object> {
    let metadata = json!({"name": "one", "namespace": "home", "uid": "u1", "resourceVersion": "7", "generation": 2});
    let value = with(json!({"apiVersion": "example.com/v1", "kind": "Show", "metadata": metadata}), changes);
    Object::parse(&value.to_string(), &KindName::of(&value).unwrap()).unwrap().into()
}
