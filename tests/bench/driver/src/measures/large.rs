use super::Bench;
use crate::contender::{Contender, Running};
use crate::results::Results;
use crate::{usage, workload};
use std::ops::Range;
use std::time::{Duration, Instant};
use windlass_e2e::{Cluster, Namespace, eventually, json, stage::service};

const STEP: usize = 10_000;
const UPDATED: usize = 1000;
const GROWTHS: [(&str, &str); 4] = [
    ("cpu-growth", "CPU per created MyApp"),
    ("cpu-growth-server", "API server and etcd CPU per created MyApp"),
    ("cpu-growth-update", "CPU per updated MyApp"),
    ("memory-growth", "Memory per MyApp"),
];

/// Each trial has its own, since emptying one takes as long as filling it.
///
/// Its Services are made headless. To allocate an address, the API server goes through all that it has given out.
fn fresh_cluster() -> Cluster {
    let version = "admissionregistration.k8s.io/v1beta1";
    let builder = Cluster::builder().api_server_arg("--feature-gates=MutatingAdmissionPolicy=true");
    let cluster = super::start(builder.api_server_arg(&format!("--runtime-config={version}=true")));
    let create = |kind: &str, spec| {
        cluster.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "headless"}, "spec": spec}))
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"]});
    let expression = r#"[JSONPatch{op: "add", path: "/spec/clusterIP", value: "None"}, JSONPatch{op: "add", path: "/spec/clusterIPs", value: ["None"]}]"#;
    let mutations = json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}]);
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule]}, "reinvocationPolicy": "Never", "mutations": mutations});
    create("MutatingAdmissionPolicy", policy);
    create("MutatingAdmissionPolicyBinding", json!({"policyName": "headless"}));
    let (path, probe) = (format!("{}?dryRun=All", cluster.path("Service")), service("probe", 80));
    eventually("the policy to be in force", || {
        let made = cluster.request("POST", &path, Some(("application/json", &probe)));
        made.is_ok_and(|service| service["spec"]["clusterIP"] == "None")
    });
    cluster
}

/// Grows to `few` MyApps and then to ten times as many, and notes what each MyApp costs then, to what it did at first.
fn grow(cluster: &Cluster, ns: &Namespace, pid: u32, few: usize, mut add: impl FnMut(&str, String, f64)) {
    workload::warm_up(ns);
    usage::wait_until_idle(pid);
    let (many, idle_memory, mut created) = (10 * few, usage::resident_mib(pid), [0.0; 2]);
    let cpu = || [usage::cpu_ms(pid), usage::server_cpu_ms(cluster)];
    let cpu_to_converge = |indexes: Range<usize>, cause: &dyn Fn(Range<usize>)| {
        let before = cpu();
        // In steps, so that the driver's own watch holds no large backlog.
        for start in indexes.clone().step_by(STEP) {
            let step = start..indexes.end.min(start + STEP);
            workload::converge(ns, step.len(), || cause(step));
        }
        usage::wait_until_idle(pid);
        let after = cpu();
        [after[0] - before[0], after[1] - before[1]]
    };
    let [at_few, at_many] = [0..few, few..many].map(|batch| {
        let total = batch.end as f64;
        let spent = cpu_to_converge(batch.clone(), &|step| workload::create(ns, step));
        created = [created[0] + spent[0], created[1] + spent[1]];
        let memory = usage::resident_mib(pid) - idle_memory;
        let [updated, _] = cpu_to_converge(0..few.min(UPDATED), &|step| workload::scale(ns, step, batch.end));
        [created[0] / total, created[1] / total, updated, memory / total]
    });
    add("memory", format!("Resident memory at {many} MyApps (MiB)"), usage::resident_mib(pid));
    add("heap", format!("The part of that which no file backs, at {many} (MiB)"), usage::anonymous_mib(pid));
    for (index, (id, what)) in GROWTHS.into_iter().enumerate() {
        add(id, format!("{what} at {many} ÷ at {few}"), at_many[index] / at_few[index]);
    }
}

/// Fails unless the controller really did the job that it was timed on.
fn check_children(ns: &Namespace, apps: usize) {
    for kind in ["Deployment", "Service"] {
        let page = ns.request("GET", &format!("{}?limit=1", ns.path(kind)), None).expect("a list");
        // The one on the page makes up for the warm-up's.
        assert_eq!(page["metadata"]["remainingItemCount"], apps);
    }
}

pub fn run_huge(bench: &Bench, results: &mut Results) {
    let (cluster, contender, few) = (fresh_cluster(), Contender::Windlass, bench.scaled(10_000));
    let ns = cluster.namespace("huge");
    let running = contender.spawn(&ns);
    grow(&cluster, &ns, running.pid(), few, |id, title, value| {
        results.add(&format!("huge-{id}"), &title, contender, value);
    });
    check_children(&ns, 10 * few);
}

pub fn run(bench: &Bench, results: &mut Results) {
    let few = bench.scaled(1000);
    let many = 10 * few;
    for contender in bench.interleave(bench.contenders(&[Contender::Windlass, Contender::ControllerRuntime])) {
        let cluster = &fresh_cluster();
        let ns = cluster.namespace("large");
        let running = contender.spawn(&ns);
        let mut add = |id: &str, title: String, value| {
            results.add(&format!("large-{id}"), &title, contender, value);
        };
        grow(cluster, &ns, running.pid(), few, &mut add);

        drop(running);
        let (writes, server_cpu, started) = (workload::writes(cluster), usage::server_cpu_ms(cluster), Instant::now());
        let running = contender.spawn(&ns);
        // A steady poll, since one that backs off would blur the time. The warm-up MyApp has a pass too.
        while running.passes().is_none_or(|passes| passes <= many as u64) {
            assert!(started.elapsed() < windlass_e2e::DEADLINE, "{contender} did not catch up");
            std::thread::sleep(Duration::from_millis(50));
        }
        add("restart-time", format!("From a restart to {many} MyApps checked (s)"), started.elapsed().as_secs_f64());
        add("restart-cpu", "Controller CPU for a restart (s)".into(), usage::cpu_ms(running.pid()) / 1000.0);
        add(
            "restart-server-cpu",
            "API server and etcd CPU for a restart (s)".into(),
            (usage::server_cpu_ms(cluster) - server_cpu) / 1000.0,
        );
        usage::wait_until_idle(running.pid());
        add("restart-writes", format!("Writes on a restart with {many} MyApps"), workload::writes(cluster) - writes);
        add(
            "restart-memory",
            format!("Resident memory after a restart with {many} MyApps (MiB)"),
            usage::resident_mib(running.pid()),
        );
        if let Running::Host(host) = &running {
            let requests = || workload::reads(cluster) + workload::writes(cluster);
            let before = requests();
            host.put_file("myapp.wasm", workload::variant(0));
            let seconds = host.wait_for_log("shadow run ended")["seconds"].as_f64().expect("it says how long it took");
            add("shadow-time", format!("Shadow run of a new version on {many} MyApps (s)"), seconds);
            host.wait_until_at_rest();
            add("shadow-requests", format!("Requests about the {many} MyApps in that upgrade"), requests() - before);
        }
        check_children(&ns, many);
    }
}
