//! Shared watches, relists and the overlay of the host's own writes.

use crate::fixtures::*;
use windlass_e2e::*;

#[test]
fn plugins_share_watches_and_unused_ones_stop() {
    let reader = |kind: &str| {
        let kind = json!({"apiVersion": "host.example.com/v1", "kind": kind});
        let reads = [json!({"apiVersion": "v1", "kind": "LimitRange"})];
        let script = json!({"reads": {"all": reads[0]}, "status": {"count": {"$count": "/reads/all"}}});
        let controllers = [json!({"name": "main", "parent": kind, "reads": reads})];
        json!({"config": {"kinds": [kind], "manifest": {"controllers": controllers}, "script": script}})
    };
    let (ns, proxy) = (Cluster::shared().namespace("share"), Cluster::shared().proxy());
    let mut host = ns.host().proxy(&proxy);
    for (name, kind) in [("left", "Left"), ("right", "Right")] {
        host = host.plugin_file(name, &guest("puppet")).document(name, &reader(kind));
    }
    let host = host.start();
    let add_range = |name| {
        let spec = json!({"limits": []});
        ns.create(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": name}, "spec": spec}));
    };
    let wait_for_count = |kind, count: u64| ns.wait_for(kind, "a", |parent| parent["status"]["count"] == count);
    for kind in ["Left", "Right"] {
        ns.create(&json!({"apiVersion": "host.example.com/v1", "kind": kind, "metadata": {"name": "a"}}));
        wait_for_count(kind, 0);
    }
    add_range("first");
    wait_for_count("Left", 1);
    wait_for_count("Right", 1);
    assert_eq!(proxy.open_watches("limitranges"), 1);

    host.remove_file("left.wasm");
    eventually("the watch of its parents to stop", || proxy.open_watches("lefts") == 0);
    add_range("second");
    wait_for_count("Right", 2);
    assert_eq!(proxy.requests().iter().filter(|r| r.resource == "limitranges" && r.is_list()).count(), 1);

    host.remove_file("right.wasm");
    eventually("the shared watch to stop", || proxy.open_watches("limitranges") + proxy.open_watches("rights") == 0);
}

#[test]
fn changes_missed_by_a_watch_are_noticed_at_the_relist() {
    let (ns, proxy) = (Cluster::shared().namespace("relist"), Cluster::shared().proxy());
    let host = ns.host().plugin("myapp").proxy(&proxy).start();
    create_myapp(&ns, "gone");
    create_myapp(&ns, "edited");
    settled_writes(&host);
    let old = ns.get("Service", "gone-service");

    let missed = proxy.hold_events("services");
    ns.delete("Service", "gone-service");
    ns.patch("Service", "edited-service", &json!({"spec": {"selector": {"myapp": "other"}}}));
    missed.wait_for_hits(2);
    proxy.expire_watches("services");

    ns.wait_for("Service", "gone-service", |new| uid_of(new) != uid_of(&old));
    ns.wait_for("Service", "edited-service", |child| child["spec"]["selector"]["myapp"] == "edited");
    assert_eq!(settled_writes(&host), ["patch services edited-service", "patch services gone-service"]);
}

#[test]
fn a_guest_sees_its_own_creates_and_deletes_before_the_watch_does() {
    let (ns, proxy, host) = Shows::new().start_behind_proxy("overlay");
    settled_writes(&host);
    let lag = proxy.hold_events("configmaps");
    let every_20_ms = |mut script: Value| {
        script["requeueAfterMs"] = 20.into();
        script["status"] = json!({"seen": {"$count": "/reads/mine"}});
        script
    };
    let child_writes_after_more_passes = || {
        let passes = host.passes();
        eventually("more passes", || host.passes() > passes + 5);
        let writes = host.take_writes().into_iter().filter(|write| write.resource == "configmaps");
        writes.map(|write| write.verb).collect::<Vec<_>>()
    };

    ns.create(&show("one", every_20_ms(one_generated_child())));
    ns.wait_for("Show", "one", |show| show["status"]["seen"] == 1);
    assert_eq!(child_writes_after_more_passes(), ["create"]);

    ns.patch("Show", "one", &json!({"spec": {"children": []}}));
    ns.wait_for("Show", "one", |show| show["status"]["seen"] == 0);
    assert_eq!(child_writes_after_more_passes(), ["delete"]);

    // The late ADDED must not bring the child back to life.
    lag.wait_for_hits(2);
    drop(lag);
    assert_eq!(child_writes_after_more_passes(), NOTHING);
}

#[test]
fn objects_that_are_nobodys_children_are_not_cached() {
    let (ns, host) = Shows::new().start("strangers");
    let cached = || host.metrics().sum("windlass_cached_objects", &[]);
    let before = cached();
    for n in 0..20 {
        ns.create(&config_map(&format!("stranger{n}")));
    }

    ns.create(&show("one", json!({"children": [config_map("mine")]})));

    wait_until_ready(&ns, "one");
    eventually("the parent and its child to be cached", || cached() >= before + 2.0);
    host.wait_until_at_rest();
    assert_eq!(cached(), before + 2.0);
}
