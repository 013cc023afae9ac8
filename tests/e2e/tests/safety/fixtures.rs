//! What this suite's files share.

use std::sync::atomic::{AtomicU16, Ordering};
use windlass_e2e::stage::*;

pub const CONTAINER: &str = "/spec/template/spec/containers/0";

pub fn with_mode(update: &str, object: Value) -> Value {
    json!({"object": object, "update": update})
}

pub fn with_spec(object: Value, spec: Value) -> Value {
    merged(object, json!({"spec": spec}))
}

/// Adds to the first container of a Pod or of a workload's template.
pub fn with_container(mut object: Value, extra: Value) -> Value {
    let pointer = if object["kind"] == "Pod" { "/spec/containers/0" } else { CONTAINER };
    let container = object.pointer_mut(pointer).unwrap();
    *container = merged(container.take(), extra);
    object
}

pub fn image_of(object: &Value) -> &Value {
    &object.pointer(CONTAINER).unwrap_or(&object["spec"]["containers"][0])["image"]
}

pub fn pod_asking(name: &str, cpu: &str) -> Value {
    with_container(pod(name, "a"), json!({"resources": {"requests": {"cpu": cpu}}}))
}

/// One that no other test has, from the band that the server leaves for static use.
pub fn free_node_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(30_000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub fn node_port_service(name: &str, port: i32, node_port: u16) -> Value {
    let ports = [json!({"name": "main", "port": port, "nodePort": node_port})];
    object("Service", name, json!({"spec": {"type": "NodePort", "ports": ports}}))
}

/// Limits one resource, and waits until the server counts `used` and refuses `too_much` for it.
#[track_caller]
pub fn set_quota(ns: &Namespace, resource: &str, hard: &str, used: &str, too_much: &Value) {
    let name = resource.replace('/', "-");
    ns.apply(&object("ResourceQuota", &name, json!({"spec": {"hard": {resource: hard}}})));
    ns.wait_for("ResourceQuota", &name, |quota| quota["status"]["used"][resource] == used);
    let path = format!("{}?dryRun=All", ns.path(too_much["kind"].as_str().unwrap()));
    eventually("the quota to bind", || match ns.request("POST", &path, Some(("application/json", too_much))) {
        Err(error) if error.message.contains(&format!("exceeded quota: {name}")) => Ok(()),
        other => Err(other),
    });
}

/// Waits until the Show's children are as it asks, healthy or not, and the host is at rest.
#[track_caller]
pub fn wait_until_written(stage: &Stage, name: &str) {
    stage.wait_for("Show", name, |show| {
        matches!(condition(show, "Ready")["reason"].as_str(), Some("Reconciled" | "WaitingForChildren"))
            && show["status"]["observedGeneration"] == show["metadata"]["generation"]
    });
    stage.host.wait_until_at_rest();
}

/// Has the Show `a` ask for these children, and waits until they are written.
#[track_caller]
pub fn converge(stage: &Stage, children: Value) {
    stage.show("a", json!({"children": children}));
    wait_until_written(stage, "a");
}

/// Fails if the object was deleted or replaced since `before` was read.
#[track_caller]
pub fn assert_same_object(api: &Api, before: &Value) {
    let kind = format!("{}/{}", before["apiVersion"].as_str().unwrap(), before["kind"].as_str().unwrap());
    let now = api.find(&kind, name_of(before)).unwrap_or_else(|| panic!("{kind} {} was deleted", name_of(before)));
    assert_eq!(uid_of(&now), uid_of(before), "{kind} {} was replaced", name_of(before));
}

/// Waits for this reason on the Show `a`, whose message must have these words. Returns the message, in which
/// `Pod NAMESPACE/p` is `Pod p` for the stage's own namespace.
#[track_caller]
pub fn assert_reported(stage: &Stage, reason: &str, words: &[&str]) -> String {
    let message = stage.wait_for_reason("a", reason).replace(&format!(" {}/", stage.name), " ");
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
    message
}
