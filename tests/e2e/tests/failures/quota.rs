//! Creates that race for a quota get a 409, which does not mean that the object exists.

use crate::checks::*;
use windlass_e2e::stage::*;

fn creating() -> Value {
    let writes = [kind_with("ConfigMap", json!({"verbs": ["create"]}))];
    let spec = puppet(json!({"children": [kind("ConfigMap")], "writes": writes, "concurrency": 64}));
    granted(spec, json!({"rules": [rule("", "configmaps", &["create"])]}))
}

/// A script for each way to make the ConfigMap that is named after the parent.
fn ways() -> [(&'static str, Value); 4] {
    let map = config_map("${/parent/metadata/name}-child", "1");
    let child = |update| json!({"children": [{"object": map, "update": update}]});
    let write =
        json!({"target": kind_with("ConfigMap", json!({"name": name_of(&map)})), "verb": "create", "body": map});
    [
        ("apply", child("apply")),
        ("recreate", child("recreate")),
        ("create-only", child("create-only")),
        ("write", json!({"writes": [write]})),
    ]
}

#[test]
fn a_create_that_gets_a_quotas_conflict_is_sent_again() {
    let (stage, proxy) = Stage::proxied("quota-conflict", &creating());
    for (name, script) in ways() {
        let conflicts = proxy.inject_times(2, Fault::QUOTA_CONFLICT, writes_to(&format!("{name}-child")));
        stage.show(name, script);
        stage.wait_for_reason(name, "Reconciled");
        assert!(stage.find("ConfigMap", &format!("{name}-child")).is_some(), "{name} is Ready with no ConfigMap");
        assert_eq!((conflicts.hits(), warnings(&stage, name)), (2, vec![]), "{name}");
    }

    let generates = |request: &ProxiedRequest| request.json()["metadata"]["generateName"] == "herd-";
    let _conflicts = proxy.inject_times(2, Fault::QUOTA_CONFLICT, generates);
    stage.show("herd", herd(3));
    stage.wait_for("Show", "herd", |show| show["status"]["own"].as_array().is_some_and(|own| own.len() == 3));
    assert_eq!(warnings(&stage, "herd"), NOTHING);
}

#[test]
fn sixty_parents_that_race_for_one_quota_are_ready_only_with_sixty_children() {
    let ns = cluster().namespace("quota-race");
    set_quota(&ns, json!({"configmaps": "100"}));
    let [.., (_, write)] = ways();
    for index in 0..60 {
        ns.create(&object("Show", &format!("s{index}"), json!({"spec": write})));
    }

    let _host = ns.host().plugin("puppet").document("puppet", &creating()).spawn();

    // Other writers of the quota, as further API servers are, make lost races likely.
    let mut round = 0;
    eventually("the first children", || {
        for _ in 0..200 {
            round += 1;
            ns.patch("ResourceQuota", "q", &json!({"metadata": {"labels": {"round": round.to_string()}}}));
        }
        !ns.list("ConfigMap").is_empty()
    });
    eventually("every parent", || ns.list("Show").iter().all(|show| has_condition(show, "Ready", "True")));
    assert_eq!(ns.list("ConfigMap").len(), 60);
}
