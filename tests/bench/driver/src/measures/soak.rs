//! A steady population: each step makes a MyApp, changes one and deletes the oldest, and every few
//! seconds the plugin is swapped for a file that the host has never seen.

use super::Bench;
use crate::results::{Results, Spread};
use crate::usage;
use crate::workload::{self, GROUP, KIND};
use std::time::{Duration, Instant};
use windlass_e2e::{eventually, json};

const SAMPLES: usize = 120;
const STEP: Duration = Duration::from_millis(100);
const SWAP_EVERY: Duration = Duration::from_secs(10);

pub fn run(bench: &Bench, results: &mut Results) {
    let (ns, population) = (bench.cluster().namespace("soak"), bench.scaled(200).max(2));
    let interval = Duration::from_secs(bench.scaled(600) as u64) / SAMPLES as u32;
    let compile_cache = tempfile::tempdir().expect("a temporary folder");
    let host = ns.host().plugin("myapp").env("WINDLASS_CACHE_DIR", compile_cache.path()).start();
    ns.cluster.start_controllers("garbagecollector");
    workload::converge(&ns, population, || workload::create(&ns, 0..population));

    let (pid, started, mut steps, mut swaps) = (host.process().id(), Instant::now(), 0, 0);
    let mut series = [("memory", Vec::new()), ("file descriptors", Vec::new()), ("watches", Vec::new())];
    let mut digests = std::collections::HashSet::new();
    for sample in 1..=SAMPLES as u32 {
        while started.elapsed() < interval * sample {
            ns.create(&workload::myapp(GROUP, &format!("app{}", steps + population)));
            ns.patch(KIND, &format!("app{}", steps + population / 2), &json!({"spec": {"replicas": 5}}));
            ns.delete(KIND, &format!("app{steps}"));
            steps += 1;
            if started.elapsed() >= SWAP_EVERY * swaps {
                swaps += 1;
                host.put_file("myapp.wasm", workload::variant(swaps));
            }
            std::thread::sleep((STEP * steps as u32).saturating_sub(started.elapsed()));
        }
        let values = [usage::resident_mib(pid), usage::open_files(pid), host.metrics().sum("windlass_watches", &[])];
        series.iter_mut().zip(values).for_each(|((_, samples), value)| samples.push(value));
        digests.insert(host.plugin("myapp")["digest"].to_string());
    }
    eventually("the last MyApps", || ns.list(KIND).iter().all(workload::is_observed));

    for (what, samples) in series {
        let (id, unit) = (format!("soak-{}", what.replace(' ', "-")), if what == "memory" { " (MiB)" } else { "" });
        for &value in &samples {
            results.add(&id, &format!("Under churn: {what}{unit}"), "windlass", value).interval =
                Some(interval.as_secs_f64());
        }
        // The first quarter is the warm-up.
        let quarters: Vec<_> = samples.chunks(SAMPLES / 4).map(|quarter| Spread::of(quarter).median).collect();
        results.add("soak-growth", "Under churn: the last quarter ÷ the second", what, quarters[3] / quarters[1]);
    }
    let title = format!("Done in {:.0} s of churn", started.elapsed().as_secs_f64());
    results.add("soak-work", &title, "MyApps replaced", steps as f64);
    results.add("soak-work", &title, "plugin versions run", digests.len() as f64);
    drop(host);
    ns.cluster.stop_controllers();
    workload::clear_myapps(&ns);
}
