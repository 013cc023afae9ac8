use crate::*;

#[test]
fn a_standby_does_nothing_and_takes_over_after_sigterm_with_no_wait_for_expiry() {
    let fleet = Fleet::new("sigterm");
    let leader = fleet.replica().plugin("myapp").start();
    wait_for_state(&leader, "myapp", "running");
    let standby = fleet.replica().plugin("myapp").start();
    standby.wait_for_log("joined the replicas");
    fleet.put_myapp("a", 1);
    fleet.wait_until_converged();
    assert_eq!(standby.plugin("myapp")["state"], "standby");
    assert!(standby.requests().iter().all(|request| request.resource == "leases"));

    assert!(leader.terminate().success());
    fleet.put_myapp("a", 2);
    fleet.wait_until_converged();
    assert!(!standby.process().output().contains("evicted"));
}

#[test]
fn a_replica_that_cannot_renew_has_stopped_writing_when_another_takes_over() {
    let (fleet, proxy) = (Fleet::new("cut-off"), Cluster::shared().proxy());
    let leader = fleet.replica().plugin("myapp").proxy(&proxy).start();
    wait_for_state(&leader, "myapp", "running");
    let standby = fleet.replica().plugin("myapp").start();

    // Its watches still work, so only its own clock can stop it.
    let outage = proxy.inject(Fault::Status(503), |request| request.resource == "leases");
    wait_for_state(&standby, "myapp", "running");
    leader.take_requests();
    let passes = leader.passes();
    fleet.put_myapp("a", 1);
    fleet.wait_until_converged();
    eventually("the old leader to hear of the parent", || leader.passes() > passes);
    assert_eq!(work(&leader.take_requests()).len(), 0);

    drop(outage);
    wait_for_state(&leader, "myapp", "standby");
    standby.terminate();
    fleet.put_myapp("a", 2);
    fleet.wait_until_converged();
}

#[test]
fn a_new_holder_lists_afresh_though_another_plugin_kept_the_watch_open() {
    let (fleet, proxy) = (Fleet::new("afresh"), Cluster::shared().proxy());
    let leader = puppet(fleet.replica(), "moving", false).start();
    wait_for_state(&leader, "moving", "running");
    let standby = puppet(puppet(fleet.replica().proxy(&proxy), "moving", false), "fixed", false).start();
    wait_for_state(&standby, "fixed", "running");
    wait_for_state(&standby, "moving", "standby");
    eventually("the standby to watch ConfigMaps", || proxy.open_watches("configmaps") == 1);

    let _lag = proxy.hold_events("configmaps");
    let fresh = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "child-"}});
    let kept = json!({"$each": "/reads/mine", "as": {"object": {"$get": "/item"}, "update": "keep"}});
    let script = json!({
        "reads": {"mine": {"children": {"apiVersion": "v1", "kind": "ConfigMap"}}},
        "children": [{"$if": "/reads/mine", "then": kept, "else": fresh}],
    });
    fleet.ns.create(&parent("moving", script));
    fleet.ns.wait_for("Moving", "a", |parent| has_condition(parent, "Ready", "True"));
    leader.terminate();
    eventually("the new holder's first pass", || standby.passes() > 0);
    standby.wait_until_at_rest();
    assert_eq!(fleet.ns.list_labelled("ConfigMap", "windlass.dev/plugin").len(), 1);
}

#[test]
fn replicas_share_the_plugins() {
    let fleet = Fleet::new("spread");
    let replicas = [(); 2].map(|()| puppet(puppet(fleet.replica(), "left", false), "right", false).start());
    eventually("each replica to run one plugin", || {
        let states =
            replicas.each_ref().map(|replica| ["left", "right"].map(|name| replica.plugin(name)["state"].clone()));
        let states = json!(states);
        let (one, other) = (["running", "standby"], ["standby", "running"]);
        if states == json!([one, other]) || states == json!([other, one]) { Ok(()) } else { Err(states) }
    });
}

#[test]
fn an_uninstall_sent_to_a_standby_holds_for_every_replica() {
    let fleet = Fleet::new("uninstall");
    let leader = puppet(fleet.replica(), "leaving", true).start();
    wait_for_state(&leader, "leaving", "running");
    let standby = puppet(fleet.replica(), "leaving", true).start();
    fleet.ns.create(&parent("leaving", json!({})));
    fleet.ns.wait_for("Leaving", "a", |parent| parent["metadata"]["finalizers"].is_array());

    assert!(standby.command(&["uninstall", "leaving"]).status().unwrap().success());
    standby.terminate();
    wait_for_state(&leader, "leaving", "uninstalled");
    assert!(fleet.ns.get("Leaving", "a")["metadata"]["finalizers"].is_null());
}
