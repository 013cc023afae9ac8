//! A cluster with several controllers and parents in it, and passes whose response the test supplies.

use crate::{
    access::controller::{PluginAccess, ResolvedController},
    k8s::{
        key::Key,
        kind::{Kind, KindName, Kinds},
        object::Object,
    },
    pass::{plan::Plan, reconciler::Program, subject::Subject, worker::Worker},
    simulation::{
        cluster::{Cluster, Id},
        environment::Environment,
        readiness::healthy_status,
        stepper::{PassLog, Stepper},
    },
    spec::{
        call::{Call, Called, Component},
        contract::{Ask, Response},
        limits::Limits,
        manifest::Manifest,
    },
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::{Arc, atomic::Ordering};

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
pub fn controllers(plugin: &str, manifest: &Manifest) -> Vec<ResolvedController> {
    let grants = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}], "namespaces": ["*"]});
    let access =
        PluginAccess { plugin: plugin.into(), grants: serde_json::from_value(grants).unwrap(), own_kinds: vec![] };
    let assume = |name: KindName| (name.clone(), Kind::assume(&name, &manifest.crds).into());
    let kinds: Kinds = manifest.kinds().into_iter().map(assume).collect();
    manifest.controllers.iter().filter_map(|spec| ResolvedController::new(&access, spec, &[], &kinds)).collect()
}

/// Gives the response that it is set to, after a read that fails if it is set to that.
#[derive(Default)]
struct Scripted(Mutex<(Response, bool)>);

impl Component for Scripted {
    fn digest(&self) -> &str {
        "scripted"
    }

    fn reconcile(&self, call: Call) -> BoxFuture<'_, Called> {
        let (response, fails_a_read) = self.0.lock().clone();
        Box::pin(async move {
            if fails_a_read {
                call.cluster.ask(&Ask::Read { query: String::new() }).await.unwrap_err();
            }
            Called::new(Ok(response))
        })
    }
}

pub struct World {
    pub environment: Arc<Environment>,
    stepper: Stepper,
    guest: Arc<Scripted>,
    /// The first shares its parent with another controller and another plugin, and its controller with another parent.
    pub actors: Vec<(Arc<Worker>, Id)>,
}

impl World {
    pub fn new(namespaced: bool) -> Self {
        let resolve = |(plugin, controller)| {
            controllers(plugin, &Manifest::parse(&manifest(controller, namespaced).to_string()).unwrap()).remove(0)
        };
        let controllers = [("a", "main"), ("a", "side"), ("b", "side")].map(resolve).into();
        let (environment, guest) = (Environment::new(Cluster::new(Default::default(), 0)), Arc::<Scripted>::default());
        let program = Program::new(guest.clone(), "{}".into(), Limits::default());
        let stepper = Stepper::start(environment.clone(), controllers, &program).now_or_never().unwrap();
        let actor = |(worker, parent): (usize, _)| {
            let key = Key::new(if namespaced { "home" } else { "" }, parent);
            (stepper.workers[worker].clone(), (KindName::new("example.com/v1", "Show"), key))
        };
        let actors = [(0, "one"), (0, "two"), (1, "one"), (2, "one")].map(actor).into();
        let world = Self { environment, stepper, guest, actors };
        (0..2).for_each(|actor| world.create_parent(actor));
        world
    }

    pub fn create_parent(&self, actor: usize) {
        let parent = json!({"metadata": {"labels": {"in": "yes"}}, "spec": {"selector": {"app": "show"}}});
        self.environment.cluster_mut().insert(&self.actors[actor].1, parent).unwrap();
    }

    pub fn subject(&self, actor: usize) -> Option<Subject> {
        let (worker, (_, key)) = &self.actors[actor];
        self.environment.catch_up();
        self.stepper.subject(worker, key)
    }

    pub fn pass(&self, actor: usize, response: &Response, failed_read: bool, uninstalling: bool) -> PassLog {
        let (worker, (_, key)) = &self.actors[actor];
        *self.guest.0.lock() = (response.clone(), failed_read);
        worker.context.is_uninstalling.store(uninstalling, Ordering::Relaxed);
        self.environment.catch_up();
        self.stepper.pass(worker, key, &*self.environment).now_or_never().unwrap()
    }

    /// For the first actor and the last response.
    pub fn plan(&self, subject: &Subject) -> Plan {
        self.stepper.evaluate(&self.actors[0].0, subject).now_or_never().unwrap().plan.unwrap()
    }

    pub fn make_healthy(&self) {
        let mut cluster = self.environment.cluster_mut();
        let status = |(id, object): (&Id, &Arc<Object>)| Some((id.clone(), healthy_status(&id.0, object, "")?));
        for (id, status) in cluster.all().filter_map(status).collect::<Vec<_>>() {
            cluster.merge(&id, "kubelet", &json!({"status": status})).unwrap();
        }
    }
}
