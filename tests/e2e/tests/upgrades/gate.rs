//! What the shadow run holds, and what it lets through.

use crate::site::*;
use windlass_e2e::*;

#[test]
fn a_version_with_no_children_is_held_even_across_restarts_until_it_is_approved() {
    let mut sites = Sites::start("childless", 200, &saying("one"));

    sites.offer(&childless());
    assert_mentions(sites.held_for("TooManyDeletes"), &["200 of 200 of kind ConfigMap"]);
    // The run itself asks nothing about any parent or child.
    let requests = sites.host.take_requests();
    let in_namespace = requests.iter().filter(|request| request.namespace == sites.ns.name);
    assert_eq!(in_namespace.map(AuditedRequest::summary).collect::<Vec<_>>(), NOTHING);
    assert!(requests.len() < 50, "{requests:?}");
    assert_mentions(sites.host.wait_for_log("is held until"), &["windlass approve puppet", "TooManyDeletes"]);
    assert_eq!(sites.host.wait_for_log("shadow run ended")["parents"], 200);
    let metrics = sites.host.metrics();
    assert_eq!(metrics.sum("windlass_plugin_held", &[("plugin", "puppet"), ("reason", "TooManyDeletes")]), 1.0);
    assert!(metrics.sum("windlass_shadow_run_seconds", &[("plugin", "puppet")]) > 0.0);
    assert_eq!(sites.text_served_to("s000"), "one");

    sites.host.restart();
    sites.held_for("TooManyDeletes");
    assert_eq!(sites.text_served_to("s001"), "one");

    sites.host.kill();
    let unseen = version(json!({"children": [], "status": {"swapped": "while down"}}));
    sites.offer(&unseen);
    sites.host.restart();
    sites.held_for("TooManyDeletes");
    sites.host.wait_for_log("shadow run ended");
    assert_eq!(sites.text_served_to("s002"), "one");
    assert!(!sites.writes().iter().any(|write| write.starts_with("delete")));
    assert_eq!(sites.texts().len(), 200);

    assert_mentions(sites.rule("approve"), &["Approved puppet", "200 of 200"]);
    sites.wait_until_good(&unseen);
    assert_eq!(sites.texts(), NOTHING);
    assert!(sites.host.plugin("puppet")["error"].is_null());
    assert!(!sites.host.metrics().has("windlass_plugin_held", &[]));
    assert_mentions(sites.host.command(&["approve", "puppet"]).run().failure(2), &["no version of puppet is held"]);
}

fn trapping(text: &str) -> Value {
    version(json!({"do": [{"$if": "/parent/spec/tenth", "then": {"trap": true}}], "children": [page("a", text)]}))
}

#[test]
fn a_version_that_traps_for_one_parent_in_ten_is_held() {
    let sites = Sites::start("traps", 200, &saying("one"));

    sites.offer(&trapping("two"));

    assert_mentions(sites.held_for("NewFailures"), &["it fails for", "GuestTrapped"]);
    assert_eq!(sites.writes(), NOTHING);
    assert_eq!(sites.text_served_to("s009"), "one");
}

#[test]
fn failures_pass_when_they_are_approved_old_or_within_the_allowed_share() {
    let sites = Sites::start("tolerated", 10, &saying("one"));
    sites.offer(&trapping("two"));
    assert_mentions(sites.held_for("NewFailures"), &["1 of 10", "s009"]);
    sites.rule("approve");
    sites.wait_until_good(&trapping("two"));
    assert_eq!(sites.texts()[8..], ["two", "one"]);

    sites.roll_out(&trapping("three"));
    sites.roll_out(&saying("four"));
    sites.roll_out(&with_policy(trapping("five"), json!({"maxFailingPercent": 10})));
    assert_eq!(sites.texts()[8..], ["five", "four"]);
}

#[test]
fn a_new_retry_or_stalled_outcome_is_a_failure_and_waiting_is_not() {
    let sites = Sites::start("outcomes", 2, &version(json!({"outcome": {"waiting": {"reason": "First"}}})));
    for outcome in ["retry", "stalled"] {
        sites.offer(&version(json!({"outcome": {outcome: {"reason": "Because", "message": outcome}}})));
        eventually("the hold", || sites.held_for("NewFailures").contains(&format!("Because: {outcome}")));
    }
    sites.roll_out(&version(json!({"outcome": {"waiting": {"reason": "Second"}}})));
}

#[test]
fn deletes_that_are_due_anyway_are_not_blamed_on_a_version() {
    let optional = |text| version(json!({"children": [{"$if": "/parent/spec/empty", "else": page("a", text)}]}));
    let sites = Sites::start("due", 4, &optional("one"));
    // Paused, so that the deletes are still due during the shadow run.
    let paused = json!({"metadata": {"annotations": {"windlass.dev/paused": "true"}}, "spec": {"empty": true}});
    for name in ["s000", "s001", "s002"] {
        sites.ns.patch("upgrades.example.com/v1/Site", name, &paused);
        sites.ns.wait_for("upgrades.example.com/v1/Site", name, |site| condition(site, "Paused")["status"] == "True");
    }

    sites.roll_out(&optional("two"));

    assert_eq!(sites.texts(), ["one", "one", "one", "two"]);
}

#[test]
fn every_way_of_losing_children_is_held() {
    let recreated = |text, wave| json!({"object": page("a", text), "update": "recreate", "wave": wave});
    let pages = || (0..20).map(|index| page(&format!("p{index}"), "one"));
    let all = |more: &[Value]| version(json!({"children": pages().chain(more.to_vec()).collect::<Vec<_>>()}));
    let key = child("Secret", "key", json!({}));
    let good = all(&[recreated("one", 0), key.clone()]);
    let good = with_policy(good, json!({"maxDeletedPercent": 4}));
    let sites = Sites::start("losses", 2, &good);
    let strict = |spec| with_policy(spec, json!({"maxDeletedPercent": 4}));
    let only_config_maps = with_controller(all(&[recreated("one", 0)]), "children", json!([kind("ConfigMap")]));
    let narrowed = merged(kind("Site"), json!({"labelSelector": {"matchLabels": {"nobody": "has-this"}}}));
    let keeps_children = merged(good.clone(), json!({"config": {"script": {"detached": "same"}}}));
    let cases = [
        (strict(all(&[recreated("two", 0), key.clone()])), "TooManyDeletes", "2 of 42 of kind ConfigMap"),
        // Behind a change of wave, which is written first and alone, and a wave that never becomes healthy.
        (strict(all(&[recreated("two", 1), key.clone(), deployment("x")])), "TooManyDeletes", "2 of 42"),
        // Under a tenth of all children, but all of their kind.
        (all(&[recreated("one", 0)]), "TooManyDeletes", "2 of 2 of kind Secret"),
        (only_config_maps, "TooManyDeletes", "2 of 2 of kind Secret"),
        (with_controller(keeps_children, "parent", narrowed), "ParentsDetached", "2 of 2 parents"),
        (with_controller(good.clone(), "name", json!("renamed")), "ControllerDropped", "no controller main"),
    ];

    for (spec, reason, message) in cases {
        sites.offer(&spec);
        assert_mentions(sites.held_for(reason), &[message]);
        sites.offer(&good);
        sites.host.wait_for_plugin("puppet", |plugin| plugin["hold"].is_null() && plugin["error"].is_null());
    }

    assert_eq!(sites.writes(), NOTHING);
}

#[test]
fn the_thresholds_are_the_operators() {
    let pages = |count| version(json!({"children": {"$times": count, "as": page("${/index}", "one")}}));
    let sites = Sites::start("thresholds", 1, &pages(9));

    sites.roll_out(&pages(8));
    sites.offer(&pages(6));
    sites.held_for("TooManyDeletes");
    sites.roll_out(&with_policy(pages(5), json!({"freeDeletes": 3})));
    sites.roll_out(&with_policy(pages(3), json!({"maxDeletedPercent": 40})));
    sites.roll_out(&with_policy(pages(0), json!({"gate": false})));

    eventually("the pages to go", || sites.texts().is_empty());
}

#[test]
fn an_approval_covers_only_what_the_hold_said() {
    let script = |children| {
        version(json!({"do": [{"$if": "/parent/spec/tenth", "then": {"trap": true}}], "children": children}))
    };
    let sites = Sites::start("partial", 3, &saying("one"));
    sites.offer(&script(json!([])));
    sites.held_for("TooManyDeletes");

    sites.edit("s000", json!({"tenth": true}));
    sites.host.wait_until_at_rest();
    sites.rule("approve");

    sites.held_for("NewFailures");
    assert_eq!(sites.texts().len(), 3);
}

/// A version with a CRD of its own in `group`, with these versions of which the last is used and stored.
fn with_crd(mut spec: Value, group: &str, versions: &[&str], fields: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    let last = versions[versions.len() - 1];
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == last, "schema": {"openAPIV3Schema": schema}});
    spec["config"]["kinds"] = json!([]);
    spec["config"]["manifest"]["crds"] = json!([{
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("sites.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Site", "plural": "sites"},
            "versions": versions.iter().map(version).collect::<Vec<_>>(),
        },
    }]);
    with_controller(spec, "parent", json!({"apiVersion": format!("{group}/{last}"), "kind": "Site"}))
}

#[test]
fn a_crd_that_loses_something_waits_for_approval_and_a_rollback_narrows_none() {
    const GROUP: &str = "narrowing.example.com";
    let having = |version, fields| with_crd(saying("one"), GROUP, &[version], fields);
    let (flag, text) = (json!({"type": "boolean"}), json!({"type": "string"}));
    let sites = Sites::start("crd", 1, &having("v1", json!({"tenth": flag})));
    let fields = || {
        let crd = Cluster::shared().get("CustomResourceDefinition", &format!("sites.{GROUP}"));
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].clone()
    };

    for (spec, message) in [
        (having("v1", json!({"tenth": text})), "changes the type of v1.spec.tenth"),
        (having("v2", json!({"tenth": flag})), "drops the stored version v1"),
        (having("v1", json!({"other": text})), "drops the field v1.spec.tenth"),
    ] {
        sites.offer(&spec);
        eventually(message, || sites.held_for("BreaksCRD").contains(message));
        assert_eq!(fields(), json!({"tenth": flag}));
    }
    sites.rule("approve");
    sites.wait_until_good(&having("v1", json!({"other": text})));
    assert_eq!(fields(), json!({"other": text}));

    let wider = json!({"other": text, "more": text});
    sites.roll_out(&having("v1", wider.clone()));
    sites.rule("rollback");
    sites.wait_until_good(&having("v1", json!({"other": text})));
    assert_eq!(fields(), wider);
}

#[test]
fn a_version_that_moves_to_a_new_api_version_is_still_run_in_shadow() {
    let at = |spec, versions| with_crd(spec, "moving.example.com", versions, json!({"tenth": {"type": "boolean"}}));
    let sites = Sites::start("moving", 3, &at(saying("one"), &["v1"]));

    sites.offer(&at(childless(), &["v1", "v2"]));
    assert_mentions(sites.held_for("TooManyDeletes"), &["3 of 3"]);
    sites.roll_out(&at(saying("two"), &["v1", "v2"]));

    assert_eq!(sites.texts(), ["two"; 3]);
}

#[test]
fn a_first_install_is_not_gated() {
    let sites = Sites::start("first", 10, &trapping("one"));
    assert_eq!(sites.texts().len(), 9);
    assert!(sites.host.plugin("puppet")["hold"].is_null());
}

#[test]
fn a_bound_is_held_only_if_a_live_object_is_beyond_it() {
    const GROUP: &str = "bounding.example.com";
    let bounded =
        |bounds| with_crd(saying("one"), GROUP, &["v1"], json!({"size": merged(json!({"type": "integer"}), bounds)}));
    let sites = Sites::start("bounds", 0, &bounded(json!({})));
    sites.ns.create(&json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Site", "metadata": {"name": "large"}, "spec": {"size": 9}}));
    sites.roll_out(&bounded(json!({"maximum": 9})));
    sites.offer(&bounded(json!({"maximum": 5})));
    assert_mentions(sites.held_for("ObjectsInvalid"), &["1 stored object", "/large", "/spec/size", "maximum of 5"]);
}
