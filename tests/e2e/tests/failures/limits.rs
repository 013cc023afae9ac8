//! What a guest returns or causes is bounded, and the host goes on.

use crate::checks::*;
use windlass_e2e::stage::*;

/// A host that holds leases and runs a second plugin.
#[track_caller]
fn start(prefix: &str) -> Stage {
    let spec = puppet(json!({"children": [kind("ConfigMap")], "reads": [kind("ConfigMap")]}));
    let ns = cluster().namespace(prefix);
    let spec = merged(spec, json!({"limits": {"timeout": "2m"}}));
    let host = ns.host().plugin("puppet").document("puppet", &spec).plugin("myapp").arg("--leader-elect").start();
    for plugin in ["puppet", "myapp"] {
        host.wait_for_plugin(plugin, |plugin| plugin["state"] == "running");
    }
    Stage { ns, host }
}

#[track_caller]
fn assert_the_host_goes_on(stage: &Stage) {
    assert_eq!(stage.host.admin_get("/healthz").0, 200);
    stage.apply(&json!({
        "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
        "metadata": {"name": "other"}, "spec": {"image": "nginx", "replicas": 1, "port": 80},
    }));
    stage.wait_for("Deployment", "other-deployment", |_| true);
    assert_eq!(stage.host.plugin("puppet")["state"], "running");
}

fn conditions(count: usize, extra: Value) -> Value {
    let one = merged(json!({"type": "Part${/index}", "status": "True", "reason": "Fine", "message": ""}), extra);
    json!({"status": {"conditions": [{"$times": count, "as": one}]}})
}

fn status(bytes: usize) -> Value {
    json!({"status": {"text": {"$text": bytes}}})
}

fn yielding(count: usize) -> Value {
    let child = config_map("${/parent/metadata/name}", "1");
    json!({"children": [{"object": child, "yielded": [{"$times": count, "as": "/data/key${/index}"}]}]})
}

fn listing(count: usize) -> Value {
    let query =
        |index| (format!("q{index}"), kind_with("ConfigMap", json!({"fieldSelector": format!("data.key={index}")})));
    json!({"reads": (0..count).map(query).collect::<Value>()})
}

#[test]
fn an_answer_past_a_limit_is_refused_and_one_at_the_limit_is_not() {
    let stage = start("limits");
    let past = [
        ("conditions-far", conditions(20_000, json!({})), "conditions"),
        ("conditions", conditions(1_001, json!({})), "conditions"),
        ("status-far", status(12 << 20), "status"),
        ("status", status(1_600 << 10), "status"),
        ("yielded-far", yielding(100_000), "yielded"),
        ("yielded", yielding(101), "yielded"),
        ("queries", listing(1_001), "lists"),
    ];
    for (name, script, _) in &past {
        stage.show(name, script.clone());
    }
    assert_the_host_goes_on(&stage);

    for (name, _, what) in past {
        let show = wait_for_report(&stage, name, "LimitExceeded", &[what]);
        assert!(show["status"].to_string().len() < 5_000, "{name}: some of the answer was stored");
        stage.delete("Show", name);
    }
    assert_eq!(stage.names("ConfigMap"), NOTHING);

    let within = [conditions(1_000, json!({})), status(1 << 20), yielding(100), listing(1_000)];
    let [with_conditions, with_text, ..] = within.map(|script| {
        stage.show("within", script);
        stage.wait_for_reason("within", "Reconciled");
        stage.get("Show", "within")["status"].take()
    });
    assert_eq!(with_conditions["conditions"].as_array().unwrap().len(), 1_001);
    assert_eq!(with_text["text"].as_str().unwrap().len(), 1 << 20);
}

#[test]
fn a_huge_refusal_is_cut_short_wherever_it_is_told() {
    let stage = start("long-errors");
    let keys: Value = (0..500).map(|index| (format!("not a key {index}"), "")).collect();
    stage.show("status", conditions(100, json!({"lastTransitionTime": {"$text": 10_000}})));
    stage.show("child", json!({"children": [object("ConfigMap", "c", json!({"data": keys}))]}));
    stage.show("no-object", json!({"status": {"$text": 1 << 20}}));
    stage.show("own", json!({"outcome": {"retry": {"reason": "Wordy", "message": {"$text": 10 << 20}}}}));

    for (name, field) in
        [("status", "lastTransitionTime"), ("child", "not a key"), ("no-object", "status"), ("own", "xxx")]
    {
        let show = stage.wait_for("Show", name, |show| has_condition(show, "Ready", "False"));
        let ready = condition(&show, "Ready");
        let event = stage.wait_for_event(name, ready["reason"].as_str().unwrap());
        for message in [message_of(ready), message_of(&event)] {
            assert_mentions(message, &[field]);
            assert!(message.len() <= 2_000, "{} bytes", message.len());
        }
    }
    assert_the_host_goes_on(&stage);
    let longest = stage.host.process().output().lines().map(str::len).max().unwrap();
    assert!(longest < 10_000, "a log line of {longest} bytes");
}

/// Kubernetes' pattern for the reason of a condition.
fn is_reason(reason: &Value) -> bool {
    let reason = reason.as_str().unwrap_or_default();
    reason.len() <= 1_024
        && reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && !reason.ends_with([',', ':'])
        && reason.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c))
}

#[test]
fn a_guests_reasons_are_cleaned_and_its_messages_cut() {
    let stage = Stage::start("dirty-reasons", &managing(&[]));
    for (name, reason) in [
        ("spaces", json!("can't reach\nthe \"db\" \u{2603}:")),
        ("digits", json!("404")),
        ("long", json!({"$text": 100_000})),
        ("empty", json!("")),
    ] {
        let problem = json!({"reason": reason, "message": {"$text": 100_000}});
        let script = json!({"outcome": {"stalled": problem}, "events": [problem]});
        let show = stage.settle(name, merged(conditions(1, problem), script));

        let (conditions, events) = (show["status"]["conditions"].as_array().unwrap(), stage.events(name));
        assert!(
            condition(&show, "Part0").is_object() && !events.is_empty(),
            "{name}: {:.2000}",
            show["status"].to_string()
        );
        for told in conditions.iter().chain(&events) {
            assert!(is_reason(&told["reason"]), "{name}: {:.200}", told["reason"].to_string());
            assert!((1..=32_768).contains(&message_of(told).len()), "{name}: {} bytes", message_of(told).len());
        }
    }
    eventually("one series for them all", || failing_parents(&stage.host, "PluginReported") == 4.0);
}

#[test]
fn one_plugins_reads_cannot_fill_the_cache() {
    let stage = start("hoard");
    for index in 0..10 {
        stage.create(&labelled(json!({"big": "yes"}), config_map(&format!("big-{index}"), &"x".repeat(1_000_000))));
    }
    // Each selector gets a watch of its own, which holds all ten megabytes.
    let names: Vec<_> = (0..30).map(|index| format!("reader-{index}")).collect();
    let refused = names.iter().find(|name| {
        let query = kind_with(
            "ConfigMap",
            json!({"labelSelector": {"matchExpressions": [
                {"key": "big", "operator": "In", "values": ["yes", name]},
            ]}}),
        );
        stage.show(name, json!({"reads": {"big": query}}));
        let show = stage.wait_for("Show", name, |show| {
            ["Reconciled", "LimitExceeded"].iter().any(|reason| condition(show, "Ready")["reason"] == *reason)
        });
        has_condition(&show, "Ready", "False")
    });

    let refused = refused.expect("300 MB were cached");
    wait_for_report(&stage, refused, "LimitExceeded", &["256"]);
    assert_the_host_goes_on(&stage);

    for name in names.iter().take_while(|name| *name != refused) {
        stage.delete("Show", name);
    }
    stage.wait_for_reason(refused, "Reconciled");
}
