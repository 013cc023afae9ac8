//! When, how often and in what order parents run.

use crate::fixtures::*;
use windlass_e2e::*;

fn gaps_ms(host: &Host, name: &str) -> Vec<u64> {
    let times: Vec<_> = logged_passes(host).iter().filter(|pass| pass.name == name).map(|pass| pass.at_ms).collect();
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn changes_during_a_pass_wait_for_it_and_become_one() {
    let (ns, proxy, host) = Shows::new().start_behind_proxy("dedupe");
    let in_pass = proxy.inject(Fault::HoldResponse, |request| request.name == "busy" && is_status_write(request));
    ns.create(&show("busy", json!({"do": log_the_pass()})));
    wait_until_ready(&ns, "busy");

    for n in 0..10 {
        ns.patch("Show", "busy", &json!({"spec": {"n": n}}));
    }
    flush_show_events(&ns, &host);
    wait_until_ready(&ns, "marker");
    assert_eq!(logged_passes(&host).len(), 1);
    drop(in_pass);

    wait_until_ready(&ns, "busy");
    host.wait_until_at_rest();
    assert_eq!(logged_passes(&host).iter().map(|pass| pass.generation).collect::<Vec<_>>(), [1, 11]);
}

#[test]
fn the_hosts_own_writes_start_no_pass() {
    let (ns, host) = Shows::new().start("quiet");

    // This status differs on every pass, so any echo would loop for ever.
    ns.create(&show("one", json!({"children": [config_map("child")], "status": {"at": {"$get": "/nowMs"}}})));

    wait_until_ready(&ns, "one");
    host.wait_until_at_rest();
    assert_eq!(host.passes(), 1);
}

#[test]
fn a_failing_parent_backs_off_alone_and_a_change_cuts_the_wait_short() {
    let (ns, host) = Shows::new().start("backoff");
    let failing = json!({"do": log_the_pass(), "outcome": {"retry": {"reason": "Flaky", "message": "try later"}}});
    ns.create(&show("failing", failing));

    // Load can only lengthen the gaps, so only their growth is checked.
    let gaps =
        eventually("a gap of a second", || Some(gaps_ms(&host, "failing")).filter(|g| g.iter().any(|&ms| ms > 1000)));
    assert!(gaps.len() < 15, "the gaps do not grow exponentially: {gaps:?}");
    assert_eq!(condition(&ns.get("Show", "failing"), "Reconciling")["reason"], "Flaky");

    ns.create(&show("healthy", json!({"do": log_the_pass()})));
    wait_until_ready(&ns, "healthy");
    set_script(
        &ns,
        "failing",
        json!({"outcome": {"retry": {"reason": "Later", "message": ""}}, "requeueAfterMs": 3_600_000}),
    );
    ns.wait_for("Show", "failing", |show| condition(show, "Reconciling")["reason"] == "Later");
    set_script(&ns, "failing", json!({}));
    wait_until_ready(&ns, "failing");
    assert!(gaps_ms(&host, "healthy").is_empty());
}

#[test]
fn a_timed_requeue_comes_and_is_never_early() {
    let (ns, host) = Shows::new().start("requeue");
    ns.create(&show("timed", json!({"do": log_the_pass(), "requeueAfterMs": 300})));

    let gaps = eventually("three requeues", || Some(gaps_ms(&host, "timed")).filter(|gaps| gaps.len() >= 3));

    assert!(gaps.iter().all(|&ms| ms >= 295), "{gaps:?}");
}

#[test]
fn resyncs_recur_and_write_nothing() {
    let (ns, host) = Shows::new().with("resyncSeconds", json!(1)).start("resync");
    ns.create(&show("one", json!({"do": log_the_pass(), "children": [config_map("child")]})));
    wait_until_ready(&ns, "one");
    host.take_writes();

    let gaps = eventually("three resyncs", || Some(gaps_ms(&host, "one")).filter(|gaps| gaps.len() >= 3));

    assert!(gaps.iter().all(|&ms| ms >= 850), "{gaps:?}");
    assert!(host.take_writes().is_empty());
}

#[test]
fn a_change_goes_ahead_of_the_backlog_after_a_restart() {
    let (ns, proxy, mut host) = Shows::new().with("concurrency", json!(1)).start_behind_proxy("priority");
    for n in 0..20 {
        ns.create(&show(&format!("s{n:02}"), json!({"do": log_the_pass(), "status": {"at": {"$get": "/nowMs"}}})));
    }
    eventually("every status", || ns.list("Show").iter().all(is_observed));
    host.wait_until_at_rest();
    let first_pass = proxy.inject(Fault::HoldRequest, is_status_write);
    host.restart();
    first_pass.wait_for_hits(1);
    let running = eventually("the first pass's log", || logged_passes(&host).pop());

    let changed = if running.name == "s10" { "s11" } else { "s10" };
    ns.patch("Show", changed, &json!({"spec": {"changed": true}}));
    flush_show_events(&ns, &host);
    drop(first_pass);

    let passes = eventually("the backlog", || Some(logged_passes(&host)).filter(|passes| passes.len() >= 20));
    assert_eq!((passes[1].name.as_str(), passes[1].generation), (changed, 2), "{passes:?}");
}

#[test]
fn a_plugin_that_uses_all_its_slots_does_not_starve_another() {
    let ns = Cluster::shared().namespace("fair");
    let hog = Shows::new().with("concurrency", json!(64)).limits(json!({"timeout": "10m"}));
    let host = hog.on(ns.host()).plugin("myapp").start();
    for n in 0..80 {
        let step = if n < 8 { json!({"loop": true}) } else { json!({"sleep": 600_000}) };
        ns.create(&show(&format!("hog{n}"), json!({"do": [step]})));
    }
    eventually("a backlog behind the running passes", || {
        let metrics = host.metrics();
        let [running, queued] =
            ["controller_runtime_active_workers", "workqueue_depth"].map(|name| metrics.sum(name, &[]));
        running >= 8.0 && queued >= 16.0
    });

    create_myapp(&ns, "web");

    assert_eq!(host.metrics().sum("controller_runtime_reconcile_total", &[("plugin", "puppet")]), 0.0);
}
