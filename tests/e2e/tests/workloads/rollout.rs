use crate::fixtures::*;
use std::collections::BTreeMap;
use windlass_e2e::*;

const PROMOTE: &str = "rollout.windlass.dev/promote";
const UNDO: &str = "rollout.windlass.dev/undo";

/// A Rollout of two replicas that runs the image `a`.
fn running(prefix: &str, spec: Value) -> (Namespace, Host) {
    let (ns, host) = hosted(prefix, &["rollout", "replicaset"]);
    ns.create(&workload("Rollout", 2, spec));
    wait_for_state(&ns, "Reconciled");
    (ns, host)
}

fn blue_green(settings: Value) -> Value {
    let active = json!({"name": "active", "spec": {"ports": [{"port": 80}]}});
    let mut all = json!({"activeService": active, "previewService": {"name": "preview"}});
    merge(&mut all, settings);
    json!({"strategy": {"type": "BlueGreen", "blueGreen": all}})
}

#[track_caller]
fn wait_for_state(ns: &Namespace, reason: &str) -> Value {
    ns.wait_for("Rollout", "web", |web| {
        web["status"]["observedGeneration"] == web["metadata"]["generation"]
            && condition(web, "Ready")["reason"] == reason
    })
}

fn annotate(ns: &Namespace, key: &str, value: &str) {
    ns.patch("Rollout", "web", &json!({"metadata": {"annotations": {key: value}}}));
}

fn undo(ns: &Namespace, revision: &str) {
    annotate(ns, UNDO, revision);
    ns.wait_for("Rollout", "web", |web| {
        web["metadata"]["annotations"][UNDO].is_null() && web["status"]["observedUndo"].is_null()
    });
}

/// Short enough to wait for, so it is set only while a revision is stuck.
fn set_deadline(ns: &Namespace, seconds: i64) -> Value {
    ns.patch("Rollout", "web", &json!({"spec": {"progressDeadlineSeconds": seconds}}))
}

fn selects(service: &Value, set: &Value) -> bool {
    service["spec"]["selector"][HASH] == set["metadata"]["labels"][HASH]
}

#[track_caller]
fn wait_until_selected(ns: &Namespace, service: &str, image: &str) {
    let set = set_of(ns, image);
    ns.wait_for("Service", service, |service| selects(service, &set));
}

#[test]
fn a_missed_deadline_rolls_back_without_touching_the_spec() {
    let (ns, mut host) = running("rollback", rolling(1, 1));
    ns.patch("Rollout", "web", &with_image(BROKEN));
    set_of(&ns, BROKEN);
    let asked = set_deadline(&ns, 1);
    wait_for_state(&ns, "RolledBack");
    ns.wait_for_event("web", "RollingBack");
    let web = wait_until_running(&ns, "Rollout", "a");
    assert_eq!((&web["spec"], &web["metadata"]["generation"]), (&asked["spec"], &asked["metadata"]["generation"]));
    assert!(has_condition(&web, "Stalled", "True") && has_condition(&web, "Available", "True"), "{web}");

    // Neither a restart nor a change outside the template tries the broken revision again.
    host.restart();
    set_deadline(&ns, 600);
    ns.kubectl(&["scale", "rollout/web", "--replicas=3"]);
    wait_until_running(&ns, "Rollout", "a");
    let scale = ns.get("Rollout", "web/scale");
    assert_eq!(scale["status"], json!({"replicas": 3, "selector": "app=web"}));

    ns.patch("Rollout", "web", &with_image("b"));
    wait_until_running(&ns, "Rollout", "b");
    assert_eq!(wait_for_state(&ns, "Reconciled")["status"]["rollback"], Value::Null);
}

#[test]
fn without_auto_rollback_a_failure_stays_until_it_is_undone() {
    let (ns, _host) = running("undo", json!({"autoRollback": false}));
    ns.patch("Rollout", "web", &with_image("b"));
    wait_until_running(&ns, "Rollout", "b");
    ns.patch("Rollout", "web", &with_image(BROKEN));
    set_deadline(&ns, 1);
    wait_for_state(&ns, "ProgressDeadlineExceeded");
    set_deadline(&ns, 600);

    undo(&ns, "99");
    ns.wait_for_event("web", "UndoRevisionNotFound");
    assert_eq!(set_of(&ns, BROKEN)["spec"]["replicas"], 1);
    undo(&ns, "previous");
    wait_until_running(&ns, "Rollout", "b");
    undo(&ns, "1");
    let web = wait_until_running(&ns, "Rollout", "a");
    assert_eq!((image_of(&web), &web["status"]["currentRevision"]), (BROKEN, &json!(5)));

    // Undoing to the spec's own revision tries it again.
    undo(&ns, "3");
    assert_eq!(wait_for_state(&ns, "RollingOut")["status"]["rollback"], Value::Null);
}

#[test]
fn manual_promotion_moves_the_active_service_for_that_revision_only() {
    let (ns, host) = running("manual", blue_green(json!({"autoPromote": false, "scaleDownDelaySeconds": 3600})));
    ns.patch("Rollout", "web", &with_image("b"));
    wait_for_state(&ns, "AwaitingPromotion");
    wait_until_selected(&ns, "preview", "b");
    assert!(selects(&ns.get("Service", "active"), &set_of(&ns, "a")));

    annotate(&ns, PROMOTE, "2");
    wait_until_selected(&ns, "active", "b");
    let web = wait_for_state(&ns, "Reconciled");
    assert_eq!((&web["status"]["stableRevision"], &set_of(&ns, "a")["spec"]["replicas"]), (&json!(2), &json!(2)));
    let selector = web["status"]["selector"].as_str().unwrap();
    assert_eq!(ns.list_labelled("Pod", selector).iter().map(image_of).collect::<Vec<_>>(), ["b", "b"]);

    ns.patch("Rollout", "web", &with_image("c"));
    wait_for_state(&ns, "AwaitingPromotion");
    host.wait_until_at_rest();
    assert!(selects(&ns.get("Service", "active"), &set_of(&ns, "b")));

    // The old side is still up, so going back to it needs no new Pod.
    let generation = set_of(&ns, "a")["metadata"]["generation"].clone();
    undo(&ns, "1");
    wait_until_selected(&ns, "active", "a");
    assert_eq!(
        (&set_of(&ns, "a")["metadata"]["generation"], &set_of(&ns, "c")["spec"]["replicas"]),
        (&generation, &json!(0))
    );
}

#[test]
fn the_active_service_only_ever_selects_a_ready_side() {
    let (ns, mut host) = hosted("blue-green", &["rollout", "replicaset"]);
    let (pods, services) = (ns.watch("Pod"), ns.watch("Service"));
    ns.create(&workload("Rollout", 3, blue_green(json!({"scaleDownDelaySeconds": 2}))));
    wait_until_selected(&ns, "active", "a");

    ns.patch("Rollout", "web", &with_image(BROKEN));
    wait_until_selected(&ns, "preview", BROKEN);
    set_deadline(&ns, 1);
    wait_for_state(&ns, "RolledBack");
    wait_until_selected(&ns, "preview", "a");
    set_deadline(&ns, 600);

    let released = std::time::Instant::now();
    ns.patch("Rollout", "web", &with_image("b"));
    wait_until_selected(&ns, "active", "b");
    ns.wait_for("ReplicaSet", name_of(&set_of(&ns, "a")), |set| set["spec"]["replicas"] == 0);
    assert!(released.elapsed().as_secs() >= 2, "the old side went before its delay");
    ns.patch("Rollout", "web", &with_image("c"));
    set_of(&ns, "c");
    host.restart();
    wait_until_running(&ns, "Rollout", "c");

    // One etcd numbers the changes of both kinds, so they can be put in one order.
    ns.create(&pod("end", json!({"schedulerName": "none", "containers": [{"name": "app", "image": "a"}]})));
    ns.patch("Service", "preview", &json!({"metadata": {"labels": {"end": "true"}}}));
    let mut events = pods.until(|event| name_of(&event["object"]) == "end");
    events.extend(services.until(|event| event["object"]["metadata"]["labels"]["end"] == "true"));
    events
        .sort_by_key(|event| event["object"]["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap());
    let (mut objects, mut sides) = (BTreeMap::new(), Vec::new());
    for event in &events {
        objects.insert(name_of(&event["object"]), &event["object"]);
        let Some(active) = objects.get("active") else { continue };
        let ready: Vec<_> = objects.values().filter(|pod| is_ready(pod) && selects(active, pod)).collect();
        assert_eq!(ready.len(), 3, "after {event}");
        sides.push(image_of(ready[0]));
    }
    sides.dedup();
    assert_eq!(sides, ["a", "b", "c"]);
}

#[test]
fn switching_to_blue_green_and_pausing_replace_no_pod() {
    let (ns, mut host) = running("switch", json!({"revisionHistoryLimit": 0}));
    ns.patch("Rollout", "web", &json!({"spec": blue_green(json!({"scaleDownDelaySeconds": 0}))}));
    wait_until_selected(&ns, "active", "a");
    ns.patch("Rollout", "web", &json!({"spec": {"paused": true}}));
    ns.patch("Rollout", "web", &with_image("b"));
    wait_for_state(&ns, "RolloutPaused");
    assert_eq!((ns.list("ReplicaSet").len(), &set_of(&ns, "a")["metadata"]["generation"]), (1, &json!(1)));

    ns.patch("Rollout", "web", &json!({"spec": {"paused": false}}));
    wait_until_running(&ns, "Rollout", "b");
    eventually("the history to be pruned", || ns.list("ReplicaSet").len() == 1 && ns.list("Pod").len() == 2);
    assert_restart_is_quiet(&mut host, &ns);
}

#[test]
fn bad_specs_are_refused_or_reported() {
    let (ns, _host) = running("invalid", json!({}));
    for (spec, complaint) in [
        (json!({"selector": {"matchLabels": {"app": "other"}}}), "cannot be changed"),
        (json!({"strategy": {"type": "BlueGreen"}}), "blueGreen must be set"),
        (blue_green(json!({"previewService": {"name": "active"}})), "different names"),
        (rolling("many", 1), "maxSurge"),
        (rolling(1, -1), "maxUnavailable"),
        (json!({"minReadySeconds": 600}), "greater than minReadySeconds"),
    ] {
        let error = ns.try_patch("Rollout", "web", &json!({"spec": spec})).unwrap_err();
        assert!(error.message.contains(complaint), "{error:?}");
    }
    ns.patch("Rollout", "web", &with_image(""));
    let web = ns.wait_for("Rollout", "web", |web| condition(web, "Progressing")["reason"] == "ReplicaSetCreateError");
    assert!(condition(&web, "Stalled")["message"].as_str().unwrap().contains("image"), "{web}");
    assert_eq!(
        (&condition(&web, "Ready")["reason"], &web["status"]["availableReplicas"]),
        (&json!("ChildInvalid"), &json!(2))
    );
    set_deadline(&ns, 1);
    wait_for_state(&ns, "RolledBack");
}
