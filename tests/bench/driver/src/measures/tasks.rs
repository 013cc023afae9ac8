//! The Go `cron` plugin, and the same logic on controller-runtime, as every Task starts a run.

use super::Bench;
use crate::contender::{self, Contender, Running, sibling};
use crate::results::Results;
use crate::{usage, workload};
use std::collections::HashSet;
use std::ops::Range;
use windlass_e2e::{Namespace, json, name_of};

const KIND: &str = "cron.windlass.dev/v1/Task";

/// With its last run put years back, each is due at once. Returns when all show their Job as active.
fn start_runs(ns: &Namespace, indexes: Range<usize>) {
    let (changes, mut started) = (ns.watch(KIND), HashSet::new());
    let overdue = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
    workload::in_parallel(4, indexes.clone(), |index| drop(ns.patch(KIND, &format!("task{index}/status"), &overdue)));
    while started.len() < indexes.len() {
        let task = &changes.next_event()["object"];
        started.extend(task["status"]["active"].get(0).map(|_| name_of(task).to_owned()));
    }
}

pub fn run(bench: &Bench, results: &mut Results) {
    let (cluster, tasks) = (bench.cluster(), bench.scaled(500));
    let host = |ns: &Namespace| ns.host().state_namespace("default").plugin_file("cron", &sibling("../cron-go.wasm"));
    drop(host(&cluster.namespace("tasks")).start());
    let container = json!({"name": "report", "image": "busybox", "command": ["date"]});
    let template = json!({"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}});
    let spec = json!({"schedule": "0 0 29 2 *", "timeZone": "Europe/Berlin", "jobTemplate": template});

    for contender in bench.interleave(bench.contenders(&[Contender::Windlass, Contender::ControllerRuntime])) {
        let ns = cluster.namespace("tasks");
        let running = match contender {
            Contender::Windlass => Running::Host(host(&ns).start().into()),
            _ => contender::task_controller(&ns),
        };
        let create = |indexes| {
            workload::in_parallel(4, indexes, |index| {
                let metadata = json!({"name": format!("task{index}")});
                ns.create(
                    &json!({"apiVersion": "cron.windlass.dev/v1", "kind": "Task", "metadata": metadata, "spec": spec}),
                );
            });
        };
        let cpu_after = |indexes: Range<usize>| {
            create(indexes.clone());
            start_runs(&ns, indexes);
            usage::wait_until_idle(running.pid());
            usage::cpu_ms(running.pid())
        };
        let warm = cpu_after(0..1);
        let spent = cpu_after(1..tasks + 1) - warm;
        results.add(
            "tasks-cpu",
            "Controller CPU per Task, from its create to its run (ms)",
            contender,
            spent / tasks as f64,
        );
        let title = format!("Resident memory at {tasks} Tasks (MiB)");
        results.add("tasks-memory", &title, contender, usage::resident_mib(running.pid()));
        drop(running);
        assert_eq!(ns.list("Job").len(), tasks + 1);
        workload::clear(&ns, &[KIND, "Job"]);
    }
}
