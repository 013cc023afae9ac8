//! Adoption and release by the parent's selector.

use windlass_e2e::stage::*;

fn adopting() -> Value {
    let spec = puppet(json!({"children": [kind_with("ConfigMap", json!({"adopt": "/spec/selector"}))]}));
    granted(spec, json!({"rules": [rule("", "configmaps", &["list", "patch", "delete"])]}))
}

fn selecting(count: usize) -> Value {
    merged(herd(count), json!({"selector": {"matchLabels": {"app": "herd"}}}))
}

fn stray(name: &str) -> Value {
    labelled(json!({"app": "herd"}), config_map(name, "theirs"))
}

#[test]
fn matching_orphans_are_adopted_and_children_that_stop_matching_are_released() {
    let stage = Stage::start("adopt", &adopting());
    let keeper = stage.apply(&config_map("keeper", "1"));
    let reference = kind_with("ConfigMap", json!({"name": "keeper", "uid": uid_of(&keeper), "controller": true}));
    let kept = stage.apply(&merged(stray("kept"), json!({"metadata": {"ownerReferences": [reference]}})));
    stage.apply(&stray("early"));

    let parent = stage.settle("a", selecting(1));
    assert_eq!(parent["status"]["own"], json!(["early"]));
    assert_eq!(stage.take_writes(), ["patch configmaps early"], "adoption comes before the guest counts");
    stage.apply(&stray("late"));
    stage.wait_for_status("a", "own", json!(["early", "late"]));
    assert_eq!(owner_of(&stage.get("ConfigMap", "late")), uid_of(&parent));

    stage.patch("ConfigMap", "early", &json!({"metadata": {"labels": {"app": "debug"}}}));
    stage.wait_for_status("a", "own", json!(["late"]));
    let released = stage.get("ConfigMap", "early");
    assert!(!is_marked(&released) && released["data"]["key"] == "theirs", "{released}");

    stage.delete("Show", "a");
    stage.wait_until_gone("ConfigMap", "late");
    assert_eq!(stage.names("ConfigMap"), ["early", "keeper", "kept"]);
    assert_eq!(stage.get("ConfigMap", "kept"), kept);
}

#[test]
fn nothing_is_adopted_without_opting_in_or_with_an_empty_selector() {
    let empty = merged(herd(0), json!({"selector": {"matchLabels": {}}}));
    for (spec, script) in [(managing(&["ConfigMap"]), selecting(0)), (adopting(), empty), (adopting(), herd(0))] {
        let stage = Stage::start("no-adopt", &spec);
        stage.apply(&stray("stray"));
        assert_eq!(stage.settle("a", script)["status"]["own"], json!([]));
        assert_eq!(stage.take_writes(), NOTHING);
    }
}

#[test]
fn a_parent_that_is_gone_but_still_cached_adopts_nothing() {
    let (stage, proxy) = Stage::proxied("stale-adopt", &adopting());
    stage.settle("a", selecting(0));
    let passes = stage.host.passes();
    let _lag = proxy.hold_events("shows");
    stage.delete("Show", "a");

    // Adopted by a deleted parent, it would be garbage-collected.
    let orphan = stage.apply(&stray("stray"));
    eventually("a pass", || stage.host.passes() > passes);
    stage.host.wait_until_at_rest();
    assert_eq!(stage.find("ConfigMap", "stray"), Some(orphan));
}

#[test]
fn an_object_that_changed_since_it_was_seen_is_not_adopted() {
    let (stage, proxy) = Stage::proxied("raced-adopt", &adopting());
    stage.settle("a", selecting(0));
    let slow = proxy.inject_times(1, Fault::HoldRequest, |request| request.is_write() && request.name == "stray");
    stage.apply(&stray("stray"));
    slow.wait_for_hits(1);
    let moved = stage.patch("ConfigMap", "stray", &json!({"metadata": {"labels": {"app": "other"}}}));
    drop(slow);
    stage.poke("Show", "a");
    assert_eq!(stage.get("ConfigMap", "stray"), moved);
}
