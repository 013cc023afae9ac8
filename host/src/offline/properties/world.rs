//! A cluster with several controllers and parents in it, and passes whose response the test supplies.

use crate::offline::{
    cluster::{Cluster, Id},
    pass::Pass,
    readiness::healthy_status,
};
use serde_json::{Value, json};
use std::sync::Arc;
use windlass_core::{
    access::controller::{ChildKind, PluginAccess, ResolvedController},
    k8s::{
        key::Key,
        kind::{Kind, KindName, Kinds},
        object::Object,
    },
    pass::plan::{Observed, Plan, Situation, planner},
    spec::{
        contract::{Problem, Response},
        manifest::Manifest,
    },
};

/// Pods are adopted.
pub const KINDS: [(&str, &str); 4] = [("v1", "ConfigMap"), ("v1", "Secret"), ("apps/v1", "Deployment"), ("v1", "Pod")];

pub fn manifest(controller: &str, namespaced: bool) -> Value {
    let child = |(api_version, kind)| {
        json!({
            "apiVersion": api_version, "kind": kind, "anyNamespace": kind != "Pod",
            "adopt": (kind == "Pod" && controller == "main").then_some("/spec/selector"),
        })
    };
    let write = |api_version, kind, subresource: Option<&str>| {
        json!({
            "apiVersion": api_version, "kind": kind, "subresource": subresource,
            "verbs": ["apply", "merge", "create", "delete"],
        })
    };
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"status": {"type": "object"}}}});
    json!({
        "name": "a", "version": "1", "configSchema": {"type": "object"}, "http": ["https://example.com"],
        "crds": [{
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "shows.example.com", "labels": {}},
            "spec": {
                "group": "example.com", "scope": if namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": "Show", "plural": "shows"}, "versions": [{"name": "v1", "schema": schema}],
            },
        }],
        "controllers": [{
            "name": controller, "finalizer": true, "status": if controller == "main" { "managed" } else { "none" },
            "parent": {"apiVersion": "example.com/v1", "kind": "Show", "labelSelector": {"matchLabels": {"in": "yes"}}},
            "children": KINDS.map(child),
            "reads": [{"apiVersion": "v1", "kind": "ConfigMap", "fields": ["/data/*"]}],
            "writes": [
                write("example.com/v1", "Show", None), write("example.com/v1", "Show", Some("status")),
                write("apps/v1", "Deployment", Some("scale")), write("v1", "ConfigMap", None),
            ],
        }],
    })
}

/// With every grant.
pub fn controllers(plugin: &str, manifest: &Manifest) -> Vec<Arc<ResolvedController>> {
    let grants = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}], "namespaces": ["*"]});
    let access =
        PluginAccess { plugin: plugin.into(), grants: serde_json::from_value(grants).unwrap(), own_kinds: vec![] };
    let assume = |name: KindName| (name.clone(), Kind::assume(&name, &manifest.crds).into());
    let kinds: Kinds = manifest.kinds().into_iter().map(assume).collect();
    manifest
        .controllers
        .iter()
        .filter_map(|spec| ResolvedController::new(&access, spec, &[], &kinds))
        .map(Arc::new)
        .collect()
}

pub struct World {
    pub cluster: Cluster,
    /// The first shares its parent with another controller and another plugin, and its controller with another parent.
    pub actors: Vec<(Arc<ResolvedController>, Id)>,
}

impl World {
    pub fn new(namespaced: bool) -> Self {
        let actor = |(plugin, controller, parent)| {
            let manifest = Manifest::parse(&manifest(controller, namespaced).to_string()).unwrap();
            let controller = controllers(plugin, &manifest).remove(0);
            let id = (controller.parent.name.clone(), Key::new(if namespaced { "home" } else { "" }, parent));
            (controller, id)
        };
        let actors =
            [("a", "main", "one"), ("a", "main", "two"), ("a", "side", "one"), ("b", "side", "one")].map(actor);
        let mut world = Self { cluster: Cluster::new(Default::default(), 0), actors: actors.into() };
        (0..2).for_each(|actor| world.create_parent(actor));
        world
    }

    pub fn create_parent(&mut self, actor: usize) {
        let parent = json!({"metadata": {"labels": {"in": "yes"}}, "spec": {"selector": {"app": "show"}}});
        self.cluster.insert(&self.actors[actor].1, parent).unwrap();
    }

    pub fn open(&mut self, actor: usize, uninstalling: bool) -> Option<Pass> {
        let (controller, (_, key)) = &self.actors[actor];
        Pass::look(&self.cluster, controller, key, uninstalling)?.claim(&mut self.cluster)
    }

    pub fn plan(&self, pass: &Pass, response: &Response, failed_read: bool) -> Result<Plan, Problem> {
        let failed_read = failed_read.then(|| Problem::new("CacheNotSynced", ""));
        let (rewrites, departed, orphaning) = (&Default::default(), &Default::default(), pass.is_orphaning());
        let situation = Situation {
            parent: &pass.parent,
            phase: pass.phase,
            orphaning,
            failed_read,
            rewrites,
            departed,
            now_ms: 0,
        };
        planner::plan(&pass.controller, &situation, response, &Seen(&self.cluster, pass))
    }

    pub fn make_healthy(&mut self) {
        let status = |(id, object): (&Id, &Arc<Object>)| Some((id.clone(), healthy_status(&id.0, object, "")?));
        for (id, status) in self.cluster.all().filter_map(status).collect::<Vec<_>>() {
            self.cluster.merge(&id, "kubelet", &json!({"status": status})).unwrap();
        }
    }
}

struct Seen<'a>(&'a Cluster, &'a Pass);

impl Observed for Seen<'_> {
    fn children(&self, kind: usize) -> &[Arc<Object>] {
        &self.1.observed[kind]
    }

    fn occupant(&self, kind: &ChildKind, key: &Key) -> Option<Arc<Object>> {
        self.target(&kind.kind, key)
    }

    fn target(&self, kind: &Kind, key: &Key) -> Option<Arc<Object>> {
        self.0.get(&(kind.name.clone(), key.clone())).cloned()
    }
}
