//! What the differential test cannot provoke or compare.

use crate::fixtures::*;
use windlass_e2e::*;

fn pod_writes(host: &Host, verb: &str) -> usize {
    host.requests().iter().filter(|request| request.resource == "pods" && request.verb == verb).count()
}

fn scale(ns: &Namespace, replicas: i64) {
    ns.patch("ReplicaSet", "web", &json!({"spec": {"replicas": replicas}}));
    ns.wait_for("ReplicaSet", "web", |set| {
        set["status"]["observedGeneration"] == set["metadata"]["generation"] && set["status"]["replicas"] == replicas
    });
}

#[test]
fn a_watch_that_lags_causes_no_extra_create_or_delete() {
    let (ns, proxy) = (cluster().namespace("lag"), cluster().proxy());
    let host = ns.host().proxy(&proxy).plugin("replicaset").start();
    let held = proxy.hold_events("pods");
    ns.create(&workload("ReplicaSet", 0, json!({})));
    scale(&ns, 5);
    scale(&ns, 8);
    held.wait_for_hits(1);
    assert_eq!(pod_writes(&host, "create"), 8);
    drop(held);

    ns.wait_for("ReplicaSet", "web", |set| set["status"]["readyReplicas"] == 8);
    let held = proxy.hold_events("pods");
    scale(&ns, 6);
    scale(&ns, 3);
    drop(held);
    eventually("three Pods to be left", || ns.list("Pod").len() == 3);
    host.wait_until_at_rest();
    assert_eq!((pod_writes(&host, "create"), pod_writes(&host, "delete")), (8, 5));
}

#[test]
fn a_create_whose_answer_is_lost_is_not_repeated() {
    let (ns, proxy) = (cluster().namespace("lost"), cluster().proxy());
    let host = ns.host().proxy(&proxy).plugin("replicaset").start();
    let _held = proxy.hold_events("pods");
    let lost =
        proxy.inject_times(1, Fault::SwallowResponse, |request| request.resource == "pods" && request.is_write());
    ns.create(&workload("ReplicaSet", 3, json!({})));
    ns.wait_for("ReplicaSet", "web", |set| set["status"]["replicas"] == 3 && set["status"]["conditions"].is_null());
    assert_eq!((lost.hits(), pod_writes(&host, "create"), ns.list("Pod").len()), (1, 3, 3));
}

#[test]
fn a_refused_create_is_reported_and_retried_with_back_off() {
    let (ns, host) = hosted("refused", &["replicaset"]);
    ns.create(&workload("ReplicaSet", 50, json!({"template": {"spec": {"serviceAccountName": "later"}}})));
    let set = ns.wait_for("ReplicaSet", "web", |set| has_condition(set, "ReplicaFailure", "True"));
    assert!(condition(&set, "ReplicaFailure")["message"].as_str().unwrap().contains("later"), "{set}");
    ns.wait_for_event("web", "FailedCreate");
    host.wait_until_at_rest();
    assert!(pod_writes(&host, "create") < 50, "there was no slow start");
}

#[test]
fn a_refused_delete_is_reported() {
    let (ns, proxy) = (cluster().namespace("undeletable"), cluster().proxy());
    let _host = ns.host().proxy(&proxy).plugin("replicaset").start();
    ns.create(&workload("ReplicaSet", 0, json!({})));
    scale(&ns, 1);
    let refusal = proxy.inject(Fault::Status(403), |request| request.method == "DELETE");
    ns.patch("ReplicaSet", "web", &json!({"spec": {"replicas": 0}}));
    ns.wait_for("ReplicaSet", "web", |set| condition(set, "ReplicaFailure")["reason"] == "FailedDelete");
    drop(refusal);
    ns.wait_for("ReplicaSet", "web", |set| set["status"]["replicas"] == 0 && set["status"]["conditions"].is_null());
}
