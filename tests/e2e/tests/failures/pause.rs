//! A parent that is paused or deleted, at rest and in the middle of a pass.

use crate::checks::*;
use windlass_e2e::stage::*;

fn pause(stage: &Stage, name: &str, paused: bool) {
    let annotations = json!({"windlass.dev/paused": paused.then_some("true")});
    stage.patch("Show", name, &json!({"metadata": {"annotations": annotations}}));
}

#[track_caller]
fn wait_until_paused(stage: &Stage, name: &str) {
    let show = stage.wait_for("Show", name, |show| condition(show, "Paused")["status"] == "True");
    let ready = condition(&show, "Ready");
    assert!(ready["status"] == "Unknown" && ready["reason"] == "Paused", "{}", show["status"]);
}

#[test]
fn a_paused_parent_is_neither_ready_nor_failing() {
    let mut stage = Stage::start("paused", &managing(&["ConfigMap", "Service"]));
    stage.settle("ready", json!({"children": [config_map("c", "1")]}));
    stage.show("failing", json!({"children": [service("s", 70_000)]}));
    wait_for_report(&stage, "failing", "ChildInvalid", &[]);

    pause(&stage, "ready", true);
    pause(&stage, "failing", true);
    stage.create(&object("Show", "new", json!({"metadata": {"annotations": {"windlass.dev/paused": "true"}}})));

    for name in ["ready", "failing", "new"] {
        wait_until_paused(&stage, name);
    }
    wait_until_none_fails(&stage.host);
    stage.patch("ConfigMap", "c", &json!({"data": {"key": "by hand"}}));
    stage.assert_no_writes_after_restart();

    for (name, reason) in [("ready", "Reconciled"), ("failing", "ChildInvalid"), ("new", "Reconciled")] {
        pause(&stage, name, false);
        stage.wait_for_reason(name, reason);
    }
    assert_eq!(stage.get("ConfigMap", "c")["data"]["key"], "1");
}

const MANY: usize = 150;

fn many(name: &str) -> Value {
    json!({"children": [{"$times": MANY, "as": config_map(&format!("{name}-${{/index}}"), "1")}]})
}

/// Interrupts the parent while the first writes of this script are on their way.
#[track_caller]
fn assert_stops(stage: &Stage, proxy: &Proxy, name: &str, script: Value, interrupt: impl FnOnce()) {
    let namespace = stage.name.clone();
    let to_maps = move |request: &ProxiedRequest| {
        request.is_write() && request.resource == "configmaps" && request.namespace == namespace
    };
    let earlier = proxy.requests().len();
    let gate = proxy.inject(Fault::HoldRequest, to_maps.clone());
    stage.show(name, script);
    gate.wait_for_hits(1);

    interrupt();
    // One watch brings both, so the host knows of the interruption once it has answered this.
    stage.show(&format!("after-{name}"), json!({}));
    stage.wait_for_reason(&format!("after-{name}"), "Reconciled");
    drop(gate);

    stage.host.wait_until_at_rest();
    let sent = proxy.requests()[earlier..].iter().filter(|request| to_maps(request)).count();
    assert!(sent < MANY / 3, "{name}: {sent} of {MANY} writes were sent");
}

#[test]
fn a_long_pass_stops_when_its_parent_is_paused_and_goes_on_when_it_is_resumed() {
    let (stage, proxy) = Stage::proxied("long-paused", &managing(&["ConfigMap"]));
    for (step, script, count) in [("making", many("a"), MANY), ("pruning", json!({"children": []}), 0)] {
        assert_stops(&stage, &proxy, "a", script, || pause(&stage, "a", true));
        wait_until_paused(&stage, "a");

        stage.delete("Show", "after-a");
        pause(&stage, "a", false);
        stage.wait_for_reason("a", "Reconciled");
        eventually(step, || stage.names("ConfigMap").len() == count);
    }
}

#[test]
fn a_long_pass_stops_when_its_parent_is_deleted() {
    let writes = [kind_with("ConfigMap", json!({"verbs": ["create"]}))];
    let spec = puppet(json!({"children": [kind("ConfigMap")], "writes": writes}));
    let spec = granted(spec, json!({"rules": [rule("", "configmaps", &["create"])]}));
    let (stage, proxy) = Stage::proxied("long-deleted", &spec);
    let other = config_map("other-${/index}", "1");
    let write =
        json!({"target": kind_with("ConfigMap", json!({"name": name_of(&other)})), "verb": "create", "body": other});

    for (name, script, finalizers) in [
        ("gone", many("gone"), json!([])),
        ("terminating", many("terminating"), json!(["example.com/hold"])),
        ("generating", herd(MANY), json!([])),
        ("writing", json!({"writes": [{"$times": MANY, "as": write}]}), json!([])),
    ] {
        assert_stops(&stage, &proxy, name, script, || {
            stage.patch("Show", name, &json!({"metadata": {"finalizers": finalizers}}));
            stage.delete("Show", name);
        });
    }
}
