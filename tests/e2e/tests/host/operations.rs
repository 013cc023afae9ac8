//! Health, metrics, logs, shutdown and the command line.

use crate::fixtures::*;
use std::collections::BTreeSet;
use windlass_e2e::*;

#[test]
fn readiness_waits_for_the_watches_and_health_does_not() {
    let (ns, proxy) = (Cluster::shared().namespace("ready"), Cluster::shared().proxy());
    let unsynced = proxy.inject(Fault::HoldRequest, |request| request.resource == "deployments");
    let host = ns.host().plugin("myapp").proxy(&proxy).spawn();
    unsynced.wait_for_hits(1);
    ns.create(&myapp("web"));

    assert_eq!((host.admin_get("/healthz").0, host.admin_get("/readyz").0), (200, 503));
    assert!(ns.list("Deployment").is_empty());

    drop(unsynced);
    host.wait_until_ready();
    ns.wait_for("MyApp", "web", is_observed);
}

#[test]
fn metrics_agree_with_what_happened() {
    let (ns, host) = Shows::new().start("metrics");
    settled_writes(&host);
    ns.create(&show("good", json!({"children": [config_map("a"), config_map("b")]})));
    wait_until_ready(&ns, "good");
    let writes = settled_writes(&host);

    let (metrics, ours) = (host.metrics(), [("plugin", "puppet"), ("controller", "main")]);
    assert_eq!(metrics.sum("controller_runtime_reconcile_total", &[ours[0], ours[1], ("result", "success")]), 1.0);
    assert_eq!((metrics.sum("windlass_writes_total", &ours), writes.len()), (3.0, 3));
    assert!(metrics.has("workqueue_depth", &ours) && metrics.has("controller_runtime_active_workers", &ours));
    let open = host.requests().iter().filter(|request| request.open).count();
    assert_eq!(metrics.sum("windlass_watches", &[]), open as f64);

    ns.create(&show("bad", json!({"do": [{"panic": "no"}]})));
    eventually("an error to be counted", || {
        host.metrics().sum("controller_runtime_reconcile_total", &[("result", "error")]) >= 1.0
    });
}

#[test]
fn every_line_of_a_pass_carries_its_id() {
    let (ns, host) = Shows::new().start("logs");
    let forged = "second\n{\"message\":\"forged\"}";
    let steps = json!([{"log": {"message": "<first>"}}, {"log": {"message": forged}}]);
    ns.create(&show("one", json!({"do": steps})));
    wait_until_ready(&ns, "one");
    ns.patch("Show", "one", &json!({"spec": {"again": true}}));
    wait_until_ready(&ns, "one");
    host.wait_until_at_rest();

    let logs = host.logs();
    assert_eq!(logs.len(), host.process().output().lines().count(), "a line is not JSON");
    assert!(logs.iter().all(|line| line["message"] != "forged"));
    let ids = |text: &str| -> Vec<_> {
        let lines = logs.iter().filter(|line| line["message"].as_str().is_some_and(|message| message.contains(text)));
        lines.map(|line| line["span"]["id"].as_str().unwrap_or_else(|| panic!("no pass id in {line}"))).collect()
    };
    assert_eq!(ids("<first>"), ids("second"));
    assert_eq!(BTreeSet::from_iter(ids("<first>")).len(), 2);
}

#[test]
fn sigterm_finishes_running_passes_and_starts_no_more() {
    let (ns, proxy, host) = Shows::new().with("concurrency", json!(1)).start_behind_proxy("drain");
    let in_pass = proxy.inject(Fault::HoldRequest, |request| request.is_write() && request.name == "child");
    ns.create(&show("running", json!({"children": [config_map("child")]})));
    in_pass.wait_for_hits(1);
    flush_show_events(&ns, &host);

    host.process().signal(Signal::TERM);
    eventually("it to stop being ready", || host.admin_get("/readyz").0 != 200);
    assert!(host.process().exit_status().is_none());
    drop(in_pass);

    assert!(host.process().wait().success());
    assert!(has_condition(&ns.get("Show", "running"), "Ready", "True"));
    assert!(!is_observed(&ns.get("Show", "marker")));
}

#[test]
fn inspect_shows_kinds_crds_contract_and_digest() {
    let (_ns, host) = myapp_host("inspect");
    let digest = host.plugin("myapp")["digest"].take();

    let report = windlass().arg("inspect").arg(guest("myapp")).run().success();

    for part in ["MyApp", "myapps.myapp.example.com", "Deployment", "Service", "1.0.0", digest.as_str().unwrap()] {
        assert!(report.contains(part), "{part:?} is not in:\n{report}");
    }
}

#[test]
fn bad_arguments_exit_2_and_name_the_cause() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("junk.wasm"), "junk").unwrap();
    let kubeconfig = Cluster::shared().kubeconfig();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let run =
        |plugins, kubeconfig, addr| ["run", "--plugins", plugins, "--kubeconfig", kubeconfig, "--admin-addr", addr];
    let cases: [(&[&str], &str); 5] = [
        (&["inspect", "absent.wasm"], "absent.wasm"),
        (&["inspect", "junk.wasm"], "junk.wasm"),
        (&run("absent-folder", kubeconfig.to_str().unwrap(), "127.0.0.1:0"), "absent-folder"),
        (&run(".", "absent-kubeconfig", "127.0.0.1:0"), "absent-kubeconfig"),
        (&run(".", kubeconfig.to_str().unwrap(), &taken), &taken),
    ];

    for (args, cause) in cases {
        let process = Process::spawn(windlass().args(args).current_dir(&dir));
        assert_eq!(process.wait().code(), Some(2), "{args:?}");
        assert!(process.output().contains(cause), "{args:?} does not name {cause}");
    }
}
