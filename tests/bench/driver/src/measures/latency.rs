use super::Bench;
use crate::contender::Contender;
use crate::results::Results;
use crate::workload::{self, percentile};
use windlass_e2e::{Namespace, eventually, json};

const APPS: usize = 100;
const CHANGES: usize = 1000;

fn measure(bench: &Bench, ns: &Namespace) -> Vec<f64> {
    let apps = bench.scaled(APPS);
    workload::converge(ns, apps, || workload::create(ns, 0..apps));
    workload::latencies_ms(ns, apps, bench.scaled(CHANGES))
}

pub fn run(bench: &Bench, results: &mut Results) {
    for contender in bench.interleave(bench.contenders(&Contender::ALL)) {
        let ns = bench.cluster().namespace("latency");
        let running = contender.spawn(&ns);
        let latencies = measure(bench, &ns);
        for percent in [50, 99] {
            let title = format!("p{percent} from a change to the child's write, at 50 a second (ms)");
            results.add(&format!("latency-p{percent}"), &title, contender, percentile(&latencies, percent));
        }
        drop(running);
        workload::clear_myapps(&ns);
    }
}

/// The runaway has more parents than it may run at once. Their first calls, which cannot be told from healthy long ones,
/// take as long as a trial.
pub fn run_beside_a_runaway(bench: &Bench, results: &mut Results) {
    let kind = json!({"apiVersion": "bench.example.com/v1", "kind": "Runaway"});
    let manifest = json!({"controllers": [{"name": "main", "parent": kind}]});
    let runaway = json!({"config": {"kinds": [kind], "manifest": manifest, "script": {"do": [{"loop": true}]}}});
    for subject in bench.interleave(vec!["alone", "beside a runaway", "before it is throttled"]) {
        let ns = bench.cluster().namespace("neighbour");
        let host = ns.host().plugin("myapp").plugin("puppet").document("puppet", &runaway).start();
        if subject != "alone" {
            for index in 0..2 * workload::CONCURRENCY {
                let mut parent = kind.clone();
                parent["metadata"]["name"] = format!("runaway{index}").into();
                ns.create(&parent);
            }
            eventually("the runaway to fill its slots", || {
                host.metrics().sum("controller_runtime_active_workers", &[]) >= workload::CONCURRENCY as f64
            });
        }
        if subject == "beside a runaway" {
            eventually("every call to have run out of time", || {
                let sum = |name| host.metrics().sum(name, &[]);
                sum("windlass_plugin_throttled") > 0.0 && sum("controller_runtime_active_workers") == 0.0
            });
        }
        let title = "A healthy plugin's p99, at 50 changes a second (ms)";
        results.add("neighbour-p99", title, subject, percentile(&measure(bench, &ns), 99));
        drop(host);
        workload::clear_myapps(&ns);
        workload::clear(&ns, &["Runaway"]);
    }
}
