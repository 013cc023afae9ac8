//! Events are counted, combined and rationed as client-go does it.

use crate::checks::*;
use windlass_e2e::stage::*;

fn saying(reason: &str, message: &str) -> Value {
    json!({"events": [{"reason": reason, "message": message}]})
}

#[track_caller]
fn counts(stage: &Stage, name: &str, reason: &str) -> Vec<u64> {
    let events = stage.events(name).into_iter().filter(|event| event["reason"] == reason);
    events.map(|event| event["count"].as_u64().unwrap()).collect()
}

#[test]
fn a_repeat_raises_the_count_of_one_event_also_after_a_restart() {
    let mut stage = Stage::start("repeats", &managing(&[]));
    let stalled = json!({"outcome": {"stalled": {"reason": "NoLicence", "message": "buy one"}}});
    for round in 1..=3 {
        stage.settle("a", merged(saying("Synced", "all is well"), stalled.clone()));
        assert_eq!([counts(&stage, "a", "Synced"), counts(&stage, "a", "NoLicence")], [[round]; 2]);
        if round == 2 {
            stage.assert_no_writes_after_restart();
        }
        stage.settle("a", json!({"events": []}));
    }
}

#[test]
fn a_failure_that_comes_back_is_one_event_until_that_has_expired() {
    let stage = Stage::start("relapses", &managing(&["Service"]));
    let relapse = || {
        stage.settle("a", json!({"children": []}));
        stage.settle("a", json!({"children": [service("s", 70_000)]}));
        counts(&stage, "a", "ChildInvalid")
    };
    relapse();
    assert!(matches!(relapse()[..], [count] if count >= 2), "{:?}", stage.events("a"));

    stage.delete("v1/Event", name_of(&stage.wait_for_event("a", "ChildInvalid")));
    assert_eq!(relapse().len(), 1);
}

#[test]
fn many_messages_for_one_reason_are_combined() {
    let stage = Stage::start("similar", &managing(&[]));
    for step in 1..=15 {
        stage.show("a", saying("Progress", &format!("step {step}.")));
        let told = |event: &Value| message_of(event).ends_with(&format!("step {step}."));
        eventually(&format!("step {step}"), || stage.events("a").iter().any(told));
    }

    let events = stage.events("a");
    assert!(events.len() <= 11, "{} Events", events.len());
    assert!(events.iter().any(|event| event["message"] == "(combined from similar events): step 15."), "{events:?}");
    assert_eq!(counts(&stage, "a", "Progress").iter().sum::<u64>(), 15);
}

fn flood() -> Value {
    json!({"events": [{"$times": 200, "as": {"reason": "Step${/index}", "message": "done"}}]})
}

#[test]
fn a_flood_is_cut_off_for_its_own_parent_only() {
    let stage = Stage::start("flood", &managing(&[]));
    stage.settle("loud", flood());
    stage.settle("loud", saying("More", "and more"));
    stage.settle("quiet", saying("Synced", "all is well"));

    assert_eq!([stage.events("loud").len(), stage.events("quiet").len()], [25, 1]);
}

#[test]
fn a_flood_of_normal_events_does_not_hide_a_failure() {
    let stage = Stage::start("drowned", &managing(&["Service"]));
    stage.settle("a", flood());

    stage.show("a", json!({"children": [service("s", 70_000)]}));

    wait_for_report(&stage, "a", "ChildInvalid", &["port"]);
}
