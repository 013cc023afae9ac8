//! A child that somebody's finalizer holds, and what waits for it.

use crate::checks::*;
use windlass_e2e::stage::*;

#[test]
fn a_held_child_that_blocks_others_is_named_with_its_finalizer() {
    let stage = Stage::start("held", &puppet(json!({"children": [kind("ConfigMap")], "finalizer": true})));
    let waves = json!({"children": [
        config_map("${/parent/metadata/name}-base", "1"),
        {"object": config_map("${/parent/metadata/name}-top", "1"), "wave": 1},
    ]});
    let replaced = |value| json!({"children": [{"object": config_map("replaced-top", value), "update": "recreate"}]});
    let hold = |name: &str, finalizers: Value| {
        stage.patch("ConfigMap", &format!("{name}-top"), &json!({"metadata": {"finalizers": finalizers}}))
    };
    for (name, script) in [("pruned", &waves), ("deleted", &waves), ("replaced", &replaced("1"))] {
        stage.show(name, script.clone());
        stage.wait_for_reason(name, "Reconciled");
        hold(name, json!(["example.com/backup"]));
    }
    let shows = stage.watch("Show");
    // It is named before the wait counts as a failure, too.
    let wait_until_named = |child: &str| {
        shows.until(|event| {
            let ready = condition(&event["object"], "Ready");
            ready["reason"] != "DeletionBlocked" && message_of(ready).contains(child)
        })
    };

    stage.show("pruned", json!({"children": []}));
    wait_until_named("pruned-top");
    stage.delete("Show", "deleted");
    wait_until_named("deleted-top");
    stage.show("replaced", replaced("2"));

    for name in ["pruned", "deleted", "replaced"] {
        wait_for_report(&stage, name, "DeletionBlocked", &[&format!("{name}-top"), "example.com/backup"]);
    }
    assert_eq!(stage.names("ConfigMap"), ["deleted-base", "deleted-top", "pruned-base", "pruned-top", "replaced-top"]);

    for name in ["pruned", "deleted", "replaced"] {
        hold(name, Value::Null);
    }
    stage.wait_until_gone("Show", "deleted");
    eventually("the lower waves to go", || stage.names("ConfigMap") == ["replaced-top"]);
    for name in ["pruned", "replaced"] {
        stage.wait_for_reason(name, "Reconciled");
    }
    wait_until_none_fails(&stage.host);
}

#[test]
fn a_restart_does_not_hide_a_blocked_deletion_again() {
    let mut stage = Stage::start("held-restart", &managing(&["ConfigMap"]));
    let script = |value| json!({"children": [{"object": config_map("c", value), "update": "recreate"}]});
    stage.settle("a", script("1"));
    stage.patch("ConfigMap", "c", &json!({"metadata": {"finalizers": ["example.com/backup"]}}));
    stage.show("a", script("2"));
    wait_for_report(&stage, "a", "DeletionBlocked", &["example.com/backup"]);
    stage.assert_no_writes_after_restart();
}
