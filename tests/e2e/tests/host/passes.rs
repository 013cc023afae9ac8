//! What a pass does with a guest's answer: pruning, finalizers, Events and managed status.

use crate::fixtures::*;
use windlass_e2e::*;

#[test]
fn only_this_parents_unlisted_children_are_pruned() {
    let (ns, host) = Shows::new().start("prune");
    ns.create(&show("one", json!({"children": [config_map("a"), config_map("b")]})));
    ns.create(&show("two", json!({"children": [config_map("c")]})));
    wait_until_ready(&ns, "one");
    wait_until_ready(&ns, "two");
    let mut lookalike = config_map("lookalike");
    lookalike["metadata"]["labels"] = ns.get("ConfigMap", "a")["metadata"]["labels"].take();
    ns.create(&lookalike);
    let left_after = |script| {
        set_script(&ns, "one", script);
        wait_until_ready(&ns, "one");
        host.wait_until_at_rest();
        names(&ns.list("ConfigMap")).join(" ")
    };

    assert_eq!(left_after(json!({"children": [config_map("a")]})), "a c lookalike");
    assert_eq!(left_after(json!({"status": {"children": "not mentioned"}})), "a c lookalike");
    assert_eq!(left_after(json!({"children": []})), "c lookalike");
}

#[test]
fn a_field_that_the_guest_drops_leaves_the_child() {
    let (ns, _host) = Shows::new().start("apply");
    let with_data = |data| {
        let mut child = config_map("child");
        child["data"] = data;
        json!({"children": [child]})
    };
    ns.create(&show("one", with_data(json!({"kept": "1", "dropped": "1"}))));
    wait_until_ready(&ns, "one");
    ns.patch("ConfigMap", "child", &json!({"data": {"theirs": "1"}}));

    set_script(&ns, "one", with_data(json!({"kept": "2"})));

    wait_until_ready(&ns, "one");
    assert_eq!(ns.get("ConfigMap", "child")["data"], json!({"kept": "2", "theirs": "1"}));
}

#[test]
fn a_finalizer_comes_before_any_child_and_holds_until_the_guest_is_done() {
    let (ns, host) = Shows::new().with("finalizer", json!(true)).start("finalizer");
    settled_writes(&host);
    let draining = json!({"outcome": {"waiting": {"reason": "Draining", "message": "not yet"}}});
    ns.create(&show("one", json!({"children": [config_map("child")], "deleting": draining})));
    assert_eq!(wait_until_ready(&ns, "one")["metadata"]["finalizers"], json!(["windlass.dev/puppet.main"]));
    let writes: Vec<_> = host.take_writes().iter().map(AuditedRequest::summary).collect();
    assert_eq!(writes, ["patch shows one", "patch configmaps child", "patch shows/status one"]);

    ns.delete("Show", "one");
    ns.wait_for("Show", "one", |show| condition(show, "Reconciling")["reason"] == "Draining");
    host.wait_until_at_rest();
    assert!(ns.find("Show", "one").is_some() && ns.find("ConfigMap", "child").is_some());

    set_script(&ns, "one", json!({"deleting": {"children": []}}));
    ns.wait_until_gone("Show", "one");
    assert!(ns.find("ConfigMap", "child").is_none());
}

#[test]
fn a_guests_events_are_sent_once() {
    let (ns, host) = Shows::new().start("events");
    let events =
        json!([{"reason": "Hello", "message": "ordinary"}, {"warning": true, "reason": "Careful", "message": "odd"}]);
    let parent = ns.create(&show("one", json!({"events": events, "requeueAfterMs": 20})));

    for (reason, type_, message) in [("Hello", "Normal", "ordinary"), ("Careful", "Warning", "odd")] {
        let event = ns.wait_for_event("one", reason);
        assert_eq!((&event["type"], &event["message"]), (&json!(type_), &json!(message)));
        assert_eq!(event["involvedObject"]["uid"], uid_of(&parent));
    }
    let passes = host.passes();
    eventually("more passes", || host.passes() > passes + 5);
    assert_eq!(host.take_writes().iter().filter(|write| write.resource == "events").count(), 2);
}

#[test]
fn each_outcome_has_its_conditions_and_other_writers_keep_theirs() {
    let (ns, _host) = Shows::new().start("outcomes");
    ns.create(&show("one", json!({})));
    wait_until_ready(&ns, "one");
    let theirs = json!({"type": "Audited", "status": "True", "reason": "Seen", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    ns.patch("Show", "one/status", &json!([{"op": "add", "path": "/status/conditions/-", "value": theirs}]));
    let conditions_after = |outcome: &str| {
        let outcome = (outcome != "done").then(|| json!({outcome: {"reason": "Why", "message": "because"}}));
        set_script(&ns, "one", json!({"outcome": outcome, "status": {}}));
        let show = ns.wait_for("Show", "one", is_observed);
        let all = show["status"]["conditions"].as_array().unwrap().iter();
        let mut all: Vec<_> =
            all.map(|c| ["type", "status", "reason"].map(|key| c[key].as_str().unwrap()).join(" ")).collect();
        all.sort();
        all.join(", ")
    };

    assert_eq!(conditions_after("waiting"), "Audited True Seen, Ready False Why, Reconciling True Why");
    assert_eq!(conditions_after("stalled"), "Audited True Seen, Ready False Why, Stalled True Why");
    assert_eq!(conditions_after("retry"), "Audited True Seen, Ready False Why, Reconciling True Why");
    assert_eq!(conditions_after("done"), "Audited True Seen, Ready True Reconciled");
}

#[test]
fn observed_generation_is_the_one_that_the_guest_saw() {
    let (ns, proxy, _host) = Shows::new().start_behind_proxy("generation");
    let changes = ns.watch("Show");
    let in_pass = proxy.inject(Fault::HoldRequest, |request| request.is_write() && request.name == "child");
    let saw = json!({"saw": {"$get": "/parent/metadata/generation"}});
    ns.create(&show("one", json!({"children": [config_map("child")], "status": saw})));
    in_pass.wait_for_hits(1);

    ns.patch("Show", "one", &json!({"spec": {"n": 0}}));
    drop(in_pass);
    for n in 1..30 {
        ns.patch("Show", "one", &json!({"spec": {"n": n}}));
    }

    for event in changes.until(|event| event["object"]["status"]["observedGeneration"] == 31) {
        let status = &event["object"]["status"];
        let observed = status["observedGeneration"].as_i64().filter(|&generation| generation > 0);
        assert_eq!(observed, status["saw"].as_i64(), "{event}");
    }
}
