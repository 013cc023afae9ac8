//! Writes that keep causing themselves, or each other.

use crate::checks::*;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use windlass_e2e::stage::*;

/// Runs `test` while each new generation of a Deployment gets a status, as from the Deployment controller.
fn with_rollouts(api: &Api, test: impl FnOnce()) {
    std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(25)) == Err(RecvTimeoutError::Timeout) {
                let behind = |found: &&Value| found["status"]["observedGeneration"] != found["metadata"]["generation"];
                api.list("Deployment").iter().filter(behind).for_each(|found| finish_rollout(api, name_of(found)));
            }
        });
        test();
    });
}

/// Unchecked, each of these Deployments gets some fifty writes or more in this time.
#[track_caller]
fn assert_slowed_down(stage: &Stage, names: &[&str]) {
    stage.take_writes();
    std::thread::sleep(Duration::from_secs(3));
    let writes = stage.take_writes();
    for name in names {
        let count = writes.iter().filter(|write| write.ends_with(&format!(" {name}"))).count();
        assert!(count < 10, "{count} writes to {name}");
    }
}

fn stamped(name: &str, stamp: &str) -> Value {
    let template = json!({"metadata": {"annotations": {"deployedAt": stamp}}});
    merged(workload("Deployment", name, "one", 1), json!({"spec": {"template": template}}))
}

#[test]
fn the_time_or_a_random_value_in_a_pod_template_is_slowed_down_and_named() {
    let stage = Stage::start("restless", &managing(&["Deployment"]));
    let mut random = workload("Deployment", "random-app", "one", 1);
    random["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "SEED", "value": "${/results/random}"}]);
    let own = json!({"own": {"children": kind("Deployment")}});
    let cases = [
        ("time", json!({"children": [stamped("time-app", "${/nowMs}")]}), "deployedAt"),
        ("random", json!({"do": [{"random": true}], "children": [random]}), "value"),
        ("reading", json!({"reads": own, "children": [stamped("reading-app", "${/nowMs}")]}), "deployedAt"),
    ];
    with_rollouts(&stage, || {
        for (name, script, _) in &cases {
            stage.show(name, script.clone());
        }
        for (name, _, field) in &cases {
            wait_for_report(&stage, name, "NeverSettles", &["Deployment", &format!("{name}-app"), field]);
        }
        assert_slowed_down(&stage, &["time-app", "random-app", "reading-app"]);

        for (name, ..) in &cases {
            stage.show(name, json!({"children": [stamped(&format!("{name}-app"), "never")]}));
        }
        for (name, ..) in &cases {
            stage.wait_for_reason(name, "Reconciled");
        }
    });
    wait_until_none_fails(&stage.host);
}

#[test]
fn a_template_that_follows_a_busy_input_is_not_taken_for_a_loop() {
    let stage =
        Stage::start("follower", &puppet(json!({"children": [kind("Deployment")], "reads": [kind("ConfigMap")]})));
    let input = kind_with("ConfigMap", json!({"name": "input"}));
    with_rollouts(&stage, || {
        stage.show("a", json!({"reads": {"input": input}, "children": [stamped("app", "${/reads/input/0/data/key}")]}));
        for round in (0..30).map(|round| round.to_string()) {
            stage.apply(&config_map("input", &round));
            stage.wait_for("Deployment", "app", |app| {
                app["spec"]["template"]["metadata"]["annotations"]["deployedAt"] == round
            });
        }
        stage.wait_for_reason("a", "Reconciled");
    });
    assert_eq!(warnings(&stage, "a"), NOTHING);
}

/// A plugin that sets the replicas of each Deployment labelled `NAME=WAY`, by `apply`, `merge` or `scale`.
fn scaler(name: &str, replicas: i32) -> Value {
    let (mut controllers, mut scripts) = (vec![], json!({}));
    for (way, verb, subresource) in
        [("apply", "apply", None), ("merge", "merge", None), ("scale", "merge", Some("scale"))]
    {
        let on = subresource.map_or(json!({}), |subresource| json!({"subresource": subresource}));
        let parent = kind_with("Deployment", json!({"labelSelector": {"matchLabels": {name: way}}}));
        let writes = [merged(kind_with("Deployment", json!({"verbs": [verb]})), on.clone())];
        controllers.push(json!({"name": way, "parent": parent, "writes": writes}));
        scripts[way] = json!({"writes": [merged(json!({"verb": verb, "body": {"spec": {"replicas": replicas}}}), on)]});
    }
    let rules = [rule("apps", "deployments", &["get", "list", "patch"]), rule("apps", "deployments/scale", &["patch"])];
    json!({"config": {"manifest": {"controllers": controllers}, "scripts": scripts}, "grants": {"rules": rules}})
}

#[test]
fn two_plugins_that_each_set_the_replicas_are_slowed_down_and_reported() {
    let stage = Stage::custom(cluster().namespace("tug"), &managing(&["Deployment"]), |host| {
        let host = host.plugin_file("left", &guest("puppet")).document("left", &scaler("left", 2));
        host.plugin_file("right", &guest("puppet")).document("right", &scaler("right", 3))
    });
    let deployment = |name, labels| labelled(labels, workload("Deployment", name, "one", 1));
    for (name, left, right) in [
        ("applied", "apply", "apply"),
        ("merged", "merge", "merge"),
        ("scaled", "scale", "scale"),
        ("mixed", "apply", "scale"),
    ] {
        stage.create(&deployment(name, json!({"left": left, "right": right})));
    }
    // These are one plugin's child and the other's parent, and the Show has their name.
    for (name, way) in [("child-merged", "merge"), ("child-scaled", "scale")] {
        stage.show(name, json!({"children": [deployment(name, json!({"right": way}))]}));
    }

    let names = ["applied", "merged", "scaled", "mixed", "child-merged", "child-scaled"];
    for name in names {
        let event = stage.wait_for_event(name, "WriteFight");
        assert_eq!(event["type"], "Warning");
        assert_mentions(message_of(&event), &["Deployment", name]);
    }
    wait_for_report(&stage, "child-merged", "WriteFight", &["Deployment"]);
    eventually("the gauge", || {
        stage.host.metrics().sum("windlass_failing_parents", &[("reason", "WriteFight")]) >= 6.0
    });
    assert_slowed_down(&stage, &names);
}

#[test]
fn parents_that_read_each_other_and_stamp_their_status_are_slowed_down() {
    let stage = Stage::start("stamping", &puppet(json!({"reads": [kind("Show")]})));
    let script = |stamp| json!({"reads": {"all": kind("Show")}, "status": {"checkedAt": stamp}});
    for name in ["a", "b"] {
        stage.show(name, script("${/nowMs}"));
    }
    // Once one is slowed down, so is the other.
    let slowed = eventually("one to be slowed down", || {
        stage.list("Show").into_iter().find(|show| condition(show, "Ready")["reason"] == "NeverSettles")
    });
    wait_for_alarm(&stage, name_of(&slowed), "NeverSettles", &["status.checkedAt"]);

    for name in ["a", "b"] {
        stage.show(name, script("never"));
    }
    for name in ["a", "b"] {
        stage.wait_for_reason(name, "Reconciled");
    }
}

#[test]
fn a_quick_timer_that_only_writes_the_time_is_slowed_down() {
    let stage = Stage::start("ticking", &managing(&["ConfigMap"]));
    stage.show("child", json!({"children": [config_map("clock", "${/nowMs}")], "requeueAfterMs": 100}));
    stage.show("status", json!({"status": {"at": "${/nowMs}"}, "requeueAfterMs": 100}));
    wait_for_report(&stage, "child", "NeverSettles", &["data.key"]);
    wait_for_alarm(&stage, "status", "NeverSettles", &["status.at"]);
    assert_slowed_down(&stage, &["clock"]);
}
