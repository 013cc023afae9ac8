//! One namespace, reduced to what both implementations must agree on.

use crate::fixtures::*;
use windlass_e2e::*;

pub const KINDS: [&str; 3] = ["Deployment", "ReplicaSet", "Pod"];

pub struct Snapshot {
    deployments: Vec<Value>,
    sets: Vec<Value>,
    pods: Vec<Value>,
}

impl Snapshot {
    pub fn take(ns: &Namespace) -> Self {
        let [deployments, sets, pods] = KINDS.map(|kind| ns.list(kind));
        Self { deployments, sets, pods }
    }

    /// Whether every status describes what is below it, so that no controller has anything left to notice.
    pub fn settled(&self) -> bool {
        let observed = |object: &Value| object["status"]["observedGeneration"] == object["metadata"]["generation"];
        let pod_settled = |pod: &Value| {
            let lingers =
                pod["metadata"]["deletionGracePeriodSeconds"] == 0 && !pod["metadata"]["finalizers"].is_null();
            pod["spec"]["nodeName"] != "sim"
                || (!pod["status"]["startTime"].is_null() && (!is_terminating(pod) || lingers))
        };
        let set_settled = |set: &Value| {
            let pods = |counts: fn(&Value) -> bool| owned(&self.pods, set).filter(|pod| counts(pod)).count() as i64;
            let [replicas, ready, available] =
                ["replicas", "readyReplicas", "availableReplicas"].map(|key| count(&set["status"][key]));
            let excused = is_terminating(set) || has_condition(set, "ReplicaFailure", "True");
            (replicas, ready) == (pods(is_active), pods(is_ready))
                && (replicas == set["spec"]["replicas"] || excused)
                && (available == ready || count(&set["spec"]["minReadySeconds"]) > 100)
        };
        let deployment_settled = |deployment: &Value| {
            ["replicas", "readyReplicas", "availableReplicas"].into_iter().all(|key| {
                let below: i64 = owned(&self.sets, deployment).map(|set| count(&set["status"][key])).sum();
                count(&deployment["status"][key]) == below
            })
        };
        self.pods.iter().all(pod_settled)
            && self.sets.iter().all(|set| observed(set) && set_settled(set))
            && self.deployments.iter().all(|deployment| observed(deployment) && deployment_settled(deployment))
    }

    /// One line for each object, sorted, with no hash, generated name, time or message.
    pub fn lines(&self) -> Vec<String> {
        let deployments = self
            .deployments
            .iter()
            .map(|deployment| format!("Deployment {} {}", name_of(deployment), describe(deployment)));
        let sets = self.sets.iter().map(|set| format!("ReplicaSet of {} {}", owner(set)["name"], describe(set)));
        let pods = self.pods.iter().map(|pod| {
            let metadata = &pod["metadata"];
            let name = if metadata["generateName"].is_null() { name_of(pod) } else { "*" };
            let set = self.sets.iter().find(|set| owner(pod)["uid"] == uid_of(set));
            let revision = set.map(|set| set["metadata"]["annotations"][REVISION].to_string());
            let owners = metadata["ownerReferences"].as_array().map_or(0, Vec::len);
            let state = (pod["status"]["phase"].as_str(), is_ready(pod), is_terminating(pod));
            format!("Pod {name} {} revision={revision:?} owners={owners} {state:?}", image_of(pod))
        });
        let mut lines: Vec<_> = deployments.chain(sets).chain(pods).collect();
        lines.sort();
        lines
    }
}

fn owner(object: &Value) -> &Value {
    let mut references = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    references.find(|reference| reference["controller"] == true).unwrap_or(&Value::Null)
}

fn owned<'a>(objects: &'a [Value], parent: &'a Value) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(|object| owner(object)["uid"] == uid_of(parent))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn describe(object: &Value) -> Value {
    let mut status = object["status"].as_object().cloned().unwrap_or_default();
    status.remove("observedGeneration");
    for condition in status.remove("conditions").iter().flat_map(|list| list.as_array().unwrap()) {
        // From run to run, the built-in controller may or may not note a new set's first Pods as progress.
        let unnoted = condition["reason"] == "NewReplicaSetCreated" && status.contains_key("updatedReplicas");
        let summary =
            json!([condition["status"], if unnoted { "ReplicaSetUpdated" } else { text(&condition["reason"]) }]);
        status.insert(text(&condition["type"]).into(), summary);
    }
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    // What an empty set was last sized for depends on the path taken, and is never read.
    let unread = |key: &str| object["spec"]["replicas"] == 0 && key.ends_with("-replicas");
    annotations.retain(|key, _| !key.starts_with("windlass.dev/") && !unread(key));
    json!({
        "image": image_of(object),
        "size": object["spec"]["replicas"],
        "minReadySeconds": object["spec"]["minReadySeconds"],
        "annotations": annotations,
        "finalizers": object["metadata"]["finalizers"],
        "status": status,
    })
}
