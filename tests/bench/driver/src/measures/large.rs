use super::Bench;
use crate::contender::{Contender, Running};
use crate::results::Results;
use crate::{usage, workload};
use std::time::{Duration, Instant};

pub fn run(bench: &Bench, results: &mut Results) {
    let (cluster, few) = (bench.cluster(), bench.scaled(1000));
    let many = 10 * few;
    for contender in bench.interleave(bench.contenders(&[Contender::Windlass, Contender::ControllerRuntime])) {
        let ns = cluster.namespace("large");
        let running = contender.spawn(&ns);
        let pid = running.pid();
        workload::warm_up(&ns);
        usage::wait_until_idle(pid);
        let (idle_cpu, idle_memory) = (usage::cpu_ms(pid), usage::resident_mib(pid));
        let [(cpu_at_few, memory_at_few), (cpu_at_many, memory_at_many)] = [0..few, few..many].map(|batch| {
            let total = batch.end as f64;
            workload::converge(&ns, batch.len(), || workload::create(&ns, batch));
            usage::wait_until_idle(pid);
            ((usage::cpu_ms(pid) - idle_cpu) / total, (usage::resident_mib(pid) - idle_memory) / total)
        });
        let mut add = |id, title: String, value| {
            results.add(id, &title, contender, value);
        };
        add("large-memory", format!("Resident memory at {many} MyApps (MiB)"), usage::resident_mib(pid));
        add("large-cpu-growth", format!("CPU per MyApp at {many} ÷ at {few}"), cpu_at_many / cpu_at_few);
        add("large-memory-growth", format!("Memory per MyApp at {many} ÷ at {few}"), memory_at_many / memory_at_few);

        drop(running);
        let (writes, started) = (workload::writes(cluster), Instant::now());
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
