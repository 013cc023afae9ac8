use super::Bench;
use crate::contender::Contender;
use crate::results::Results;
use crate::{usage, workload};

pub fn run(bench: &Bench, results: &mut Results) {
    let (cluster, apps) = (bench.cluster(), bench.scaled(1000));
    let server_cpu = || usage::server_cpu_ms(cluster);
    for contender in bench.interleave(bench.contenders(&Contender::ALL)) {
        let ns = cluster.namespace("cost");
        let running = contender.spawn(&ns);
        let pid = running.pid();
        workload::warm_up(&ns);
        usage::wait_until_idle(pid);
        results.add("cost-idle-memory", "Resident memory with one MyApp (MiB)", contender, usage::resident_mib(pid));

        for (step, cause) in [("create", workload::create as fn(_, _)), ("update", workload::update)] {
            let (writes, cpu, server) = (workload::writes(cluster), usage::cpu_ms(pid), server_cpu());
            workload::converge(&ns, apps, || cause(&ns, 0..apps));
            usage::wait_until_idle(pid);
            let mut add = |id, what, unit, total: f64| {
                let title = format!("{what} per {step}d MyApp{unit}");
                results.add(&format!("cost-{step}-{id}"), &title, contender, total / apps as f64);
            };
            add("cpu", "Controller CPU", " (ms)", usage::cpu_ms(pid) - cpu);
            add("server-cpu", "API server and etcd CPU", " (ms)", server_cpu() - server);
            // One write of each MyApp is the driver's own.
            add("writes", "Writes", "", workload::writes(cluster) - writes - apps as f64);
            if step == "create" {
                let title = format!("Resident memory at {apps} MyApps (MiB)");
                results.add("cost-memory", &title, contender, usage::resident_mib(pid));
            }
        }
        drop(running);
        workload::check_children(&ns, apps, "nginx:stable");
        workload::clear_myapps(&ns);
    }
}
