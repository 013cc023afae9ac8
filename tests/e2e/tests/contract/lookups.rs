//! `cluster.read`, and what makes a parent run again.

use windlass_e2e::stage::*;

fn finding(query: Value) -> Value {
    json!({"reads": {"found": kind_with("ConfigMap", query)}, "status": {"found": names_in("found")}})
}

#[test]
fn lists_follow_their_selectors() {
    let stage = Stage::start("select", &puppet(json!({"reads": [kind("ConfigMap")]})));
    let tiers = json!({"matchExpressions": [{"key": "tier", "operator": "In", "values": ["web", "db"]}]});
    stage.show("a", finding(json!({"labelSelector": tiers, "fieldSelector": "data.key!=hidden"})));
    stage.wait_for_status("a", "found", json!([]));

    for (name, tier, value, found) in [
        ("z", "web", "1", json!(["z"])),
        ("b", "db", "1", json!(["b", "z"])),
        ("z", "cache", "1", json!(["b"])),
        ("b", "db", "hidden", json!([])),
        ("b", "db", "2", json!(["b"])),
    ] {
        stage.apply(&labelled(json!({"tier": tier}), config_map(name, value)));
        stage.wait_for_status("a", "found", found);
    }

    stage.host.wait_until_at_rest();
    let passes = stage.host.passes();
    stage.apply(&labelled(json!({"tier": "cache"}), config_map("z", "2")));
    stage.delete("ConfigMap", "b");
    stage.wait_for_status("a", "found", json!([]));
    stage.host.wait_until_at_rest();
    assert_eq!(stage.host.passes(), passes + 1, "an object outside the answer woke the parent");
}

#[test]
fn reads_come_from_the_cache_and_an_unwatched_one_wakes_nobody() {
    let stage = Stage::start("unwatched", &puppet(json!({"reads": [kind("ConfigMap")]})));
    stage.settle("watching", finding(json!({"name": "c"})));
    stage.settle("unwatched", finding(json!({"name": "c", "watch": false})));
    stage.host.take_requests();

    stage.apply(&config_map("c", "1"));
    stage.wait_for_status("watching", "found", json!(["c"]));
    stage.host.wait_until_at_rest();
    assert_eq!(stage.get("Show", "unwatched")["status"]["found"], json!([]));
    stage.poke("Show", "unwatched");
    assert_eq!(stage.get("Show", "unwatched")["status"]["found"], json!(["c"]));
    let requests = stage.host.take_requests();
    assert!(requests.iter().all(|request| request.resource != "configmaps"), "{requests:?}");
}

#[test]
fn namesakes_in_two_namespaces_are_each_woken_for_their_own_late_object() {
    let other = cluster().namespace("namesake");
    let spec = puppet(json!({"reads": [kind("ConfigMap")]}));
    let stage = Stage::custom(cluster().namespace("namesake"), &spec, |host| host.namespace(&other.name));
    let script = json!({
        "reads": {"late": kind_with("ConfigMap", json!({"name": "late"}))},
        "status": {"late": "${/reads/late/0/data/key}"},
    });
    other.apply(&object("Show", "a", json!({"spec": script})));
    other.wait_for("Show", "a", |show| show["status"]["late"] == "");
    stage.settle("a", script);

    other.apply(&config_map("late", "theirs"));
    other.wait_for("Show", "a", |show| show["status"]["late"] == "theirs");
    stage.host.wait_until_at_rest();
    assert_eq!(stage.get("Show", "a")["status"]["late"], "");
    stage.apply(&config_map("late", "ours"));
    stage.wait_for_status("a", "late", json!("ours"));
    assert_eq!(other.get("Show", "a")["status"]["late"], "theirs");
}

#[test]
fn a_failed_lookup_that_the_guest_takes_for_empty_prunes_nothing() {
    let absent = json!({"apiVersion": "absent.example.com/v1", "kind": "Absent"});
    let controller = json!({"children": [kind("ConfigMap")], "reads": [kind("Service"), absent]});
    let (mut stage, proxy) = Stage::proxied("failed-read", &puppet(controller));
    let script = |query: &Value| {
        json!({
            "ignoreErrors": true,
            "reads": {"sources": query},
            "children": {"$each": "/reads/sources", "as": config_map("for-${/item/metadata/name}", "1")},
            "status": {"failed": {"$if": "/errors/sources", "then": true, "else": false}},
        })
    };
    stage.apply(&service("s", 80));
    stage.settle("a", script(&kind("Service")));
    assert_eq!(stage.take_writes(), ["patch configmaps for-s"]);

    let (undeclared, malformed) = (kind("Pod"), json!({"$raw": "{"}));
    let out_of_reach = kind_with("Service", json!({"namespace": "default"}));
    for query in [&undeclared, &malformed, &out_of_reach, &absent] {
        stage.show("a", script(query));
        let show = stage.wait_for("Show", "a", |show| has_condition(show, "Ready", "False"));
        assert_eq!(show["status"]["failed"], true, "{query}");
        assert_eq!(stage.take_writes(), NOTHING, "{query}");
    }

    stage.settle("a", script(&kind("Service")));
    let unlistable = proxy.inject(Fault::Status(403), |request| request.resource == "services");
    stage.host.respawn();
    stage.wait_for_status("a", "failed", json!(true));
    drop(unlistable);
    stage.wait_for_status("a", "failed", json!(false));
    assert_eq!(stage.take_writes(), NOTHING);
}

#[test]
fn a_projection_gives_only_the_fields_asked_for() {
    let pods = kind_with("Pod", json!({"fields": ["/spec/containers/*/image", "/status/phase"]}));
    let maps = kind_with("ConfigMap", json!({"fields": ["/data/key"]}));
    let stage = Stage::start("project", &puppet(json!({"children": [pods], "reads": [maps]})));
    stage.apply(&object("ConfigMap", "c", json!({"data": {"key": "1", "bulk": "2"}})));
    stage.show(
        "a",
        json!({
            "reads": {"pods": {"children": kind("Pod")}, "maps": kind("ConfigMap")},
            "children": [labelled(json!({"app": "p"}), pod("p", "one"))],
            "status": {"pod": {"$get": "/reads/pods/0"}, "map": {"$get": "/reads/maps/0"}},
        }),
    );
    let status = stage.wait_for("Show", "a", |show| show["status"]["pod"].is_object())["status"].take();
    assert_eq!(status["pod"]["spec"], json!({"containers": [{"image": "one"}]}));
    assert_eq!(status["pod"]["status"], json!({"phase": "Pending"}));
    let metadata = &status["pod"]["metadata"];
    assert_eq!((&metadata["uid"], &metadata["labels"]["app"]), (&json!(uid_of(&stage.get("Pod", "p"))), &json!("p")));
    assert_eq!((metadata.get("annotations"), metadata.get("managedFields")), (None, None));
    assert_eq!(status["map"]["data"], json!({"key": "1"}));
}

#[test]
fn the_hosts_own_update_starts_a_pass_only_if_the_guest_can_see_it() {
    let maps = kind_with("ConfigMap", json!({"fields": ["/data/seen"]}));
    let stage = Stage::start("project-own", &puppet(json!({"children": [maps]})));
    let passes_for = |seen: &str, unseen: &str| {
        let before = stage.host.passes();
        stage.settle(
            "a",
            json!({
                "reads": {"own": {"children": kind("ConfigMap")}},
                "children": [object("ConfigMap", "c", json!({"data": {"seen": seen, "unseen": unseen}}))],
                "status": {"seen": {"$get": "/reads/own/0/data/seen"}},
            }),
        );
        stage.wait_for_status("a", "seen", json!(seen));
        stage.host.wait_until_at_rest();
        stage.host.passes() - before
    };
    passes_for("1", "1");

    assert_eq!(passes_for("1", "2"), 1);
    assert_eq!(passes_for("2", "2"), 2);
}
