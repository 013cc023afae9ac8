use super::Bench;
use crate::contender::{Contender, Running};
use crate::results::Results;
use crate::{usage, workload};
use std::time::{Duration, Instant};

const GROWTHS: [(&str, &str); 4] = [
    ("large-cpu-growth", "CPU per created MyApp"),
    ("large-cpu-growth-server", "API server and etcd CPU per created MyApp"),
    ("large-cpu-growth-update", "CPU per updated MyApp"),
    ("large-memory-growth", "Memory per MyApp"),
];

pub fn run(bench: &Bench, results: &mut Results) {
    let (cluster, few) = (bench.cluster(), bench.scaled(1000));
    let many = 10 * few;
    for contender in bench.interleave(bench.contenders(&[Contender::Windlass, Contender::ControllerRuntime])) {
        let ns = cluster.namespace("large");
        let running = contender.spawn(&ns);
        let pid = running.pid();
        workload::warm_up(&ns);
        usage::wait_until_idle(pid);
        let (idle_memory, mut created) = (usage::resident_mib(pid), [0.0; 2]);
        let cpu = || [usage::cpu_ms(pid), usage::server_cpu_ms(cluster)];
        let cpu_to_converge = |count, cause: &dyn Fn()| {
            let before = cpu();
            workload::converge(&ns, count, cause);
            usage::wait_until_idle(pid);
            let after = cpu();
            [after[0] - before[0], after[1] - before[1]]
        };
        let [at_few, at_many] = [0..few, few..many].map(|batch| {
            let total = batch.end as f64;
            let spent = cpu_to_converge(batch.len(), &|| workload::create(&ns, batch.clone()));
            created = [created[0] + spent[0], created[1] + spent[1]];
            let memory = usage::resident_mib(pid) - idle_memory;
            // Creates slow the server down as Services add up. Updates do not, so they show the controller alone.
            let [updated, _] = cpu_to_converge(few, &|| workload::scale(&ns, 0..few, batch.end));
            [created[0] / total, created[1] / total, updated, memory / total]
        });
        let mut add = |id, title: String, value| {
            results.add(id, &title, contender, value);
        };
        add("large-memory", format!("Resident memory at {many} MyApps (MiB)"), usage::resident_mib(pid));
        for (index, (id, what)) in GROWTHS.into_iter().enumerate() {
            add(id, format!("{what} at {many} ÷ at {few}"), at_many[index] / at_few[index]);
        }

        drop(running);
        let (writes, server_cpu, started) = (workload::writes(cluster), usage::server_cpu_ms(cluster), Instant::now());
        let running = contender.spawn(&ns);
        // A steady poll, since one that backs off would blur the time. The warm-up MyApp has a pass too.
        while running.passes().is_none_or(|passes| passes <= many as u64) {
            assert!(started.elapsed() < windlass_e2e::DEADLINE, "{contender} did not catch up");
            std::thread::sleep(Duration::from_millis(50));
        }
        add(
            "large-restart-time",
            format!("From a restart to {many} MyApps checked (s)"),
            started.elapsed().as_secs_f64(),
        );
        add("large-restart-cpu", "Controller CPU for a restart (s)".into(), usage::cpu_ms(running.pid()) / 1000.0);
        add(
            "large-restart-server-cpu",
            "API server and etcd CPU for a restart (s)".into(),
            (usage::server_cpu_ms(cluster) - server_cpu) / 1000.0,
        );
        usage::wait_until_idle(running.pid());
        add(
            "large-restart-writes",
            format!("Writes on a restart with {many} MyApps"),
            workload::writes(cluster) - writes,
        );
        add(
            "large-restart-memory",
            format!("Resident memory after a restart with {many} MyApps (MiB)"),
            usage::resident_mib(running.pid()),
        );
        if let Running::Host(host) = &running {
            let requests = || workload::reads(cluster) + workload::writes(cluster);
            let before = requests();
            host.put_file("myapp.wasm", workload::variant(0));
            let seconds = host.wait_for_log("shadow run ended")["seconds"].as_f64().expect("it says how long it took");
            add("large-shadow-time", format!("Shadow run of a new version on {many} MyApps (s)"), seconds);
            host.wait_until_at_rest();
            add(
                "large-shadow-requests",
                format!("Requests about the {many} MyApps in that upgrade"),
                requests() - before,
            );
            // Or the next trial would begin with an upgrade back to the plain file.
            ns.in_namespace(host.state_namespace()).delete("ConfigMap", "windlass.myapp");
        }
        drop(running);
        workload::check_children(&ns, many, "nginx:latest");
        workload::clear_myapps(&ns);
    }
}
