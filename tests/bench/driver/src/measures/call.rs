use super::Bench;
use crate::contender::sibling;
use crate::results::Results;
use crate::workload;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use windlass_e2e::{Run, guest, json, windlass};

pub fn run(bench: &Bench, results: &mut Results) {
    let mut parent = workload::myapp(workload::GROUP, "web");
    parent["metadata"] = json!({
        "name": "web", "namespace": "default", "uid": "8f1c7c0e-3b7b-4a39-9d0b-6a1f4c2e9d55",
        "generation": 1, "resourceVersion": "1234", "creationTimestamp": "2026-01-01T00:00:00Z",
    });
    let mut guests = BTreeMap::from([("rust", guest("myapp"))]);
    for option in &bench.options.guest {
        let (language, path) = option.split_once('=').expect("--guest takes LANGUAGE=PATH");
        guests.insert(language, PathBuf::from(path));
    }
    for subject in bench.interleave(guests.keys().copied().chain(["native"]).collect()) {
        let mut command = guests.get(subject).map_or_else(
            || Command::new(sibling("native-myapp")),
            |wasm| {
                let mut command = windlass();
                command.arg("time-calls").arg(wasm).arg("myapp");
                command
            },
        );
        let calls = bench.scaled(if matches!(subject, "rust" | "native") { 20_000 } else { 1000 });
        let micros = command.args([calls.to_string(), parent.to_string()]).run().success();
        results.add("call-time", "One reconcile of a MyApp (µs)", subject, micros.trim().parse().expect("a number"));
    }
}
