//! Each controller has its own API group and its own code. Resident sizes are summed, as they would be
//! for 50 different programs, which share no pages.

use super::Bench;
use crate::contender::{self, Contender, Running};
use crate::results::Results;
use crate::usage;
use crate::workload::{self, GROUP};
use windlass_e2e::{Namespace, Run, eventually, guest, windlass};

const PARENTS: usize = 20;

pub fn run(bench: &Bench, results: &mut Results) {
    let groups: Vec<_> = (0..bench.scaled(50).min(100)).map(|index| format!("app{index:02}.example.com")).collect();
    let kinds: Vec<_> = groups.iter().map(|group| format!("{group}/v1alpha1/MyApp")).collect();
    let start_host = |ns: &Namespace| {
        let host = groups.iter().fold(ns.host().state_namespace("default"), |host, group| {
            host.file(&format!("{}.wasm", group.trim_end_matches(".example.com")), plugin_for(group))
        });
        Running::Host(Box::new(host.start()))
    };
    // Compiling them all takes longer than a host is given to start.
    workload::in_parallel(2, 0..groups.len(), |index| {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let wasm = folder.path().join("myapp.wasm");
        std::fs::write(&wasm, plugin_for(&groups[index])).expect("the folder is writable");
        windlass().arg("inspect").arg(wasm).run().success();
    });
    // Installs the CRDs for both sides.
    drop(start_host(&bench.cluster().namespace("density")));

    for contender in bench.interleave(bench.contenders(&[Contender::Windlass, Contender::ControllerRuntime])) {
        let ns = bench.cluster().namespace("density");
        let running = match contender {
            Contender::Windlass => vec![start_host(&ns)],
            // Each picks its own port, since among so many two would be offered the same free one.
            _ => groups.iter().map(|group| contender::controller_runtime(&ns, group, None)).collect(),
        };
        workload::in_parallel(4, 0..groups.len() * PARENTS, |index| {
            ns.create(&workload::myapp(&groups[index / PARENTS], &format!("app{index}")));
        });
        for kind in &kinds {
            eventually(&format!("every {kind}"), || ns.list(kind).iter().all(workload::is_observed));
        }
        usage::wait_until_idle(running[0].pid());
        let title = format!("Resident memory of {} controllers with {PARENTS} parents each (MiB)", groups.len());
        results.add(
            "density-memory",
            &title,
            contender,
            running.iter().map(|one| usage::resident_mib(one.pid())).sum(),
        );
        drop(running);
        workload::check_children(&ns, groups.len() * PARENTS, "nginx:latest");
        workload::clear(&ns, &kinds.iter().map(String::as_str).chain(["Deployment", "Service"]).collect::<Vec<_>>());
    }
    for group in groups {
        bench.cluster().delete("CustomResourceDefinition", &format!("myapps.{group}"));
    }
}

/// MyApp with another group of the same length written over its own.
fn plugin_for(group: &str) -> Vec<u8> {
    let mut wasm = std::fs::read(guest("myapp")).expect("the guest is built");
    while let Some(at) = wasm.windows(GROUP.len()).position(|window| window == GROUP.as_bytes()) {
        wasm[at..at + GROUP.len()].copy_from_slice(group.as_bytes());
    }
    wasm
}
