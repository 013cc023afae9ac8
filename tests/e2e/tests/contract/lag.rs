//! Watches that lag or go silent, and answers that are lost.

use std::time::Duration;
use windlass_e2e::stage::*;

#[test]
fn the_guest_sees_its_own_status_while_the_watch_lags() {
    let (stage, proxy) = Stage::proxied("status-lag", &puppet(json!({"reads": [kind("ConfigMap")]})));
    stage.settle(
        "a",
        json!({
            "reads": {"gate": kind_with("ConfigMap", json!({"name": "gate"}))},
            "status": {"gate": "${/reads/gate/0/data/key}", "before": "${/parent/status/gate}"},
            "outcome": {"$if": "/reads/gate", "else": {"waiting": {"reason": "Closed", "message": ""}}},
        }),
    );
    let _lag = proxy.hold_events("shows");
    stage.apply(&config_map("gate", "one"));
    let first = stage.wait_for_status("a", "gate", json!("one"));
    assert!(has_condition(&first, "Ready", "True"));

    // Transition times are in whole seconds.
    std::thread::sleep(Duration::from_millis(1100));
    stage.apply(&config_map("gate", "two"));
    let second = stage.wait_for_status("a", "gate", json!("two"));
    assert_eq!(second["status"]["before"], "one");
    assert_eq!(condition(&second, "Ready"), condition(&first, "Ready"));
    assert!(stage.host.take_writes().iter().all(|write| write.code < 300), "a write used a stale version");
}

#[test]
fn a_lagging_watch_causes_no_second_generated_child() {
    let (stage, proxy) = Stage::proxied("create-lag", &managing(&["ConfigMap"]));
    let lag = proxy.hold_events("configmaps");
    stage.settle("a", herd(3));
    stage.poke("Show", "a");
    assert_eq!(stage.get("Show", "a")["status"]["own"], json!(stage.names("ConfigMap")));

    drop(lag);
    stage.poke("Show", "a");
    assert_eq!((stage.take_writes().len(), stage.list("ConfigMap").len()), (3, 3));
}

#[test]
fn a_lagging_watch_shows_no_ghost_of_a_deleted_child() {
    let (stage, proxy) = Stage::proxied("delete-lag", &managing(&["ConfigMap"]));
    let reads = json!({"own": {"children": kind("ConfigMap")}});
    let script = |children| json!({"reads": reads, "children": children, "status": {"own": names_in("own")}});
    // Both the create and the delete happen behind the watch's back, which then replays them.
    let lag = proxy.hold_events("configmaps");
    stage.settle("a", script(json!([config_map("c", "1")])));
    stage.settle("a", script(json!([])));
    stage.poke("Show", "a");
    assert_eq!(stage.get("Show", "a")["status"]["own"], json!([]));

    let statuses = stage.watch("Show");
    drop(lag);
    stage.poke("Show", "a");
    assert!(statuses.drain().iter().all(|event| event["object"]["status"]["own"] == json!([])));
    assert_eq!(stage.take_writes(), ["patch configmaps c", "delete configmaps c"]);
}

#[test]
fn a_create_whose_answer_is_lost_is_not_repeated() {
    let (stage, proxy) = Stage::proxied("lost", &managing(&["ConfigMap"]));
    let _lag = proxy.hold_events("configmaps");
    let generates = |request: &ProxiedRequest| request.json()["metadata"]["generateName"] == "herd-";
    let lost = proxy.inject_times(1, Fault::SwallowResponse, generates);
    stage.show("a", herd(2));
    stage.wait_for("Show", "a", |show| show["status"]["own"].as_array().is_some_and(|own| own.len() >= 2));
    stage.host.wait_until_at_rest();
    assert_eq!((lost.hits(), stage.list("ConfigMap").len()), (1, 2));
}

#[test]
fn a_silent_watch_is_noticed_and_reopened() {
    let (ns, proxy) = (cluster().namespace("silent"), cluster().proxy());
    let stage = Stage::custom(ns, &managing(&["ConfigMap"]), |host| host.proxy(&proxy).arg("--watch-idle-timeout=3s"));
    stage.show("a", json!({"children": [config_map("c", "one")]}));
    stage.wait_for_reason("a", "Reconciled");

    proxy.silence_watches("configmaps");
    proxy.silence_watches("shows");
    stage.delete("ConfigMap", "c");
    stage.show("b", json!({}));
    stage.wait_for("ConfigMap", "c", |_| true);
    stage.wait_for_reason("b", "Reconciled");
}

#[test]
fn changes_missed_before_a_relist_wake_their_readers() {
    let (stage, proxy) = Stage::proxied("relist", &puppet(json!({"reads": [kind("ConfigMap")]})));
    stage.apply(&config_map("going", "1"));
    stage.show("a", json!({"reads": {"all": kind("ConfigMap")}, "status": {"all": names_in("all")}}));
    stage.wait_for_status("a", "all", json!(["going"]));

    let lag = proxy.hold_events("configmaps");
    stage.delete("ConfigMap", "going");
    lag.wait_for_hits(1);
    proxy.expire_watches("configmaps");
    drop(lag);
    stage.wait_for_status("a", "all", json!([]));
}

#[test]
fn an_orphaning_delete_holds_while_either_watch_lags() {
    let (stage, proxy) =
        Stage::proxied("orphan-lag", &puppet(json!({"children": [kind("ConfigMap")], "finalizer": true})));
    for resource in ["shows", "configmaps"] {
        stage.settle("a", json!({"children": [config_map(resource, "1")]}));
        let lag = proxy.hold_events(resource);
        stage.delete_with("Show", "a", &json!({"propagationPolicy": "Orphan"})).unwrap();
        stage.wait_for("ConfigMap", resource, |child| owner_of(child).is_null());
        stage.host.wait_until_at_rest();
        drop(lag);
        stage.wait_until_gone("Show", "a");
        assert!(owner_of(&stage.get("ConfigMap", resource)).is_null());
    }
}

#[test]
fn children_that_cannot_be_listed_are_not_taken_for_absent() {
    let (mut stage, proxy) = Stage::proxied("unlistable", &managing(&["ConfigMap"]));
    stage.settle("a", herd(2));
    stage.take_writes();
    let in_namespace = stage.name.clone();
    let unlistable = proxy.inject(Fault::Status(403), move |request| {
        request.resource == "configmaps" && request.namespace == in_namespace && !request.is_write()
    });
    stage.host.respawn();
    stage.wait_for("Show", "a", |show| has_condition(show, "Ready", "False"));
    drop(unlistable);
    stage.wait_for_reason("a", "Reconciled");
    assert_eq!(stage.take_writes(), NOTHING);
}
