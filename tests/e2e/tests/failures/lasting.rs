//! Failures that are harmless once, and must not stay silent when they last.

use crate::checks::*;
use windlass_e2e::stage::*;

fn holding(name: &str, value: &str) -> Value {
    json!({"children": [config_map(&format!("{name}-child"), value)]})
}

#[test]
fn a_write_that_never_gets_through_is_reported_until_it_does() {
    let writes = [kind_with("ConfigMap", json!({"subresource": "status", "verbs": ["merge"]}))];
    let spec = puppet(json!({"children": [kind("ConfigMap")], "writes": writes, "finalizer": true}));
    let spec = granted(spec, json!({"rules": [rule("", "configmaps/status", &["patch"])]}));
    let (stage, proxy) = Stage::proxied("lasting", &spec);
    let cases = [
        ("updated", Fault::Status(409), "WriteConflict", holding("updated", "2")),
        ("not-found", Fault::Status(404), "WriteConflict", holding("not-found", "2")),
        ("pruned", Fault::Status(409), "WriteConflict", json!({"children": []})),
        ("repaired", Fault::Status(409), "WriteConflict", holding("repaired", "1")),
        ("remade", Fault::QUOTA_CONFLICT, "WriteConflict", holding("remade", "1")),
        ("hanging", Fault::HoldRequest, "ServerUnreachable", holding("hanging", "2")),
    ];
    let names: Vec<_> = cases.iter().map(|case| case.0).chain(["status", "subresource"]).collect();
    names.iter().for_each(|name| drop(stage.show(name, holding(name, "1"))));
    names.iter().for_each(|name| drop(stage.wait_for_reason(name, "Reconciled")));
    stage.host.wait_until_at_rest();

    let mut faults = vec![];
    for (name, fault, _, script) in &cases {
        faults.push(proxy.inject(*fault, writes_to(&format!("{name}-child"))));
        stage.show(name, script.clone());
    }
    stage.patch("ConfigMap", "repaired-child", &json!({"data": {"key": "by hand"}}));
    stage.delete("ConfigMap", "remade-child");
    // A ConfigMap has no status, so this 404 is the server's own.
    let plain = target(&stage.apply(&config_map("plain", "1")));
    let write = json!({"target": plain, "verb": "merge", "subresource": "status", "body": {"status": {"seen": true}}});
    stage.show("subresource", json!({"writes": [write]}));
    faults.push(proxy.inject(Fault::Status(409), writes_to("status")));
    stage.show("status", holding("status", "2"));
    faults.push(
        proxy.inject(Fault::Status(409), |request| writes_to("finalizer")(request) && request.subresource.is_empty()),
    );
    stage.show("finalizer", holding("finalizer", "1"));

    for (name, _, reason, _) in &cases {
        let show = wait_for_report(&stage, name, reason, &[&format!("{name}-child")]);
        assert!(condition(&show, "Stalled").is_null(), "{}", show["status"]);
    }
    wait_for_report(&stage, "subresource", "WriteConflict", &["ConfigMap", "plain"]);
    wait_for_report(&stage, "finalizer", "WriteConflict", &["Show"]);
    // No condition can say that conditions cannot be written.
    wait_for_alarm(&stage, "status", "WriteConflict", &["Show"]);
    eventually("each parent to be counted", || failing_parents(&stage.host, "WriteConflict") == 8.0);

    drop(faults);
    stage.show("subresource", json!({"writes": []}));
    for name in names.iter().chain(&["finalizer"]) {
        stage.wait_for_reason(name, "Reconciled");
    }
    wait_until_none_fails(&stage.host);
}

#[test]
fn a_conflict_that_passes_is_not_reported() {
    let (stage, proxy) = Stage::proxied("passing", &managing(&["ConfigMap"]));
    stage.settle("a", holding("a", "1"));
    let shows = stage.watch("Show");
    let conflicts = proxy.inject_times(2, Fault::Status(409), writes_to("a-child"));

    stage.show("a", holding("a", "2"));

    stage.wait_for("ConfigMap", "a-child", |child| child["data"]["key"] == "2");
    assert_eq!(conflicts.hits(), 2);
    assert_never_alarmed(&stage, "a", &shows);
}

#[test]
fn a_parent_is_not_ready_while_its_children_cannot_be_watched() {
    let (stage, proxy) = Stage::proxied("blind", &managing(&["Service"]));
    stage.settle("a", json!({"children": [service("s", 80)]}));

    let broken = proxy.inject(Fault::Status(500), |request| request.resource == "services" && request.method == "GET");
    proxy.cut_watches("services");

    wait_for_report(&stage, "a", "ReadFailed", &["Service"]);
    drop(broken);
    stage.wait_for_reason("a", "Reconciled");
    wait_until_none_fails(&stage.host);
}

#[test]
fn a_first_list_that_hangs_is_reported() {
    let (mut stage, proxy) = Stage::proxied("hung", &managing(&["Service"]));
    stage.settle("a", json!({"children": [service("s", 80)]}));

    let held = proxy.inject(Fault::HoldRequest, |request| request.resource == "services" && request.is_list());
    stage.host.respawn();

    wait_for_report(&stage, "a", "ServerUnreachable", &["Service", "a list has waited"]);
    drop(held);
    stage.wait_for_reason("a", "Reconciled");
}

#[test]
fn a_long_pass_breaks_off_to_report_its_first_failure_and_then_goes_on() {
    let (stage, proxy) = Stage::proxied("long-pass", &managing(&["ConfigMap", "Service"]));
    let [slow, last] = ["slow", "last"].map(|name| proxy.inject(Fault::HoldRequest, writes_to(name)));
    stage.show("a", json!({"children": [service("bad", 70_000), config_map("slow", "1"), config_map("last", "1")]}));
    slow.wait_for_hits(1);
    // This is what makes the pass long.
    std::thread::sleep(std::time::Duration::from_secs(6));
    drop(slow);

    last.wait_for_hits(1);
    assert_eq!(condition(&stage.get("Show", "a"), "Ready")["reason"], "ChildInvalid");
    drop(last);
    stage.wait_for("ConfigMap", "last", |_| true);
}
