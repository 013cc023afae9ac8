//! When the host holds back: a rival writer, and the pause annotation.

use crate::decorators::target;
use std::time::Duration;
use windlass_e2e::stage::*;

/// Undoes each of the host's writes to the ConfigMap `prize` until the Show `a` reports the fight.
fn fight(stage: &Stage) -> String {
    fight_by(stage, || drop(stage.try_apply("rival-operator", &config_map("prize", "theirs")).unwrap()))
}

fn fight_by(stage: &Stage, undo: impl Fn()) -> String {
    eventually("the fight to be noticed", || {
        let show = stage.get("Show", "a");
        let ready = condition(&show, "Ready");
        if ready["reason"] == "WriteFight" {
            return Ok(ready["message"].as_str().unwrap().to_owned());
        }
        // Far quicker than the polling, as a real rival would be.
        (0..20).for_each(|_| undo());
        Err(ready.clone())
    })
}

#[test]
fn a_write_fight_is_slowed_down_and_names_the_child_and_the_rival() {
    let stage = Stage::start("fight", &managing(&["ConfigMap"]));
    stage.settle("a", json!({"children": [config_map("prize", "ours")]}));
    let message = fight(&stage);
    assert!(message.contains("prize") && message.contains("rival-operator"), "{message}");
    stage.wait_for_event("a", "WriteFight");

    stage.take_writes();
    for _ in 0..50 {
        stage.try_apply("rival-operator", &config_map("prize", "theirs")).unwrap();
        std::thread::sleep(Duration::from_millis(20));
    }
    let writes = stage.take_writes();
    assert!(writes.len() < 10, "{} of 50 were undone", writes.len());
}

#[test]
fn a_rival_that_deletes_the_child_is_a_fight_too() {
    let stage = Stage::start("deleter", &managing(&["ConfigMap"]));
    stage.settle("a", json!({"children": [config_map("prize", "ours")]}));
    assert!(fight_by(&stage, || drop(stage.delete_with("ConfigMap", "prize", &json!({})))).contains("prize"));
}

#[test]
fn a_fight_over_an_object_that_is_not_a_child_is_noticed() {
    let spec = puppet(json!({"writes": [kind_with("ConfigMap", json!({"verbs": ["merge"]}))]}));
    let stage = Stage::start("fight-write", &granted(spec, json!({"rules": [rule("", "configmaps", &["patch"])]})));
    let prize = target(&stage.apply(&config_map("prize", "theirs")));
    stage.settle("a", json!({"writes": [{"target": prize, "verb": "merge", "body": {"data": {"key": "ours"}}}]}));
    assert!(fight(&stage).contains("rival-operator"));
}

#[test]
fn a_guest_that_answers_each_of_its_own_writes_with_another_is_slowed_down() {
    let stage = Stage::start("restless", &managing(&["ConfigMap"]));
    let child = config_map("c", "${/reads/own/0/metadata/resourceVersion}");
    stage.show("a", json!({"reads": {"own": {"children": kind("ConfigMap")}}, "children": [child]}));
    assert!(stage.wait_for_reason("a", "NeverSettles").contains("ConfigMap"));
}

#[test]
fn a_change_made_during_a_fight_is_delayed_but_not_lost() {
    let stage = Stage::start("delayed", &managing(&["ConfigMap"]));
    stage.settle("a", json!({"children": [config_map("prize", "one")]}));
    fight(&stage);

    stage.show("a", json!({"children": [config_map("prize", "two"), config_map("sibling", "two")]}));
    for name in ["prize", "sibling"] {
        stage.wait_for("ConfigMap", name, |child| child["data"]["key"] == "two");
    }
    stage.wait_for_reason("a", "Reconciled");
}

#[test]
fn a_parent_that_changes_often_is_not_taken_for_a_fight() {
    let stage = Stage::start("busy", &managing(&["ConfigMap"]));
    for round in 0..25 {
        let value = (round % 2).to_string();
        stage.show("a", json!({"children": [config_map("c", &value)]}));
        stage.wait_for("ConfigMap", "c", |child| child["data"]["key"] == value);
    }
    stage.wait_for_reason("a", "Reconciled");
    assert!(stage.events("a").iter().all(|event| event["reason"] != "WriteFight"));
}

#[test]
fn a_paused_parent_is_left_alone_until_it_is_resumed() {
    let stage = Stage::start("pause", &managing(&["ConfigMap"]));
    let pause = |value| stage.patch("Show", "a", &json!({"metadata": {"annotations": {"windlass.dev/paused": value}}}));
    let before = stage.settle("a", json!({"children": [config_map("edited", "1"), config_map("dropped", "1")]}));
    pause(json!("true"));
    stage.wait_for("Show", "a", |show| condition(show, "Paused")["status"] == "True");
    stage.take_writes();

    stage.patch("ConfigMap", "edited", &json!({"data": {"key": "by hand"}}));
    stage.show("a", json!({"children": [config_map("edited", "1"), config_map("added", "1")]}));
    stage.poke("Show", "a");
    assert_eq!(stage.take_writes(), NOTHING);
    assert_eq!(stage.get("Show", "a")["status"]["observedGeneration"], before["metadata"]["generation"]);

    pause(Value::Null);
    stage.wait_for_reason("a", "Reconciled");
    assert!(condition(&stage.get("Show", "a"), "Paused").is_null());
    assert_eq!(stage.names("ConfigMap"), ["added", "edited"]);
    assert_eq!(stage.get("ConfigMap", "edited")["data"]["key"], "1");
}
