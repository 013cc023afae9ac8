//! Crashes of the host and of the API server.

use crate::fixtures::*;
use windlass_e2e::*;

/// Every MyApp is observed and has exactly its own two children, with its spec.
#[track_caller]
fn wait_until_converged(ns: &Namespace, count: usize) {
    eventually("every MyApp to converge", || {
        let (apps, deployments, services) = (ns.list("MyApp"), ns.list("Deployment"), ns.list("Service"));
        let counts = [apps.len(), deployments.len(), services.len()];
        let behind = apps.iter().find(|app| {
            let owned = |child: &&Value| child["metadata"]["ownerReferences"][0]["uid"] == uid_of(app);
            let scaled = |child: &Value| child["spec"]["replicas"] == app["spec"]["replicas"];
            !(is_observed(app)
                && deployments.iter().find(owned).is_some_and(scaled)
                && services.iter().any(|s| owned(&s)))
        });
        if counts == [count; 3] && behind.is_none() { Ok(()) } else { Err((counts, behind.map(Value::to_string))) }
    });
}

fn uids(ns: &Namespace) -> Vec<String> {
    [ns.list("Deployment"), ns.list("Service")].iter().flatten().map(|child| uid_of(child).to_owned()).collect()
}

#[test]
fn sigkill_in_mid_work_loses_and_doubles_nothing() {
    let (ns, proxy) = (Cluster::shared().namespace("sigkill"), Cluster::shared().proxy());
    let mut host = ns.host().plugin("myapp").proxy(&proxy).start();
    // Stops passes at two points: a child made but not yet acknowledged, and a status not yet sent.
    let unanswered = proxy.inject_times(3, Fault::HoldResponse, |r| r.is_write() && r.resource == "deployments");
    let unsent = proxy.inject(Fault::Disconnect, is_status_write);
    for n in 0..30 {
        ns.create(&myapp(&format!("app{n}")));
    }
    unanswered.wait_for_hits(3);
    unsent.wait_for_hits(3);

    host.kill();
    drop((unanswered, unsent));
    assert!(!ns.list("MyApp").iter().any(is_observed), "the work was not interrupted");
    let survivors = uids(&ns);
    host.restart();

    wait_until_converged(&ns, 30);
    host.wait_until_at_rest();
    let now = uids(&ns);
    assert!(survivors.iter().all(|uid| now.contains(uid)), "a child was replaced");
    let requests = host.requests();
    let created = requests.iter().filter(|request| request.namespace == ns.name && request.code == 201);
    assert_eq!(created.filter(|request| request.resource != "events").count(), 60);
    assert!(requests.iter().all(|request| request.verb != "delete"));
}

#[test]
fn a_restart_of_the_api_server_ends_converged() {
    let cluster = Cluster::builder().start();
    let (ns, proxy) = (cluster.namespace("restart"), cluster.proxy());
    let host = cluster.host().plugin("myapp").proxy(&proxy).start();
    for n in 0..10 {
        create_myapp(&ns, &format!("old{n}"));
    }
    let survivors = uids(&ns);
    let in_flight = proxy.inject(Fault::HoldRequest, |request| request.is_write() && request.resource == "services");
    for n in 0..10 {
        ns.create(&myapp(&format!("new{n}")));
    }
    in_flight.wait_for_hits(1);

    cluster.stop_api_server();
    drop(in_flight);
    assert_eq!(host.admin_get("/healthz").0, 200, "an outage is no reason to restart the host");
    // Frozen, the host misses what follows the restart too.
    host.freeze();
    cluster.start_api_server();
    ns.patch("MyApp", "old0", &json!({"spec": {"replicas": 5}}));
    ns.patch("Deployment", "old1-deployment", &json!({"spec": {"replicas": 9}}));
    let deleted = ns.get("Service", "old2-service");
    ns.delete("Service", "old2-service");
    ns.create(&myapp("late"));
    host.thaw();

    wait_until_converged(&ns, 21);
    host.wait_until_ready();
    let now = uids(&ns);
    assert_eq!(survivors.iter().filter(|uid| !now.contains(uid)).collect::<Vec<_>>(), [uid_of(&deleted)]);
    assert!(host.requests().iter().all(|request| request.verb != "delete"));
}

#[test]
fn a_lost_answer_to_a_generate_name_create_does_not_double_it() {
    let (ns, proxy, host) = Shows::new().start_behind_proxy("lost");
    let _lag = proxy.hold_events("configmaps");
    let lost = proxy.inject_times(1, Fault::SwallowResponse, |r| r.method == "POST" && r.resource == "configmaps");

    ns.create(&show("one", one_generated_child()));

    wait_until_ready(&ns, "one");
    host.wait_until_at_rest();
    assert_eq!(lost.hits(), 1);
    assert_eq!(ns.list("ConfigMap").len(), 1);
    assert!(host.requests().iter().all(|request| request.verb != "delete"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_host_takes_its_compiler_with_it() {
    use std::fs;
    let (ns, cache) = (Cluster::shared().namespace("compiler"), tempfile::tempdir().unwrap());
    let host = ns.host().plugin("myapp").env("WINDLASS_CACHE_DIR", cache.path()).spawn();
    let parent = format!("PPid:\t{}\n", host.process().id());
    let compiler = eventually("the compiler to have read its input", || {
        fs::read_dir("/proc").unwrap().flatten().map(|process| process.path()).find(|process| {
            let read = |file| fs::read_to_string(process.join(file)).unwrap_or_default();
            let bytes_read = || read("io").split_whitespace().nth(1)?.parse::<u64>().ok();
            read("status").contains(&parent) && bytes_read() >= Some(guest("myapp").metadata().unwrap().len())
        })
    });

    host.kill();

    // A zombie has no command line.
    eventually("the compiler to exit", || fs::read(compiler.join("cmdline")).unwrap_or_default().is_empty());
    let mut entries = fs::read_dir(cache.path().join("compiled")).unwrap().flatten();
    assert!(entries.all(|entry| entry.metadata().unwrap().len() == 0), "it went on to finish");
}
