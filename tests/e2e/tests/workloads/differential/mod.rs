//! The same scenarios against kube-controller-manager and against the plugins, compared whenever both have settled.
//!
//! `SCENARIO=text` runs those whose names contain the text, and `SEEDS=100` runs that many random ones.

mod pair;
mod random;
mod scenarios;
mod snapshot;

use crate::fixtures::*;
use pair::Pair;
use snapshot::Snapshot;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use windlass_e2e::*;

const AT_ONCE: usize = 10;
const OTHER_CONTROLLERS: &str = "garbagecollector,resourcequota";

type Script = Box<dyn Fn(&Pair) + Send + Sync>;

fn scripts() -> Vec<(String, Script)> {
    let seeds = std::env::var("SEEDS").map_or(6, |seeds| seeds.parse().expect("SEEDS is a number"));
    let mut all: Vec<(String, Script)> = Vec::new();
    all.extend(
        (0..seeds).map(|seed| (format!("seed-{seed}"), Box::new(move |pair: &Pair| random::play(pair, seed)) as _)),
    );
    all.extend(scenarios::ALL.iter().map(|(name, script)| (name.replace('_', "-"), Box::new(script) as _)));
    all.retain(|(name, _)| name.contains(&std::env::var("SCENARIO").unwrap_or_default()));
    assert!(!all.is_empty(), "no scenario has that name");
    all
}

fn plugins_for<'a>(cluster: &Cluster, namespaces: impl Iterator<Item = &'a Namespace>) -> Host {
    namespaces
        .fold(cluster.host(), |host, ns| host.namespace(&ns.name))
        .plugin("deployment")
        .plugin("replicaset")
        .start()
}

#[test]
fn the_plugins_agree_with_the_built_in_controllers_and_can_take_over_from_them() {
    let real = Simulated::start(&format!("deployment,replicaset,{OTHER_CONTROLLERS}"));
    let runs: Vec<_> = (scripts().into_iter())
        .map(|(name, script)| ([real.cluster.namespace(&name), cluster().namespace(&name)], script))
        .collect();
    let host = plugins_for(cluster(), runs.iter().map(|([_, ours], _)| ours));

    let (queue, failed) = (Mutex::new(runs.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some((sides, script)) = next() {
                    if catch_unwind(AssertUnwindSafe(|| script(&Pair::new(sides)))).is_err() {
                        failed.lock().unwrap().push(&sides[0].name);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these scenarios failed: {failed:?}");
    drop(host);

    take_over(&real.cluster, &runs.iter().map(|([real, _], _)| real).collect::<Vec<_>>());
}

/// The plugins start on whatever the built-in controllers left behind, find nothing to do, and can carry on from it.
fn take_over(cluster: &Cluster, namespaces: &[&Namespace]) {
    cluster.start_controllers(OTHER_CONTROLLERS);
    let state = || namespaces.iter().map(|ns| Snapshot::take(ns).lines()).collect::<Vec<_>>();
    let before = state();
    let host = plugins_for(cluster, namespaces.iter().copied());
    host.wait_until_at_rest();
    assert!(host.passes() > 0);
    let disruptive = |write: &AuditedRequest| {
        ["pods", "replicasets"].contains(&write.resource.as_str()) && write.verb != "patch" && write.code < 300
    };
    assert_eq!(host.take_writes().iter().filter(|write| disruptive(write)).map(|write| &write.uri).next(), None);
    for (before, after) in before.iter().zip(state()) {
        assert_eq!(*before, after);
    }

    for ns in namespaces.iter().filter(|ns| ns.name.starts_with("rolling-update")) {
        ns.patch("Deployment", "web", &with_image("after"));
        wait_until_running(ns, "Deployment", "after");
    }
}
