//! Children that the API server will not accept.

use std::time::Duration;
use windlass_e2e::stage::*;

#[test]
fn an_invalid_child_is_named_with_the_servers_reason_and_not_hammered() {
    let stage = Stage::start("invalid", &managing(&["Service", "ConfigMap"]));
    stage.settle("a", json!({"children": [config_map("old", "1")]}));
    let unknown_field = merged(service("bad", 80), json!({"spec": {"colour": "red"}}));
    // The server answers the first with 422, and the second, which is as permanent, with 500.
    for (child, field) in [(service("bad", 70_000), "spec.ports[0].port"), (unknown_field, "colour")] {
        stage.take_writes();
        stage.show("a", json!({"children": [child, config_map("sibling", "1")]}));
        let message = stage.wait_for_reason("a", "ChildInvalid");
        assert!(message.contains("Service") && message.contains("bad") && message.contains(field), "{message}");
        assert!(has_condition(&stage.get("Show", "a"), "Stalled", "True"));
        // An absence of retries can only be watched for.
        std::thread::sleep(Duration::from_secs(1));
        let attempts = stage.take_writes().iter().filter(|write| write.ends_with("services bad")).count();
        assert!((1..=3).contains(&attempts), "{attempts} attempts");
        assert_eq!(stage.names("ConfigMap"), ["old", "sibling"], "nothing is pruned beside a failed write");
    }
    assert_eq!(stage.wait_for_event("a", "ChildInvalid")["type"], "Warning");

    stage.show("a", json!({"children": [service("bad", 80)]}));
    stage.wait_for_reason("a", "Reconciled");
    eventually("the pruning", || stage.names("ConfigMap").is_empty());
}

#[test]
fn a_changed_job_template_is_reported_and_its_siblings_go_on() {
    let stage = Stage::start("immutable", &managing(&["Job", "ConfigMap"]));
    stage.settle("a", json!({"children": [job("j", "one"), config_map("c", "one")]}));
    let before = stage.get("Job", "j");

    stage.show("a", json!({"children": [job("j", "two"), config_map("c", "two")]}));
    let message = stage.wait_for_reason("a", "ChildInvalid");
    assert!(message.contains("Job") && message.contains("spec.template") && message.contains("immutable"), "{message}");
    assert_eq!(stage.get("ConfigMap", "c")["data"]["key"], "two");
    stage.host.wait_until_at_rest();
    assert_eq!(stage.get("Job", "j"), before);
}

#[test]
fn a_recreate_child_is_not_deleted_for_an_invalid_successor() {
    let stage = Stage::start("typo", &managing(&["Pod"]));
    let script = |image| json!({"children": [{"object": pod("p", image), "update": "recreate"}]});
    stage.settle("a", script("one"));
    stage.take_writes();
    stage.show("a", script(""));
    assert!(stage.wait_for_reason("a", "ChildInvalid").contains("image"));
    assert_eq!(stage.take_writes(), NOTHING);
}

#[test]
fn a_refused_secrets_values_stay_out_of_conditions_events_and_logs() {
    let stage = Stage::start("leak", &managing(&["Secret"]));
    let secret = |rest| json!({"children": [object("Secret", "s", rest)]});
    for script in [
        secret(json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "hunter2"}})),
        secret(json!({"data": {"key": ["hunter2"]}})),
        secret(json!({"data": "hunter2"})),
    ] {
        let show = stage.settle("a", script);
        assert!(has_condition(&show, "Ready", "False"), "{show}");
        let told = format!("{} {:?} {}", show["status"], stage.events("a"), stage.host.process().output());
        assert!(!told.contains("hunter2") && !told.contains("aHVudGVyMg"), "{told}");
    }
}

#[test]
fn the_guest_is_told_of_rejected_writes() {
    let stage = Stage::start("rejected", &managing(&["Service", "ConfigMap"]));
    stage.apply(&config_map("taken", "theirs"));
    let told = json!({"$each": "/reads/failed", "as": "${/item/verb} ${/item/kind} ${/item/name}: ${/item/reason}"});
    let script = |children| json!({"reads": {"failed": "rejected"}, "children": children, "status": {"told": told}});

    stage.show("a", script(json!([service("bad", 70_000)])));
    stage.wait_for_status("a", "told", json!(["create Service bad: Invalid"]));
    stage.show("a", script(json!([config_map("taken", "ours")])));
    stage.wait_for_status("a", "told", json!(["create ConfigMap taken: AlreadyExists"]));
    stage.show("a", script(json!([])));
    stage.wait_for_status("a", "told", json!([]));
}

#[test]
fn passing_server_errors_are_retried_and_drop_the_normal_events() {
    let (stage, proxy) = Stage::proxied("errors", &managing(&["ConfigMap"]));
    for (name, fault, reason) in
        [("failing", Fault::Status(500), "WriteFailed"), ("cut", Fault::Disconnect, "ServerUnreachable")]
    {
        let broken = proxy.inject(fault, move |request| request.is_write() && request.name == format!("{name}-child"));
        let events = [json!({"reason": "Made", "message": "all is well"})];
        stage.show(name, json!({"children": [config_map(&format!("{name}-child"), "1")], "events": events}));
        stage.wait_for_reason(name, reason);
        broken.wait_for_hits(2);
        assert!(stage.events(name).iter().all(|event| event["reason"] != "Made"));

        drop(broken);
        stage.wait_for_reason(name, "Reconciled");
        stage.wait_for_event(name, "Made");
    }
    assert_eq!(stage.names("ConfigMap"), ["cut-child", "failing-child"]);
}
