//! One change that 1,000 parents must each answer by reading 1,000 objects.

use super::Bench;
use crate::results::Results;
use crate::{usage, workload};
use windlass_e2e::stage::{config_map, labelled};
use windlass_e2e::{eventually, json};

pub const EARLIER: &str = "the earlier host";

pub fn run(bench: &Bench, results: &mut Results) {
    let (ns, count) = (bench.cluster().namespace("fanout"), bench.scaled(1000));
    let name = |index| format!("item{index}");
    let (kind, maps) = (
        json!({"apiVersion": "bench.example.com/v1", "kind": "Reader"}),
        json!({"apiVersion": "v1", "kind": "ConfigMap"}),
    );
    let manifest = json!({"controllers": [{"name": "main", "parent": kind, "reads": [maps]}]});
    let query = json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"read": "yes"}}});
    let script = json!({"reads": {"all": query}, "status": {"count": {"$count": "/reads/all"}}});
    let document = json!({"config": {"kinds": [kind], "manifest": manifest, "script": script}});
    let host = || ns.host().plugin("puppet").document("puppet", &document);

    drop(host().start());
    workload::in_parallel(4, 0..count, |index| {
        ns.create(&labelled(json!({"read": "yes"}), config_map(&name(index), "first")));
        ns.create(&json!({"apiVersion": kind["apiVersion"], "kind": "Reader", "metadata": {"name": name(index)}}));
    });
    let subjects = ["windlass"].into_iter().chain(bench.options.earlier.as_ref().map(|_| EARLIER));
    for (trial, subject) in bench.interleave(subjects.collect()).enumerate() {
        let earlier = bench.options.earlier.as_ref().filter(|_| subject == EARLIER);
        let host = earlier.into_iter().fold(host(), |host, program| host.program(program)).start();
        eventually("every parent to have read them all", || {
            host.passes() >= count as u64 && ns.list("Reader").iter().all(|one| one["status"]["count"] == count)
        });
        let pid = host.process().id();
        usage::wait_until_idle(pid);
        let (cpu, passes) = (usage::cpu_ms(pid), host.passes());
        ns.patch("ConfigMap", &name(0), &json!({"data": {"trial": trial.to_string()}}));
        usage::wait_until_idle(pid);
        let seconds = (usage::cpu_ms(pid) - cpu) / 1000.0;
        assert_eq!(host.passes() - passes, count as u64);
        let title = format!("CPU for one change that {count} parents read among {count} objects (s)");
        results.add("fanout-cpu", &title, subject, seconds);
    }
    workload::clear(&ns, &["Reader", "ConfigMap"]);
}
