//! The scripted scenarios. Every step ends with the two sides compared.

use super::Pair;
use crate::fixtures::*;
use windlass_e2e::*;

macro_rules! named {
    ($($script:ident),* $(,)?) => { &[$((stringify!($script), $script)),*] };
}

type Named = (&'static str, fn(&Pair));

pub const ALL: &[Named] = named![
    new_deployment,
    rolling_update,
    no_surge,
    percentages_round_apart,
    recreate,
    recreate_waits_for_terminating_pods,
    rollover,
    strategy_change,
    pause_and_resume,
    created_paused,
    scaling_while_paused,
    scaling_mid_rollout,
    scale_to_zero,
    hash_collision,
    failed_progress,
    no_deadline,
    overlapping_deployments,
    available_condition,
    history_limit,
    revision_reuse,
    legacy_rollback,
    set_adoption,
    set_release,
    terminating_deployment,
    orphaning_delete,
    pod_quota,
    set_quota,
    unusual_template,
    pod_adoption_and_release,
    finished_and_terminating_pods,
    pod_deletion_cost,
    surplus_adopted_pods,
    template_edit_leaves_pods,
];

fn annotate(pair: &Pair, key: &str, value: &str) {
    pair.patch("Deployment", "web", json!({"metadata": {"annotations": {key: value}}}));
}

fn patch_set(pair: &Pair, image: &str, patch: Value) {
    pair.step(&patch.to_string(), |ns| drop(ns.patch("ReplicaSet", name_of(&set_of(ns, image)), &patch)));
}

fn active_pods(pair: &Pair) -> Vec<String> {
    pair.plugins().list("Pod").iter().filter(|pod| is_active(pod)).map(|pod| name_of(pod).into()).collect()
}

fn set_quota_to(pair: &Pair, resource: &str, limit: &str) {
    pair.step(&format!("quota {limit}"), |ns| {
        let spec = json!({"hard": {resource: limit}});
        ns.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": spec}));
        ns.wait_for("ResourceQuota", "q", |quota| {
            quota["status"]["hard"][resource] == limit && !quota["status"]["used"][resource].is_null()
        });
    });
}

fn new_deployment(pair: &Pair) {
    let mut web = workload("Deployment", 3, json!({}));
    web["metadata"]["annotations"] = json!({"team": "a", "kubectl.kubernetes.io/last-applied-configuration": "{}"});
    pair.create(web).sizes(&[("a", 3)]);
    annotate(pair, "team", "b");
}

fn rolling_update(pair: &Pair) {
    pair.deploy(4, rolling(1, 0)).image("b").sizes(&[("a", 0), ("b", 4)]);
    pair.image(BROKEN).sizes(&[("a", 0), ("b", 4), (BROKEN, 1)]);
}

fn no_surge(pair: &Pair) {
    pair.deploy(3, rolling(0, "10%")).image(BROKEN).sizes(&[("a", 2), (BROKEN, 1)]).image("b");
}

fn percentages_round_apart(pair: &Pair) {
    pair.deploy(5, rolling("30%", "30%")).image(BROKEN).sizes(&[("a", 4), (BROKEN, 3)]);
    pair.spec(rolling("100%", "100%")).sizes(&[("a", 0), (BROKEN, 5)]);
}

fn recreate(pair: &Pair) {
    pair.deploy(2, json!({"strategy": {"type": "Recreate"}})).image(BROKEN).sizes(&[("a", 0), (BROKEN, 2)]);
    pair.scale(3).image("a").sizes(&[("a", 3), (BROKEN, 0)]);
}

fn recreate_waits_for_terminating_pods(pair: &Pair) {
    let spec = json!({"strategy": {"type": "Recreate"}, "template": {"spec": {"nodeName": "silent"}}});
    pair.deploy(2, spec).image("b").sizes(&[("a", 0)]);
    pair.step("end the Pods", |ns| ns.list("Pod").iter().for_each(|pod| force_delete(ns, name_of(pod))));
    pair.sizes(&[("a", 0), ("b", 2)]);
}

fn rollover(pair: &Pair) {
    pair.deploy(4, rolling(1, 1)).image("nonexistent-1").image("nonexistent-2");
    pair.sizes(&[("a", 3), ("nonexistent-1", 0), ("nonexistent-2", 2)]).image("b");
}

fn strategy_change(pair: &Pair) {
    pair.deploy(3, rolling(1, 1)).image(BROKEN);
    // With the same template, the built-in controller can miss the last old Pod's going, and stop half way.
    let mut change = with_image("b");
    change["spec"]["strategy"] = json!({"type": "Recreate", "rollingUpdate": null});
    pair.patch("Deployment", "web", change).sizes(&[("a", 0), ("b", 3), (BROKEN, 0)]);
}

fn pause_and_resume(pair: &Pair) {
    pair.deploy(2, json!({}))
        .spec(rolling(2, 0))
        .pause(true)
        .image("b")
        .sizes(&[("a", 2)])
        .pause(false)
        .sizes(&[("a", 0), ("b", 2)]);
}

fn created_paused(pair: &Pair) {
    pair.deploy(2, json!({"paused": true})).sizes(&[]).pause(false).sizes(&[("a", 2)]);
}

fn scaling_while_paused(pair: &Pair) {
    pair.deploy(2, rolling(1, 1)).pause(true).scale(4).sizes(&[("a", 4)]);
    pair.pause(false).image(BROKEN).pause(true).scale(7).sizes(&[("a", 5), (BROKEN, 3)]).pause(false);
}

fn scaling_mid_rollout(pair: &Pair) {
    pair.deploy(10, rolling(3, 2)).image(BROKEN).sizes(&[("a", 8), (BROKEN, 5)]);
    pair.scale(15).sizes(&[("a", 11), (BROKEN, 7)]).scale(4).scale(0).sizes(&[("a", 0), (BROKEN, 0)]);
}

fn scale_to_zero(pair: &Pair) {
    pair.deploy(2, json!({})).scale(0).image("b").scale(2).sizes(&[("a", 0), ("b", 2)]);
}

fn hash_collision(pair: &Pair) {
    pair.deploy(1, json!({}));
    patch_set(pair, "a", with_image("edited"));
    pair.sizes(&[("a", 1), ("edited", 0)]);
    assert_eq!(pair.plugins().get("Deployment", "web")["status"]["collisionCount"], 1);
}

fn failed_progress(pair: &Pair) {
    pair.deploy(2, json!({})).image(BROKEN).spec(json!({"progressDeadlineSeconds": 1}));
    pair.reaches("Progressing", "ProgressDeadlineExceeded").spec(json!({"progressDeadlineSeconds": 600}));
    pair.pause(true).pause(false).image("b").reaches("Progressing", "NewReplicaSetAvailable");
}

fn no_deadline(pair: &Pair) {
    pair.deploy(1, json!({})).spec(json!({"progressDeadlineSeconds": i32::MAX})).pause(true);
    assert_eq!(condition(&pair.plugins().get("Deployment", "web"), "Progressing"), &Value::Null);
}

fn overlapping_deployments(pair: &Pair) {
    let mut other = workload("Deployment", 2, json!({"template": {"metadata": {"labels": {"other": "true"}}}}));
    other["metadata"]["name"] = "other".into();
    pair.deploy(1, json!({})).create(other).scale(3).sizes(&[("a", 2), ("a", 3)]);
}

fn available_condition(pair: &Pair) {
    pair.deploy(2, json!({"minReadySeconds": 500})).reaches("Available", "MinimumReplicasUnavailable");
    pair.spec(json!({"minReadySeconds": 1})).reaches("Available", "MinimumReplicasAvailable");
    pair.spec(json!({"minReadySeconds": 500})).image("b").sizes(&[("a", 2), ("b", 1)]);
}

fn history_limit(pair: &Pair) {
    pair.deploy(1, json!({"revisionHistoryLimit": 1})).image("b").image("c").sizes(&[("b", 0), ("c", 1)]);
    pair.image(BROKEN).spec(json!({"revisionHistoryLimit": 0})).sizes(&[("b", 0), ("c", 1), (BROKEN, 1)]);
    pair.pause(true).sizes(&[("c", 1), (BROKEN, 1)]);
}

fn revision_reuse(pair: &Pair) {
    pair.deploy(1, json!({})).image("b").image("a").image("b");
    pair.step("undo", |ns| drop(ns.kubectl(&["rollout", "undo", "deployment/web"]))).sizes(&[("a", 1), ("b", 0)]);
    let annotations = &set_of(pair.plugins(), "a")["metadata"]["annotations"];
    assert_eq!(annotations["deployment.kubernetes.io/revision-history"], "1,3");
}

fn legacy_rollback(pair: &Pair) {
    pair.deploy(1, json!({})).image("b");
    annotate(pair, "kubernetes.io/change-cause", "b");
    for (revision, a) in [("9", 0), ("1", 1), ("0", 0)] {
        annotate(pair, "deprecated.deployment.rollback.to", revision);
        pair.sizes(&[("a", a), ("b", 1 - a)]);
    }
}

fn set_adoption(pair: &Pair) {
    let mut set = workload("ReplicaSet", 2, json!({"template": {"metadata": {"labels": {"by": "hand"}}}}));
    set["metadata"] =
        json!({"name": "old", "labels": {"app": "web"}, "annotations": {REVISION: "3546343826724305832"}});
    merge(&mut set, with_image("old"));
    pair.create(set).deploy(2, json!({})).sizes(&[("a", 2), ("old", 0)]);
    assert_eq!(pair.plugins().get("Deployment", "web")["metadata"]["annotations"][REVISION], "3546343826724305833");
}

fn set_release(pair: &Pair) {
    pair.deploy(1, json!({}));
    patch_set(pair, "a", json!({"metadata": {"labels": {"app": "other"}}}));
    pair.sizes(&[("a", 1), ("a", 1)]);
    assert_eq!(pair.plugins().get("Deployment", "web")["status"]["collisionCount"], 1);
}

fn terminating_deployment(pair: &Pair) {
    pair.deploy(1, json!({})).patch("Deployment", "web", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    pair.step("delete", |ns| ns.delete("Deployment", "web")).image("b").sizes(&[("a", 1)]);
    patch_set(pair, "a", json!({"spec": {"replicas": 2}}));
    assert_eq!(pair.plugins().get("Deployment", "web")["status"]["replicas"], 2);
}

fn orphaning_delete(pair: &Pair) {
    pair.deploy(2, json!({}));
    let pods = active_pods(pair);
    pair.step("orphan", |ns| {
        ns.delete_with("Deployment", "web", &json!({"propagationPolicy": "Orphan"})).unwrap();
        ns.wait_until_gone("Deployment", "web");
    });
    pair.deploy(2, json!({})).sizes(&[("a", 2)]);
    assert_eq!(active_pods(pair), pods);
    pair.step("delete", |ns| {
        ns.delete("Deployment", "web");
        eventually("the Pods to go", || ns.list("Pod").is_empty());
    });
}

fn pod_quota(pair: &Pair) {
    set_quota_to(pair, "pods", "1");
    pair.deploy(3, json!({})).reaches("ReplicaFailure", "FailedCreate").scale(1);
    assert_eq!(condition(&pair.plugins().get("Deployment", "web"), "ReplicaFailure"), &Value::Null);
}

fn set_quota(pair: &Pair) {
    set_quota_to(pair, "count/replicasets.apps", "1");
    pair.deploy(1, json!({}));
    pair.step("a refused set, and back", |ns| {
        ns.patch("Deployment", "web", &with_image("b"));
        ns.wait_for("Deployment", "web", |web| condition(web, "Progressing")["reason"] == "ReplicaSetCreateError");
        ns.patch("Deployment", "web", &with_image("a"));
    });
    pair.sizes(&[("a", 1)]);
}

/// The API server allows all of this, and server-side apply does not.
fn unusual_template(pair: &Pair) {
    let env = json!([{"name": "TWICE", "value": "1"}, {"name": "TWICE", "value": "2"}]);
    let container =
        json!({"name": "app", "image": "a", "env": env, "ports": [{"containerPort": 80}, {"containerPort": 80}]});
    let spec = json!({"containers": [container], "volumes": [{"name": "scratch", "emptyDir": {}}]});
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    pair.deploy(1, json!({"selector": selector, "template": {"spec": spec}})).scale(2).sizes(&[("a", 2)]);
}

fn pod_adoption_and_release(pair: &Pair) {
    pair.step("a Pod with another owner", |ns| {
        let owner = ns.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}}));
        let mut stray = pod("stray", pod_spec("stray"));
        stray["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid_of(&owner)}]);
        ns.create(&stray);
    });
    pair.create(workload("ReplicaSet", 2, json!({})));
    assert_eq!(active_pods(pair).len(), 2);
    pair.patch("Pod", "stray", json!({"metadata": {"labels": {"app": "other"}}}));
    assert_eq!(active_pods(pair).len(), 3);
}

fn finished_and_terminating_pods(pair: &Pair) {
    let names = ["failed", "succeeded", "terminating"];
    let silent = json!({"nodeName": "silent", "containers": [{"name": "app", "image": "a"}]});
    pair.step("Pods", |ns| names.into_iter().for_each(|name| drop(ns.create(&pod(name, silent.clone())))));
    pair.create(workload("ReplicaSet", 3, json!({})));
    pair.step("end them", |ns| {
        ns.patch("Pod", "failed/status", &json!({"status": {"phase": "Failed"}}));
        ns.patch("Pod", "succeeded/status", &json!({"status": {"phase": "Succeeded"}}));
        ns.delete("Pod", "terminating");
    });
    assert_eq!((active_pods(pair).len(), pair.plugins().list("Pod").len()), (3, 6));
    pair.patch("ReplicaSet", "web/scale", json!({"spec": {"replicas": 0}}));
    assert_eq!(pair.plugins().list("Pod").len(), 3);
}

fn pod_deletion_cost(pair: &Pair) {
    pair.step("Pods", |ns| {
        for (name, cost) in [("dear", "100"), ("cheap", "-5"), ("plain", "0")] {
            let mut pod = pod(name, pod_spec("a"));
            pod["metadata"]["annotations"] = json!({"controller.kubernetes.io/pod-deletion-cost": cost});
            ns.create(&pod);
        }
    });
    pair.create(workload("ReplicaSet", 2, json!({}))).patch("ReplicaSet", "web", json!({"spec": {"replicas": 1}}));
    assert_eq!(active_pods(pair), ["dear"]);
}

fn surplus_adopted_pods(pair: &Pair) {
    let unscheduled = json!({"containers": [{"name": "app", "image": "a"}]});
    pair.create(pod("ready", pod_spec("a"))).create(workload("ReplicaSet", 1, json!({})));
    pair.step("two more Pods", |ns| {
        ns.create(&pod("unscheduled", unscheduled.clone()));
        ns.create(&pod("pending", pod_spec(BROKEN)));
        eventually("the surplus to go", || ns.list("Pod").len() == 1);
    });
    assert_eq!(active_pods(pair), ["ready"]);
}

fn template_edit_leaves_pods(pair: &Pair) {
    let mut edit = with_image("b");
    merge(&mut edit, json!({"spec": {"replicas": 3, "template": {"metadata": {"labels": {"new": "true"}}}}}));
    pair.create(workload("ReplicaSet", 2, json!({}))).patch("ReplicaSet", "web", edit);
    assert_eq!(pair.plugins().get("ReplicaSet", "web")["status"]["fullyLabeledReplicas"], 1);
}
