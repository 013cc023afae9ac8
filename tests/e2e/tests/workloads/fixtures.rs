use std::sync::{LazyLock, Once};
use windlass_e2e::*;

pub const WITHOUT_BUILT_INS: &str = "*,-deployment,-replicaset";
pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const HASH: &str = "pod-template-hash";
/// An image whose Pods never become ready.
pub const BROKEN: &str = "nonexistent";

/// A control plane with node-sim, a simulated Node `sim`, and a Node `silent` on which nothing ever answers.
pub struct Simulated {
    pub cluster: Cluster,
    _kubelet: Host,
}

impl Simulated {
    pub fn start(controllers: &str) -> Self {
        // Fills the compile cache, or every test's host would compile the same guests at the same time.
        static COMPILED: Once = Once::new();
        COMPILED.call_once(|| {
            for plugin in ["deployment", "node-sim", "replicaset", "rollout", "scheduler"] {
                windlass().arg("inspect").arg(guest(plugin)).run().success();
            }
        });
        let cluster = Cluster::builder().controllers(controllers).start();
        let kubelet = cluster.host().plugin("node-sim").start();
        cluster.create(&simulated_node("sim"));
        cluster.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "silent"}}));
        Self { cluster, _kubelet: kubelet }
    }
}

pub fn cluster() -> &'static Cluster {
    static SHARED: LazyLock<Simulated> = LazyLock::new(|| Simulated::start(WITHOUT_BUILT_INS));
    &SHARED.cluster
}

/// A namespace, and a host that runs these plugins in it.
pub fn hosted(prefix: &str, plugins: &[&str]) -> (Namespace, Host) {
    let ns = cluster().namespace(prefix);
    let host = plugins.iter().fold(ns.host(), |host, plugin| host.plugin(plugin)).start();
    (ns, host)
}

pub fn simulated_node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"windlass.dev/simulated": "true"}}})
}

pub fn pod_spec(image: &str) -> Value {
    json!({"nodeName": "sim", "containers": [{"name": "app", "image": image}]})
}

pub fn pod(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "web"}}, "spec": spec})
}

/// A Deployment, ReplicaSet or Rollout named `web` that runs the image `a`, with `spec` merged in.
pub fn workload(kind: &str, replicas: i64, spec: Value) -> Value {
    let mut object = json!({
        "apiVersion": if kind == "Rollout" { "rollout.windlass.dev/v1alpha1" } else { "apps/v1" },
        "kind": kind,
        "metadata": {"name": "web"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec("a")},
        },
    });
    merge(&mut object["spec"], spec);
    object
}

pub fn merge(target: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) => fields.into_iter().for_each(|(key, value)| merge(&mut target[key], value)),
        other => *target = other,
    }
}

pub fn rolling(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"strategy": {"rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}}})
}

pub fn with_image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}})
}

/// Of a Pod, or of anything with a template.
pub fn image_of(object: &Value) -> &str {
    let spec = object["spec"].pointer("/template/spec").unwrap_or(&object["spec"]);
    spec["containers"][0]["image"].as_str().expect("the object has an image")
}

pub fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_active(pod: &Value) -> bool {
    !is_terminating(pod) && pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed"
}

pub fn is_ready(pod: &Value) -> bool {
    is_active(pod) && condition(pod, "Ready")["status"] == "True"
}

/// The ReplicaSet that runs this image.
#[track_caller]
pub fn set_of(ns: &Api, image: &str) -> Value {
    eventually(&format!("a set of {image}"), || ns.list("ReplicaSet").into_iter().find(|set| image_of(set) == image))
}

/// Waits until `web` has seen its spec and runs exactly its replicas of this image, all available.
#[track_caller]
pub fn wait_until_running(ns: &Api, kind: &str, image: &str) -> Value {
    eventually(&format!("{kind} web to run {image}"), || {
        let object = ns.get(kind, "web");
        let (status, replicas) = (&object["status"], count(&object["spec"]["replicas"]));
        let counted =
            ["replicas", "updatedReplicas", "availableReplicas"].map(|key| count(&status[key])) == [replicas; 3];
        let runs = |set: &Value| count(&set["spec"]["replicas"]) == if image_of(set) == image { replicas } else { 0 };
        let done = status["observedGeneration"] == object["metadata"]["generation"]
            && counted
            && ns.list("ReplicaSet").iter().all(runs);
        if done { Ok(object) } else { Err(status.to_string()) }
    })
}

#[track_caller]
pub fn force_delete(ns: &Api, pod: &str) {
    ns.delete_with("Pod", pod, &json!({"gracePeriodSeconds": 0})).unwrap();
}

#[track_caller]
pub fn assert_restart_is_quiet(host: &mut Host, ns: &Namespace) {
    host.wait_until_at_rest();
    host.take_writes();
    host.restart();
    host.wait_until_at_rest();
    let writes = host.take_writes().into_iter().filter(|write| write.namespace == ns.name);
    assert_eq!(writes.map(|write| write.summary()).collect::<Vec<_>>(), [""; 0], "a restart is not quiet");
}
