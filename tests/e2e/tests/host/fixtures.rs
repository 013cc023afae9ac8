//! Objects and set-ups that the tests of this suite share.

use windlass_e2e::*;

pub fn myapp(name: &str) -> Value {
    json!({
        "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
        "metadata": {"name": name},
        "spec": {"image": "nginx:latest", "replicas": 3, "port": 80},
    })
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

pub fn myapp_host(prefix: &str) -> (Namespace, Host) {
    let ns = Cluster::shared().namespace(prefix);
    let host = ns.host().plugin("myapp").start();
    (ns, host)
}

pub fn is_observed(parent: &Value) -> bool {
    parent["status"]["observedGeneration"] == parent["metadata"]["generation"]
}

/// Creates a MyApp and returns it once the host has dealt with it.
#[track_caller]
pub fn create_myapp(ns: &Namespace, name: &str) -> Value {
    ns.create(&myapp(name));
    ns.wait_for("MyApp", name, is_observed)
}

pub fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

pub fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(name_of).collect()
}

/// The host's writes since the last call, sorted, once it is at rest.
#[track_caller]
pub fn settled_writes(host: &Host) -> Vec<String> {
    host.wait_until_at_rest();
    let mut writes: Vec<_> = host.take_writes().iter().map(AuditedRequest::summary).collect();
    writes.sort();
    writes
}

pub const NOTHING: [&str; 0] = [];

/// A puppet plugin for Shows, whose spec is their script and whose children are ConfigMaps.
///
/// Every test uses the one CRD under the one plugin name, since installing a CRD is slow.
pub struct Shows {
    pub spec: Value,
}

impl Shows {
    pub const API_VERSION: &str = "host.example.com/v1";

    pub fn new() -> Self {
        let kind = json!({"apiVersion": Self::API_VERSION, "kind": "Show"});
        let controller =
            json!({"name": "main", "parent": kind, "children": [{"apiVersion": "v1", "kind": "ConfigMap"}]});
        Self { spec: json!({"config": {"kinds": [kind], "manifest": {"controllers": [controller]}}}) }
    }

    /// Sets a key of the controller's manifest.
    pub fn with(mut self, key: &str, value: Value) -> Self {
        self.spec["config"]["manifest"]["controllers"][0][key] = value;
        self
    }

    pub fn limits(mut self, limits: Value) -> Self {
        self.spec["limits"] = limits;
        self
    }

    pub fn on(&self, host: HostBuilder) -> HostBuilder {
        host.plugin("puppet").document("puppet", &self.spec)
    }

    #[track_caller]
    pub fn start(&self, prefix: &str) -> (Namespace, Host) {
        let ns = Cluster::shared().namespace(prefix);
        let host = self.on(ns.host()).start();
        (ns, host)
    }

    #[track_caller]
    pub fn start_behind_proxy(&self, prefix: &str) -> (Namespace, Proxy, Host) {
        let (ns, proxy) = (Cluster::shared().namespace(prefix), Cluster::shared().proxy());
        let host = self.on(ns.host().proxy(&proxy)).start();
        (ns, proxy, host)
    }
}

pub fn show(name: &str, script: Value) -> Value {
    json!({"apiVersion": Shows::API_VERSION, "kind": "Show", "metadata": {"name": name}, "spec": script})
}

#[track_caller]
pub fn set_script(ns: &Namespace, name: &str, script: Value) {
    ns.patch("Show", name, &json!([{"op": "replace", "path": "/spec", "value": script}]));
}

#[track_caller]
pub fn wait_until_ready(ns: &Namespace, name: &str) -> Value {
    ns.wait_for("Show", name, |show| has_condition(show, "Ready", "True"))
}

/// A `do` list that logs the pass, for [`logged_passes`].
pub fn log_the_pass() -> Value {
    json!([{"log": {"message": "<pass ${/parent/metadata/name} ${/parent/metadata/generation} ${/nowMs}>"}}])
}

#[derive(Debug)]
pub struct Pass {
    pub name: String,
    pub generation: u64,
    pub at_ms: u64,
}

pub fn logged_passes(host: &Host) -> Vec<Pass> {
    let parse = |line: &str| {
        let mut words = line.split_once("<pass ")?.1.split_once('>')?.0.split(' ');
        Some(Pass {
            name: words.next()?.into(),
            generation: words.next()?.parse().ok()?,
            at_ms: words.next()?.parse().ok()?,
        })
    };
    host.process().output().lines().filter_map(parse).collect()
}

pub fn is_status_write(request: &ProxiedRequest) -> bool {
    request.is_write() && request.subresource == "status"
}

/// Returns once the host has seen every change to Shows so far, by following them with a new Show.
#[track_caller]
pub fn flush_show_events(ns: &Namespace, host: &Host) {
    let cached = || host.metrics().sum("windlass_cached_objects", &[]);
    let before = cached();
    ns.create(&show("marker", json!({})));
    eventually("the host to cache the marker", || cached() > before);
}

/// A script that keeps the child it sees, and asks for a new one whenever it sees none.
pub fn one_generated_child() -> Value {
    let fresh = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "child-"}});
    let kept = json!({"$each": "/reads/mine", "as": {"object": {"$get": "/item"}, "update": "keep"}});
    json!({
        "reads": {"mine": {"children": {"apiVersion": "v1", "kind": "ConfigMap"}}},
        "children": [{"$if": "/reads/mine", "then": kept, "else": fresh}],
    })
}
