//! The MyApps exist first, so that only the controller's own requests are timed. Its start-up counts.

use super::Bench;
use crate::contender::Contender;
use crate::results::Results;
use crate::usage;
use crate::workload::{self, CONCURRENCY, KIND};
use windlass_e2e::{Namespace, json, name_of, uid_of};

const BARE: &str = "bare client";

pub fn run(bench: &Bench, results: &mut Results) {
    let apps = bench.scaled(2000);
    let contenders = bench.contenders(&Contender::ALL);
    for subject in bench.interleave(contenders.iter().map(Contender::to_string).chain([BARE.to_owned()]).collect()) {
        let ns = bench.cluster().namespace("converge");
        workload::create(&ns, 0..apps);
        let contender = contenders.iter().find(|contender| contender.to_string() == subject);
        let server_cpu = usage::server_cpu_ms(bench.cluster());
        let (running, elapsed) = workload::converge(&ns, apps, || {
            if contender.is_none() {
                send_only_the_writes(&ns);
            }
            contender.map(|contender| contender.spawn(&ns))
        });
        results.add("converge-time", &format!("Time to converge {apps} MyApps (s)"), &subject, elapsed.as_secs_f64());
        let title = format!("API server and etcd CPU to converge {apps} MyApps (s)");
        results.add(
            "converge-server-cpu",
            &title,
            subject,
            (usage::server_cpu_ms(bench.cluster()) - server_cpu) / 1000.0,
        );
        drop(running);
        workload::check_children(&ns, apps, "nginx:latest");
        workload::clear_myapps(&ns);
    }
}

/// One list, then two applies and a status patch for each MyApp, with no watch and no cache.
fn send_only_the_writes(ns: &Namespace) {
    let apps = ns.list(KIND);
    workload::in_parallel(CONCURRENCY, 0..apps.len(), |index| {
        let (app, name) = (&apps[index], name_of(&apps[index]));
        let (spec, labels) = (&app["spec"], json!({"myapp": name}));
        let owner = json!({"apiVersion": app["apiVersion"], "kind": "MyApp", "name": name, "uid": uid_of(app), "controller": true});
        let metadata =
            |suffix| json!({"name": format!("{name}-{suffix}"), "labels": labels, "ownerReferences": [owner]});
        let container =
            json!({"name": "app-container", "image": spec["image"], "ports": [{"containerPort": spec["port"]}]});
        ns.apply(&json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata("deployment"),
            "spec": {
                "replicas": spec["replicas"],
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            },
        }));
        let ports = [json!({"name": "http", "port": spec["port"], "targetPort": spec["port"]})];
        ns.apply(&json!({
            "apiVersion": "v1", "kind": "Service", "metadata": metadata("service"),
            "spec": {"type": "ClusterIP", "selector": labels, "ports": ports},
        }));
        let ready = json!({
            "type": "Ready", "status": "False", "reason": "WaitingForChildren", "message": "",
            "observedGeneration": 1, "lastTransitionTime": app["metadata"]["creationTimestamp"],
        });
        let status = json!({"observedGeneration": 1, "readyReplicas": 0, "conditions": [ready]});
        ns.patch(KIND, &format!("{name}/status"), &json!({"status": status}));
    });
}
