//! A roll-out with one bad parent, or with a busy server. The default `batchTimeout` outlasts any wait here.

use crate::rollout::make_available;
use crate::site::*;
use windlass_e2e::*;

const SITE: &str = "upgrades.example.com/v1/Site";

fn tolerant(spec: Value) -> Value {
    with_policy(spec, json!({"maxFailingPercent": 40}))
}

#[test]
fn a_parent_whose_writes_keep_failing_does_not_hold_up_the_others() {
    let start = |(fault, already): (Fault, bool)| {
        let proxy = Cluster::shared().proxy();
        let sites = Sites::custom("straggler", 3, &saying("one"), |host| host.proxy(&proxy));
        let broken = proxy.inject(fault, |request| request.is_write() && request.name == "s000-a");
        if already {
            // The new version is not to blame for this one, so it needs no tolerance.
            sites.edit("s000", json!({"edit": "stuck"}));
            broken.wait_for_hits(1);
        }
        sites.offer(&if already { saying("two") } else { tolerant(saying("two")) });
        (sites, broken, proxy)
    };
    let [conflict, error] = [409, 500].map(Fault::Status);
    let cases = [(conflict, true), (conflict, false), (error, true), (error, false), (Fault::HoldRequest, false)];

    for ((sites, ..), case) in cases.map(start).iter().zip(cases) {
        eventually(&format!("the others, with {case:?}"), || sites.texts() == ["one", "two", "two"]);
        assert_eq!(sites.host.plugin("puppet")["hold"], Value::Null, "{case:?}");
    }
}

#[test]
fn a_parent_that_never_becomes_ready_again_holds_up_the_others_only_if_it_is_one_too_many() {
    let running = |image| version(json!({"children": [deployment(image)]}));
    let images = |sites: &Sites| -> Vec<Value> {
        let image = |found: Value| found["spec"]["template"]["spec"]["containers"][0]["image"].clone();
        sites.ns.list("Deployment").into_iter().map(image).collect()
    };
    let [strict, tolerated] = [running("two"), tolerant(running("two"))].map(|next| {
        let sites = Sites::start("unready", 3, &running("one"));
        for name in ["s000", "s001", "s002"] {
            make_available(&sites.ns, &format!("{name}-app"));
            sites.ns.wait_for(SITE, name, |site| has_condition(site, "Ready", "True"));
        }
        sites.offer(&next);
        eventually("the first batch", || images(&sites)[0] == "two");
        sites
    });

    eventually("the others", || images(&tolerated) == ["two"; 3]);
    assert_eq!(images(&strict), ["two", "one", "one"]);
}

#[test]
fn throttling_does_not_roll_a_version_back_even_past_the_batch_timeout() {
    let proxy = Cluster::shared().proxy();
    let sites = Sites::custom("throttled", 3, &saying("one"), |host| host.proxy(&proxy));
    let throttle = proxy.inject(Fault::throttle(1), |request| request.is_write() && request.name.ends_with("-a"));
    let next = with_policy(saying("two"), json!({"batchTimeout": "10s"}));

    sites.offer(&next);

    sites.ns.wait_for(SITE, "s000", |site| condition(site, "Ready")["reason"] == "Throttled");
    assert_eq!(sites.host.plugin("puppet")["hold"], Value::Null);
    drop(throttle);
    sites.wait_until_good(&next);
    eventually("every page", || sites.texts() == ["two"; 3]);
}
