//! Pods name their Node, so no scheduler is involved. A host of its own runs node-sim for both sides.

use super::Bench;
use crate::results::Results;
use crate::{usage, workload};
use std::time::{Duration, Instant};
use windlass_e2e::{Namespace, json};

pub fn run(bench: &Bench, results: &mut Results) {
    let (cluster, pods) = (bench.cluster(), bench.scaled(1000));
    let labels = json!({"windlass.dev/simulated": "true"});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "simulated", "labels": labels}}));
    for subject in bench.interleave(vec!["windlass", "kube-controller-manager"]) {
        let ns = cluster.namespace("rollout");
        let kubelet = ns.host().plugin("node-sim").start();
        let host = (subject == "windlass").then(|| ns.host().plugin("deployment").plugin("replicaset").start());
        if host.is_none() {
            cluster.start_controllers("deployment,replicaset");
        }
        let pid = host.as_ref().map_or_else(|| cluster.pid(subject), |host| host.process().id());

        roll_out(&ns, pods, "nginx:latest");
        usage::wait_until_idle(pid);
        let cpu = usage::cpu_ms(pid);
        let elapsed = roll_out(&ns, pods, "nginx:stable");
        results.add("rollout-time", &format!("Rolling update of {pods} Pods (s)"), subject, elapsed.as_secs_f64());
        let title = format!("Controller CPU for a rolling update of {pods} Pods (s)");
        results.add("rollout-cpu", &title, subject, (usage::cpu_ms(pid) - cpu) / 1000.0);

        drop((host, kubelet));
        cluster.stop_controllers();
        workload::clear(&ns, &["Deployment", "ReplicaSet", "Pod", "v1/Event"]);
    }
}

/// Until `kubectl rollout status` would return.
fn roll_out(ns: &Namespace, pods: usize, image: &str) -> Duration {
    let (changes, started, labels) = (ns.watch("Deployment"), Instant::now(), json!({"app": "web"}));
    let pod = json!({"nodeName": "simulated", "containers": [{"name": "web", "image": image}]});
    let deployment = ns.apply(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": pods, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }));
    changes.until(|event| {
        let status = &event["object"]["status"];
        status["observedGeneration"].as_u64() >= deployment["metadata"]["generation"].as_u64()
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == pods)
    });
    started.elapsed()
}
