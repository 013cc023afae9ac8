use super::Bench;
use crate::results::Results;
use crate::workload::{self, GROUP};
use std::time::Instant;
use windlass_e2e::{Host, Namespace, eventually, json};

const SHARDS: usize = 3;

fn cached(host: &Host) -> f64 {
    host.wait_until_at_rest();
    host.metrics().sum("windlass_cached_objects", &[])
}

fn wait_until_shared(replicas: &[Host]) {
    let has_one = |replica: &Host| {
        let plugin = replica.plugin("myapp");
        plugin["state"] == "running" && plugin["shards"].as_str().is_some_and(|shards| !shards.contains(','))
    };
    eventually("each replica to have one shard", || replicas.iter().all(has_one));
}

/// Until MyApps that are made after `stop`, enough to fall in every shard, all have a status.
fn take_over(ns: &Namespace, name: &str, stop: impl FnOnce()) -> f64 {
    const PROBES: usize = 20;
    let started = Instant::now();
    stop();
    let names: Vec<_> = (0..PROBES).map(|index| format!("{name}{index}")).collect();
    names.iter().for_each(|name| drop(ns.create(&workload::myapp(GROUP, name))));
    for name in &names {
        while !workload::is_observed(&ns.get(workload::KIND, name)) {
            assert!(started.elapsed() < windlass_e2e::DEADLINE, "nobody took {name} over");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
    started.elapsed().as_secs_f64()
}

pub fn run(bench: &Bench, results: &mut Results) {
    let apps = bench.scaled(600);
    for _ in bench.interleave(vec!["replicas"]) {
        let ns = bench.cluster().namespace("replicas");
        let host = || ns.host().state_namespace("default").plugin("myapp");
        let replica = |_| host().document("myapp", &json!({"shards": SHARDS})).arg("--leader-elect").start();
        let replicas: Vec<_> = (0..SHARDS).map(replica).collect();
        wait_until_shared(&replicas);
        workload::converge(&ns, apps, || workload::create(&ns, 0..apps));
        let largest = replicas.iter().map(cached).fold(0.0, f64::max);
        // The MyApps have converged, so this host only reads.
        let alone = cached(&host().start());
        let title = format!("Objects cached with {apps} MyApps");
        results.add("replicas-cached", &title, "largest of three shards", largest);
        results.add("replicas-cached", &title, "single host", alone);

        let title = "From stopping a replica to new MyApps having a status (s)";
        results.add(
            "replicas-take-over",
            title,
            "SIGTERM",
            take_over(&ns, "term", || assert!(replicas[0].terminate().success())),
        );
        results.add("replicas-take-over", title, "SIGKILL", take_over(&ns, "kill", || replicas[1].kill()));
        assert!(replicas[2].terminate().success());
        workload::clear_myapps(&ns);
    }
}
