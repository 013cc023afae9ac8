//! `windlass explain`.

use crate::site::*;
use windlass_e2e::*;

#[track_caller]
fn explain(host: &Host, parent: &str) -> Value {
    host.wait_until_at_rest();
    host.command(&["explain", parent, "-o", "json"]).run().json()[0].take()
}

fn last_pass(explanation: &Value) -> &Value {
    list(&explanation["passes"]).last().unwrap()
}

#[test]
fn each_pass_shows_its_trigger_reads_logs_and_writes() {
    let script = json!({
        "reads": {"settings": merged(kind("ConfigMap"), json!({"name": "settings"}))},
        "do": [{"log": {"message": "hello \u{1b}[2J${/parent/metadata/name}"}}],
        "children": [page("a", "one"), deployment("x"), {"object": page("late", "one"), "wave": 1}],
    });
    let sites = Sites::start("passes", 1, &with_controller(version(script), "reads", json!([kind("ConfigMap")])));
    let (ns, host) = (&sites.ns, &sites.host);
    let at = |name: &str| format!("{}/{name}", ns.name);

    let explanation = explain(host, "site/s000");
    let first = &explanation["passes"][0];
    assert_eq!(first["trigger"], "the parent changed");
    assert_eq!(first["read"], json!([r#"ConfigMap {"name":"settings"}: none"#]));
    assert_eq!(first["logs"][0]["message"], "hello \u{1b}[2Js000");
    assert_eq!(
        first["written"][0],
        json!({"what": format!("create ConfigMap {}", at("s000-a")), "why": "it did not exist"})
    );
    assert_mentions(&first["skipped"], &["s000-late", "waits for earlier writes"]);
    assert_mentions(&explanation["waitsFor"], &["WaitingForChildren", "Deployment s000-app"]);
    let health: Vec<_> =
        list(&explanation["children"]).iter().map(|node| json!([node["object"], node["health"]])).collect();
    let expected = json!([
        [format!("ConfigMap {}", at("s000-a")), "Healthy"],
        [format!("Deployment {}", at("s000-app")), "Progressing"]
    ]);
    assert_eq!(json!(health), expected);

    ns.create(&merged(kind("ConfigMap"), json!({"metadata": {"name": "settings"}})));
    eventually("the read's pass", || {
        last_pass(&explain(host, "site/s000"))["trigger"].to_string().contains("which it read")
    });
    ns.patch("ConfigMap", "s000-a", &json!({"data": {"text": "edited"}}));
    ns.wait_for("ConfigMap", "s000-a", |page| page["data"]["text"] == "one");

    host.wait_until_at_rest();
    let text = host.command(&["explain", "Sites.upgrades.example.com/s000", "-n", &ns.name]).run().success();
    let child_changed = format!("child ConfigMap {} changed", at("s000-a"));
    let parts = [
        &*child_changed,
        "it had drifted, last edited by",
        "Deployment s000-app: it needs no change",
        "└─ Deployment",
        "Waits for",
    ];
    assert_mentions(&text, &parts);
    assert!(!text.contains('\u{1b}'));
}

#[test]
fn a_failed_write_shows_with_the_prune_that_it_held_back() {
    let invalid = child("ConfigMap", "b", json!({"data": {"not a key!": ""}}));
    let sites = Sites::start(
        "failed",
        1,
        &version(json!({"children": [{"$if": "/parent/spec/edit", "then": invalid, "else": page("a", "")}]})),
    );
    sites.edit("s000", json!({"edit": true}));
    sites.ns.wait_for("upgrades.example.com/v1/Site", "s000", |site| has_condition(site, "Stalled", "True"));

    let explanation = explain(&sites.host, "site/s000");

    let pass = last_pass(&explanation);
    assert_eq!(pass["result"], "Stalled");
    assert_mentions(&pass["skipped"][0], &["create ConfigMap", "it failed: data[not a key!]"]);
    assert_mentions(&pass["skipped"][1], &["delete ConfigMap", "another write failed first"]);
    assert_mentions(&pass["next"], &["retry after a failure"]);
}

#[test]
fn the_tree_goes_down_through_children_that_are_parents() {
    let inner = child("Site", "inner", json!({"spec": {"inner": true}}));
    let script = json!({"children": [{"$if": "/parent/spec/inner", "then": page("a", ""), "else": inner}]});
    let sites = Sites::start(
        "tree",
        1,
        &with_controller(version(script), "children", json!([kind("ConfigMap"), kind("Site")])),
    );
    sites.ns.wait_for("upgrades.example.com/v1/Site", "s000", |site| has_condition(site, "Ready", "True"));

    let explanation = explain(&sites.host, "site/s000");

    assert_mentions(&explanation["children"][0]["children"][0], &["s000-inner-a", "Healthy"]);
    assert!(explanation["waitsFor"].is_null());
}

#[test]
fn history_is_bounded_and_a_forgotten_parent_gets_a_dry_run() {
    // A kept child's content is ignored, so it makes a response large at no cost to the server.
    let ballast =
        json!({"object": child("ConfigMap", "x", json!({"data": {"x": {"$text": 1 << 20}}})), "update": "keep"});
    let sites = Sites::start(
        "bounded",
        1,
        &version(json!({"children": [page("a", ""), {"$if": "/parent/spec/heavy", "then": ballast}]})),
    );
    (0..12).for_each(|_| drop(sites.text_served_to("s000")));
    assert_eq!(list(&explain(&sites.host, "site/s000")["passes"]).len(), 10);

    for index in 1..=12 {
        sites.ns.create(&merged(site(index), json!({"spec": {"heavy": true}})));
        sites.ns.wait_for("ConfigMap", &format!("s{index:03}-a"), |_| true);
    }

    let explanation = explain(&sites.host, "site/s000");
    let bytes = sites.host.metrics().sum("windlass_history_bytes", &[]) as usize;
    assert!((6 << 20..=8 << 20).contains(&bytes), "{bytes}");
    assert_eq!(list(&explanation["passes"]).len(), 1);
    assert_mentions(&last_pass(&explanation)["trigger"], &["dry run"]);
    assert_mentions(&last_pass(&explanation)["skipped"], &["s000-a", "needs no change"]);
}

#[test]
fn a_question_that_fits_no_parent_or_several_says_so() {
    let other = Cluster::shared().namespace("twin");
    let sites = Sites::custom("questions", 1, &saying("one"), |host| host.namespace(&other.name));
    other.create(&site(0));
    other.wait_for("ConfigMap", "s000-a", |_| true);

    for (parent, cause) in [
        ("site/s000", "choose one with -n"),
        ("site/a&b=c#?", r#"no site named "a&b=c#?""#),
        ("pod/s000", "Site"),
        ("s000", "KIND/NAME"),
    ] {
        assert_mentions(sites.host.command(&["explain", parent]).run().failure(2), &[cause]);
    }
    assert_mentions(sites.host.command(&["explain", "site/s000", "-n", &other.name]).run().success(), &[&other.name]);
}

#[test]
fn the_routes_are_closed_to_whatever_scrapes_the_port() {
    let sites = Sites::start("closed", 1, &saying("one"));
    let query = "kind=site&name=s000&namespace=&pass=0&secrets=true";
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();

    for path in
        [&format!("explain?{query}"), &format!("record?{query}"), "plugins/puppet/approve", "plugins/puppet/rollback"]
    {
        let response = agent.post(format!("http://{}/{path}", sites.host.admin_addr())).send_empty().unwrap();
        assert_eq!(response.status(), 403, "{path}");
    }
}
