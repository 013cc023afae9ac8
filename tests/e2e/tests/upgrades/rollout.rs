//! Batches, and going back when parents that were healthy fail.

use crate::site::*;
use windlass_e2e::*;

fn batches(host: &Host) -> Vec<u64> {
    host.logs()
        .iter()
        .filter(|line| line["message"] == "rolling out")
        .filter_map(|line| line["batch"].as_u64())
        .collect()
}

/// Only the API server can tell that this version is bad, and only for one parent in ten.
fn refused_for_some(text: &str) -> Value {
    let invalid = child("ConfigMap", "bad", json!({"data": {"not a key!": ""}}));
    version(json!({"children": [page("a", text), page("b", text), {"$if": "/parent/spec/tenth", "then": invalid}]}))
}

#[test]
fn a_version_that_fails_for_real_is_stopped_undone_and_held() {
    let mut sites = Sites::start("returned", 30, &saying("one"));

    sites.offer(&refused_for_some("two"));

    assert_mentions(sites.held_for("RolloutFailed"), &["of 30 parents failed", "ChildInvalid"]);
    assert_eq!(batches(&sites.host), [1, 4, 16]);
    let writes = sites.writes();
    assert!(writes.contains(&"delete configmaps s000-b".into()), "{writes:?}");
    assert!(!writes.iter().any(|write| (21..30).any(|index| write.contains(&format!("s{index:03}")))), "{writes:?}");
    assert_eq!(sites.texts(), ["one"; 30]);
    sites.ns.wait_for("upgrades.example.com/v1/Site", "s009", |site| has_condition(site, "Ready", "True"));

    sites.host.restart();
    sites.held_for("RolloutFailed");
    assert_eq!(sites.writes(), NOTHING);

    sites.rule("approve");
    sites.wait_until_good(&refused_for_some("two"));
    assert_eq!(sites.texts(), ["two"; 60]);
    // The parents that it refuses were not healthy, so they do not stop the next version.
    sites.roll_out(&refused_for_some("three"));
}

#[track_caller]
pub fn make_available(ns: &Namespace, name: &str) {
    let generation = &ns.get("Deployment", name)["metadata"]["generation"];
    let status = json!({"status": {
        "observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
    }});
    ns.patch("Deployment", &format!("{name}/status"), &status);
}

#[test]
fn a_batch_waits_until_its_parents_are_ready_again_and_not_for_ever() {
    let running = |image| version(json!({"children": [deployment(image)]}));
    let sites = Sites::start("ready", 3, &running("one"));
    let images = || -> Vec<Value> {
        let image = |found: Value| found["spec"]["template"]["spec"]["containers"][0]["image"].clone();
        sites.ns.list("Deployment").into_iter().map(image).collect()
    };
    let settle = |names: &[&str]| {
        for name in names {
            make_available(&sites.ns, &format!("{name}-app"));
            sites.ns.wait_for("upgrades.example.com/v1/Site", name, |site| has_condition(site, "Ready", "True"));
        }
    };
    settle(&["s000", "s001", "s002"]);

    sites.offer(&running("two"));
    eventually("the first batch", || images() == ["two", "one", "one"]);
    assert_eq!(sites.host.plugin("puppet")["upgrade"], json!({"stage": "rollout", "admitted": 1, "parents": 3}));
    assert_eq!(sites.host.metrics().sum("windlass_plugin_upgrading", &[]), 1.0);
    settle(&["s000"]);
    eventually("the second batch", || images() == ["two"; 3]);
    settle(&["s001", "s002"]);
    sites.wait_until_good(&running("two"));

    sites.offer(&with_policy(running("never-ready"), json!({"batchTimeout": "3s"})));
    assert_mentions(sites.held_for("RolloutFailed"), &["1 of 3 parents did not recover in 3s", "s000"]);
    eventually("the return", || images() == ["two"; 3]);
    assert_eq!(sites.ns.get("Deployment", "s002-app")["metadata"]["generation"], 2);
}

#[test]
fn a_parent_that_is_ready_only_for_a_moment_has_not_settled() {
    let sites = Sites::start("moment", 3, &saying("one"));
    let waiting = json!({"waiting": {"reason": "Stuck", "message": "since it saw its Secret"}});
    let stuck_on_the_second_pass = version(json!({
        "reads": {"made": {"children": kind("Secret")}},
        "children": [page("a", "two"), child("Secret", "key", json!({}))],
        "outcome": {"$if": "/reads/made", "then": waiting},
    }));

    sites.offer(&with_policy(stuck_on_the_second_pass, json!({"pause": "5s", "batchTimeout": "3s"})));

    assert_mentions(sites.held_for("RolloutFailed"), &["1 of 3 parents did not recover", "s000", "Stuck"]);
    assert_eq!(batches(&sites.host), [1]);
}

#[test]
fn an_earlier_batch_is_looked_at_again() {
    let running = |image| version(json!({"children": [deployment(image)]}));
    let sites = Sites::start("again", 2, &running("one"));
    let is_ready = |name, status| {
        sites.ns.wait_for("upgrades.example.com/v1/Site", name, |site| has_condition(site, "Ready", status));
    };
    let has_changed = |name| sites.ns.wait_for("Deployment", name, |found| found["metadata"]["generation"] == 2);
    for name in ["s000", "s001"] {
        make_available(&sites.ns, &format!("{name}-app"));
        is_ready(name, "True");
    }
    sites.offer(&with_policy(running("two"), json!({"batchTimeout": "10s"})));
    has_changed("s000-app");
    make_available(&sites.ns, "s000-app");
    has_changed("s001-app");

    let crashed = json!({"status": {"readyReplicas": 0, "availableReplicas": 0}});
    sites.ns.patch("Deployment", "s000-app/status", &crashed);
    is_ready("s000", "False");
    make_available(&sites.ns, "s001-app");

    assert_mentions(sites.held_for("RolloutFailed"), &["1 of 2 parents did not recover", "s000"]);
}

#[test]
fn a_parent_that_was_paused_for_a_moment_still_counts() {
    let sites = Sites::start("paused", 1, &saying("one"));
    let never_ready = version(json!({"children": [page("a", "one"), deployment("never-ready")]}));
    sites.offer(&with_policy(never_ready, json!({"pause": "5s", "batchTimeout": "5s"})));
    sites.ns.wait_for("Deployment", "s000-app", |_| true);

    let site = "upgrades.example.com/v1/Site";
    let pause = |value| json!({"metadata": {"annotations": {"windlass.dev/paused": value}}});
    sites.ns.patch(site, "s000", &pause(json!("true")));
    sites.ns.wait_for(site, "s000", |site| site["status"].to_string().contains("Paused"));
    sites.ns.patch(site, "s000", &pause(Value::Null));

    assert_mentions(sites.held_for("RolloutFailed"), &["1 of 1 parents did not recover"]);
}

fn slowly(spec: Value) -> Value {
    with_policy(spec, json!({"firstBatch": 2, "pause": "1h"}))
}

#[test]
fn half_way_each_parent_has_one_version_through_a_restart_until_a_rollback() {
    let mut sites = Sites::start("half", 6, &saying("one"));
    sites.offer(&slowly(saying("two")));
    eventually("the first batch", || sites.texts() == ["two", "two", "one", "one", "one", "one"]);
    assert_eq!([sites.text_served_to("s000"), sites.text_served_to("s005")], ["two", "one"]);
    sites.host.put_file("puppet.wasm", "not a component");
    sites.host.wait_for_plugin("puppet", |plugin| plugin["error"].is_string());
    assert_eq!([sites.text_served_to("s000"), sites.text_served_to("s005")], ["two", "one"]);
    sites.host.terminate();
    sites.host.add_plugin("puppet");
    sites.host.take_writes();

    sites.host.restart();
    eventually("the next batch", || sites.texts() == ["two", "two", "two", "two", "one", "one"]);
    let rewritten = sites.host.take_writes().into_iter().filter(|write| ["s000-a", "s001-a"].contains(&&*write.name));
    assert_eq!(rewritten.count(), 0);

    sites.rule("rollback");
    sites.held_for("RolledBack");
    eventually("the return", || sites.texts() == ["one"; 6]);
}

#[test]
fn a_successor_that_passes_sends_no_parent_back_through_the_last_good_version() {
    let sites = Sites::start("ahead", 3, &saying("one"));
    let with_key = |text| version(json!({"children": [page("a", text), child("Secret", "key", json!({}))]}));
    sites.offer(&slowly(with_key("two")));
    eventually("the first batch", || sites.texts() == ["two", "two", "one"]);
    sites.ns.create(&site(3));
    for name in ["s000", "s001", "s003"] {
        sites.ns.wait_for("Secret", &format!("{name}-key"), |_| true);
    }

    sites.offer(&with_policy(slowly(with_key("three")), json!({"firstBatch": 1})));
    eventually("its first batch", || sites.texts()[0] == "three");
    assert_eq!([sites.text_served_to("s002"), sites.text_served_to("s003")], ["one", "three"]);
    assert_eq!(sites.texts(), ["three", "two", "one", "three"]);

    sites.roll_out(&with_key("four"));
    assert_eq!(sites.texts(), ["four"; 4]);
    let writes = sites.writes();
    assert!(!writes.iter().any(|write| write.starts_with("delete")), "{writes:?}");
}

#[test]
fn a_held_successor_ends_an_unfinished_roll_out() {
    let sites = Sites::start("successor", 4, &saying("one"));
    sites.offer(&slowly(saying("two")));
    eventually("the first batch", || sites.texts() == ["two", "two", "one", "one"]);

    sites.offer(&childless());

    sites.held_for("TooManyDeletes");
    eventually("the return", || sites.texts() == ["one"; 4]);
}

#[test]
fn a_held_successor_leaves_the_children_of_a_version_that_had_reached_every_parent() {
    let sites = Sites::start("overtaken", 1, &saying("one"));
    let with_another = version(json!({"children": [page("a", "one"), page("b", "one")]}));
    sites.offer(&merged(with_another, json!({"upgrade": {"pause": "5s"}})));
    let added = sites.ns.wait_for("ConfigMap", "s000-b", |_| true);

    sites.offer(&version(json!({"do": [{"panic": "broken"}]})));

    sites.held_for("NewFailures");
    sites.host.wait_until_at_rest();
    assert_eq!(uid_of(&sites.ns.get("ConfigMap", "s000-b")), uid_of(&added));
}

#[test]
fn a_successor_does_not_get_a_failing_roll_out_past_its_watch() {
    let never_ready = |text| json!({"children": [page("a", text), deployment("never-ready")]});
    let soon = |script| with_policy(version(script), json!({"batchTimeout": "6s"}));
    let refused = soon(json!({"do": [{"panic": "broken"}]}));
    let much_the_same = soon(merged(never_ready("one"), json!({"unused": true})));
    for (successor, reason) in [(refused, "NewFailures"), (much_the_same, "RolloutFailed")] {
        let sites = Sites::start("unsettled", 1, &version(json!({"children": [page("a", "one")]})));
        sites.offer(&soon(never_ready("one")));
        sites.ns.wait_for("Deployment", "s000-app", |_| true);
        sites.host.wait_for_plugin("puppet", |plugin| plugin["upgrade"]["admitted"] == 1 || plugin["hold"].is_object());

        sites.offer(&successor);

        sites.held_for(reason);
        sites.ns.wait_for("upgrades.example.com/v1/Site", "s000", |site| has_condition(site, "Ready", "True"));
        assert_eq!(sites.ns.list("Deployment"), [] as [Value; 0]);
    }
}

#[test]
fn a_grant_that_is_revoked_half_way_is_lost_to_both_versions() {
    let sites = Sites::start("revoked-half", 4, &reading_secrets(saying("one")));
    sites.offer(&slowly(reading_secrets(saying("two"))));
    eventually("the first batch", || sites.texts() == ["two", "two", "one", "one"]);

    sites.offer(&merged(slowly(reading_secrets(saying("two"))), json!({"grants": {"rules": []}})));

    sites.host.wait_for_plugin("puppet", |plugin| plugin["state"] == "failed");
    sites.writes();
    ["s000", "s003"].into_iter().for_each(|name| sites.edit(name, json!({"edit": "unanswered"})));
    assert_eq!(sites.writes(), NOTHING);
}
