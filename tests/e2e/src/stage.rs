//! For suites that drive `tests/guests/puppet`: a namespace with a host of its own, and short ways to write objects
//! and scripts.

pub use crate::*;
use std::ops::Deref;
use std::sync::LazyLock;

pub const SHOW_VERSION: &str = "puppet.example.com/v1";

/// The suite's common CRDs exist before the garbage collector starts, which would take half a minute to find them.
pub fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::builder().start();
        let host = cluster.host().plugin("puppet").document("puppet", &puppet(json!({})));
        let host = host.plugin("secret-sync").plugin("webapp").start();
        for plugin in host.plugins() {
            assert_eq!(plugin["state"], "running", "{plugin}");
        }
        cluster
            .start_controllers("garbagecollector,namespace,resourcequota,ttl-after-finished,clusterrole-aggregation");
        cluster
    });
    &CLUSTER
}

/// A JSON merge patch, except that nulls are kept.
pub fn merged(mut base: Value, extra: Value) -> Value {
    let Value::Object(members) = extra else { return extra };
    if !base.is_object() {
        base = json!({});
    }
    for (key, value) in members {
        base[&key] = merged(base[&key].take(), value);
    }
    base
}

pub fn kind(name: &str) -> Value {
    let api_version = match name {
        "Show" | "Tour" => SHOW_VERSION,
        "Deployment" | "StatefulSet" => "apps/v1",
        "Job" => "batch/v1",
        "Role" | "RoleBinding" | "ClusterRole" => "rbac.authorization.k8s.io/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        _ => "v1",
    };
    json!({"apiVersion": api_version, "kind": name})
}

pub fn kind_with(name: &str, extra: Value) -> Value {
    merged(kind(name), extra)
}

pub fn object(kind: &str, name: &str, rest: Value) -> Value {
    merged(kind_with(kind, json!({"metadata": {"name": name}})), rest)
}

pub fn config_map(name: &str, value: &str) -> Value {
    object("ConfigMap", name, json!({"data": {"key": value}}))
}

pub fn in_namespace(namespace: &Namespace, object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace.name}}))
}

pub fn labelled(labels: Value, object: Value) -> Value {
    merged(object, json!({"metadata": {"labels": labels}}))
}

pub fn pod(name: &str, image: &str) -> Value {
    object("Pod", name, json!({"spec": {"containers": [{"name": "main", "image": image}]}}))
}

pub fn service(name: &str, port: i32) -> Value {
    object("Service", name, json!({"spec": {"ports": [{"name": "main", "port": port}]}}))
}

/// A Deployment or a StatefulSet.
pub fn workload(kind: &str, name: &str, image: &str, replicas: i32) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod(name, image)["spec"]});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    object(kind, name, json!({"spec": spec}))
}

pub fn job(name: &str, image: &str) -> Value {
    let spec = merged(pod(name, image)["spec"].take(), json!({"restartPolicy": "Never"}));
    object("Job", name, json!({"spec": {"template": {"spec": spec}}}))
}

/// A CRD that is no plugin's, with these fields in its spec.
pub fn foreign_crd(group: &str, kind: &str, spec_fields: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec_fields}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": kind, "plural": plural});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    object("CustomResourceDefinition", &format!("{plural}.{group}"), json!({"spec": spec}))
}

pub fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// The Plugin spec for one controller, by default `main` on the kind Show. Tour is the cluster-scoped kind.
pub fn puppet(controller: Value) -> Value {
    puppets(&[controller])
}

pub fn puppets(controllers: &[Value]) -> Value {
    let complete = |controller: &Value| merged(json!({"name": "main", "parent": kind("Show")}), controller.clone());
    let mut controllers: Vec<_> = controllers.iter().map(complete).collect();
    // The host completes a CRD for the controllers that manage its status, and every test must ask for the same CRDs.
    for own in ["Show", "Tour"] {
        if controllers.iter().all(|controller| controller["parent"]["kind"] != own) {
            let parent = kind_with(own, json!({"labelSelector": {"matchLabels": {"matches": "nothing"}}}));
            controllers.push(json!({"name": format!("idle-{}", own.to_lowercase()), "parent": parent}));
        }
    }
    let kinds = [kind("Show"), kind_with("Tour", json!({"scope": "Cluster"}))];
    json!({"config": {"kinds": kinds, "manifest": {"controllers": controllers}}})
}

pub fn managing(kinds: &[&str]) -> Value {
    puppet(json!({"children": kinds.iter().map(|name| kind(name)).collect::<Vec<_>>()}))
}

pub fn granted(spec: Value, grants: Value) -> Value {
    merged(spec, json!({"grants": grants}))
}

/// A script that keeps `count` ConfigMaps with generated names and the label `app=herd`.
pub fn herd(count: usize) -> Value {
    let kept = json!({"object": object("ConfigMap", "${/item/metadata/name}", json!({})), "update": "keep"});
    let new = kind_with("ConfigMap", json!({"metadata": {"generateName": "herd-", "labels": {"app": "herd"}}}));
    let missing = json!({"$times": count, "minus": {"$count": "/reads/own"}, "as": new});
    json!({
        "reads": {"own": {"children": kind("ConfigMap")}},
        "children": [{"$each": "/reads/own", "as": kept}, missing],
        "status": {"own": names_in("own")},
    })
}

/// An expression for the names that a read found.
pub fn names_in(read: &str) -> Value {
    json!({"$each": format!("/reads/{read}"), "as": "${/item/metadata/name}"})
}

pub fn owner_of(object: &Value) -> &Value {
    &object["metadata"]["ownerReferences"][0]["uid"]
}

/// Whether the host still has a hold on it. A child that was let go keeps only the marks by which it can be taken back.
pub fn is_marked(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let has = |key: &str, text: &str| metadata[key].to_string().contains(text);
    let is_let_go = has("annotations", "windlass.dev/made-for") && !has("annotations", "windlass.dev/owner");
    !owner_of(object).is_null()
        || has("finalizers", "windlass.dev/")
        || (!is_let_go && (has("labels", "windlass.dev/") || has("annotations", "windlass.dev/")))
}

/// Waits until `Ready` has this reason for the current generation, and returns its message.
#[track_caller]
pub fn wait_for_reason(api: &Api, kind: &str, name: &str, reason: &str) -> String {
    let parent = api.wait_for(kind, name, |parent| {
        condition(parent, "Ready")["reason"] == reason
            && parent["status"]["observedGeneration"] == parent["metadata"]["generation"]
    });
    condition(&parent, "Ready")["message"].as_str().unwrap().to_owned()
}

/// Ends a Job as the Job controller would. Its start stands in for the present, which a TTL counts from.
#[track_caller]
pub fn finish_job(api: &Api, name: &str, succeeded: bool) {
    let job = api.get("Job", name);
    let time = job["status"].get("startTime").unwrap_or(&job["metadata"]["creationTimestamp"]);
    let types = if succeeded { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
    let conditions = types.map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": time}));
    let status = json!({"startTime": time, "completionTime": succeeded.then_some(time), "active": null, "conditions": conditions});
    api.patch("Job", &format!("{name}/status"), &json!({"status": status}));
}

/// Reports a Deployment's current generation as rolled out.
#[track_caller]
pub fn finish_rollout(api: &Api, name: &str) {
    let deployment = api.get("Deployment", name);
    let count = &deployment["spec"]["replicas"];
    let status = json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": count, "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count,
    });
    api.patch("Deployment", &format!("{name}/status"), &json!({"status": status}));
}

pub struct Stage {
    pub ns: Namespace,
    pub host: Host,
}

impl Deref for Stage {
    type Target = Namespace;
    fn deref(&self) -> &Namespace {
        &self.ns
    }
}

impl Stage {
    #[track_caller]
    pub fn start(prefix: &str, spec: &Value) -> Self {
        Self::custom(cluster().namespace(prefix), spec, |host| host)
    }

    #[track_caller]
    pub fn proxied(prefix: &str, spec: &Value) -> (Self, Proxy) {
        let proxy = cluster().proxy();
        (Self::custom(cluster().namespace(prefix), spec, |host| host.proxy(&proxy)), proxy)
    }

    #[track_caller]
    pub fn custom(ns: Namespace, spec: &Value, configure: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let host = configure(ns.host().plugin("puppet").document("puppet", spec)).start();
        let plugin = host.plugin("puppet");
        assert_eq!(plugin["state"], "running", "{plugin}");
        host.take_requests();
        Self { ns, host }
    }

    /// Creates or changes a Show, whose spec is its script.
    #[track_caller]
    pub fn show(&self, name: &str, script: Value) -> Value {
        self.apply(&object("Show", name, json!({"spec": script})))
    }

    /// As `kubectl replace` does from a file, which drops whatever else is in the metadata.
    #[track_caller]
    pub fn replace_show(&self, name: &str, script: Value) {
        eventually("the replace", || {
            let version = self.get("Show", name)["metadata"]["resourceVersion"].take();
            self.replace(&object("Show", name, json!({"metadata": {"resourceVersion": version}, "spec": script})))
        });
    }

    /// [`Stage::show`], then a wait until the host has acted on it and come to rest.
    #[track_caller]
    pub fn settle(&self, name: &str, script: Value) -> Value {
        self.show(name, script);
        self.wait_for("Show", name, |show| show["status"]["observedGeneration"] == show["metadata"]["generation"]);
        self.host.wait_until_at_rest();
        self.get("Show", name)
    }

    #[track_caller]
    pub fn wait_for_reason(&self, name: &str, reason: &str) -> String {
        wait_for_reason(self, "Show", name, reason)
    }

    #[track_caller]
    pub fn wait_for_status(&self, name: &str, field: &str, wanted: Value) -> Value {
        self.wait_for("Show", name, |show| show["status"][field] == wanted)
    }

    /// The host's writes since the last call, but for Events, its own state and the status of a Show.
    #[track_caller]
    pub fn take_writes(&self) -> Vec<String> {
        let routine = |write: &AuditedRequest| {
            write.resource == "events"
                || write.namespace == self.host.state_namespace()
                || (write.resource == "shows" && write.subresource == "status")
        };
        self.host.take_writes().iter().filter(|write| !routine(write)).map(AuditedRequest::summary).collect()
    }

    /// Causes a pass without changing what the parent asks for, and waits for the host to come to rest.
    #[track_caller]
    pub fn poke(&self, kind: &str, name: &str) {
        let before = self.host.passes();
        let version = &self.get(kind, name)["metadata"]["resourceVersion"];
        self.patch(kind, name, &json!({"metadata": {"annotations": {"poked": version}}}));
        eventually("another pass", || self.host.passes() > before);
        self.host.wait_until_at_rest();
    }

    /// A host that remembers nothing looks at every parent again, and writes nothing at all.
    #[track_caller]
    pub fn assert_no_writes_after_restart(&mut self) {
        assert_eq!(self.host.writes_of_a_restart(), NOTHING);
    }

    /// The names of the objects of a kind, in order.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).iter().map(|object| name_of(object).to_owned()).collect()
    }
}

pub const NOTHING: [&str; 0] = [];
