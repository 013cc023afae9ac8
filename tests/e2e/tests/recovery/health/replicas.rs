//! Faults that only show among replicas.

use super::fixtures::*;
use windlass_e2e::stage::*;

fn replica(ns: &Namespace) -> HostBuilder {
    ns.host().state_namespace(&ns.name).arg("--leader-elect")
}

#[test]
fn a_new_replica_is_not_ready_until_it_has_joined_and_loaded_what_the_others_run() {
    let (ns, proxy, cache) = (cluster().namespace("rolling"), cluster().proxy(), empty_cache());
    let old = with_gadgets(&ns, replica(&ns)).start();
    let child = serve(&ns, "a", "1");

    let outage = proxy.inject(Fault::Status(503), |request| request.resource == "leases");
    let new = with_gadgets(&ns, replica(&ns)).file("puppet.wasm", "cut short").proxy(&proxy);
    let new = new.env("WINDLASS_CACHE_DIR", cache.path()).spawn();
    wait_for_error(&new, "puppet", "not a WebAssembly file");
    wait_until_unready(&new, "no lease");
    drop(outage);
    wait_until_unready(&new, "another replica has loaded it");
    wait_until_healthy(&old);

    new.add_plugin("puppet");
    wait_until_healthy(&new);
    old.terminate();
    serve(&ns, "b", "1");
    assert_eq!(uid_of(&ns.get("ConfigMap", "a")), uid_of(&child));
}

#[test]
fn during_a_hold_a_new_replica_without_the_last_good_code_is_not_ready() {
    let (ns, cache) = (cluster().namespace("held"), empty_cache());
    let old = with_gadgets(&ns, replica(&ns)).start();
    serve(&ns, "a", "1");
    old.put_file("puppet.wasm", other_puppet());
    old.wait_for_log("rolled out");
    old.wait_until_at_rest();
    old.command(&["rollback", "puppet"]).run().success();
    let lease = |lease: &Value| lease.to_string().contains("sha256:");
    eventually("the hold to be announced", || ns.list("coordination.k8s.io/v1/Lease").iter().any(lease));

    let new = with_gadgets(&ns, replica(&ns)).file("puppet.wasm", other_puppet());
    let new = new.env("WINDLASS_CACHE_DIR", cache.path()).spawn();
    wait_for_error(&new, "puppet", "lacks the code that serves meanwhile");
    wait_until_unready(&new, "lacks the code that serves meanwhile");

    old.command(&["approve", "puppet"]).run().success();
    wait_until_healthy(&new);
}

#[test]
fn of_two_plugins_that_write_one_status_only_one_runs_on_any_replica() {
    let ns = cluster().namespace("rivals");
    let mut crd = foreign_crd(&group(&ns), "Gadget", json!({}));
    let version = &mut crd["spec"]["versions"][0];
    version["subresources"] = json!({"status": {}});
    version["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    ns.apply(&crd);
    let rules = [rule(&group(&ns), "gadgets", &["get", "list"]), rule(&group(&ns), "gadgets/status", &["patch"])];
    let names = ["left", "right"];
    let replicas = names.map(|name| {
        let mut spec = granted(gadgets(&ns, name), json!({"rules": rules}));
        spec["config"]["kinds"] = json!([]);
        spec["config"]["manifest"]["controllers"][0]["status"] = "managed".into();
        replica(&ns).plugin_file(name, &guest("puppet")).document(name, &spec).spawn()
    });

    let (winner, loser) = eventually("one to run and one to be refused", || {
        let states = [0, 1].map(|n| replicas[n].plugin(names[n])["state"].take());
        assert_ne!(states, ["running", "running"]);
        [(0, 1), (1, 0)].into_iter().find(|(one, other)| states[*one] == "running" && states[*other] == "failed")
    });
    wait_for_error(&replicas[loser], names[loser], &format!("{} already owns the status of Gadget", names[winner]));
    serve(&ns, "a", names[winner]);
    assert_eq!(replicas[loser].passes(), 0);

    replicas[winner].command(&["uninstall", names[winner]]).run().success();
    serve(&ns, "b", names[loser]);
    wait_until_healthy(&replicas[loser]);
}
