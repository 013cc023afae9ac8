//! What the host remembers of versions, and what it does when that is lost or cannot be trusted.

use crate::site::*;
use std::fs;
use windlass_e2e::*;

#[track_caller]
fn wait_for_containers(ns: &Namespace, name: &str) {
    let is_named = |found: &Value| found["spec"]["template"]["spec"]["containers"][0]["name"] == name;
    eventually(name, || ns.list("Deployment").into_iter().filter(is_named).count() == 3);
}

#[test]
fn replaced_code_is_kept_for_a_rollback_and_for_a_broken_file() {
    let (ns, cache) = (Cluster::shared().namespace("rollback"), empty_cache());
    let host = ns.host().env("WINDLASS_CACHE_DIR", cache.path()).plugin("myapp");
    let mut host = host.document("myapp", &json!({"upgrade": {"pause": "0s"}})).start();
    ["a", "b", "c"].into_iter().for_each(|name| drop(ns.create(&myapp(name))));
    wait_for_containers(&ns, "app-container");
    let first = host.plugin("myapp")["digest"].take();
    assert_mentions(host.command(&["rollback", "myapp"]).run().failure(2), &["no earlier version"]);
    assert_mentions(host.command(&["rollback", "nobody"]).run().failure(2), &["no plugin named nobody"]);

    host.put_file("myapp.wasm", edited(&guest("myapp"), "app-container", "new"));
    host.wait_for_log("rolled out");
    host.wait_until_at_rest();
    host.restart();
    assert_mentions(host.command(&["rollback", "myapp"]).run().success(), &["myapp is back on"]);
    wait_for_containers(&ns, "app-container");

    host.restart();
    let plugin = host.plugin("myapp");
    assert_eq!((&plugin["digest"], &plugin["hold"]["reason"]), (&first, &json!("RolledBack")));
    host.command(&["approve", "myapp"]).run().success();
    wait_for_containers(&ns, "new-container");
    host.wait_until_at_rest();

    host.kill();
    host.put_file("myapp.wasm", "not a component");
    ns.delete("Deployment", "a-deployment");
    host.restart();
    wait_for_containers(&ns, "new-container");
    assert_mentions(&host.plugin("myapp")["error"], &["not a WebAssembly file"]);
}

#[test]
fn without_the_last_good_code_a_version_is_gated_against_the_live_children() {
    let (ns, cache) = (Cluster::shared().namespace("lost"), empty_cache());
    let mut host = ns.host().env("WINDLASS_CACHE_DIR", cache.path()).plugin("myapp").start();
    ["a", "b", "c"].into_iter().for_each(|name| drop(ns.create(&myapp(name))));
    wait_for_containers(&ns, "app-container");
    host.wait_until_at_rest();
    // The puppet, as a MyApp controller that wants no children.
    let manifest = windlass().arg("inspect").arg(guest("myapp")).args(["-o", "json"]).run().json()["manifest"].take();
    let childless = json!({"config": {"manifest": manifest, "script": {"children": []}}});

    host.kill();
    fs::remove_dir_all(cache.path().join("versions")).unwrap();
    host.put_document("myapp", &childless);
    host.put_file("myapp.wasm", fs::read(guest("puppet")).unwrap());
    host.take_writes();
    for _ in 0..2 {
        host.restart();
        let plugin = host.wait_for_plugin("myapp", |plugin| plugin["hold"]["reason"] == "TooManyDeletes");
        assert_eq!(plugin["state"], "failed");
        assert_mentions(&plugin["error"], &["3 of 3 of kind Deployment", "the last good version", "cannot run"]);
    }
    assert!(host.take_writes().iter().all(|write| write.namespace != ns.name));

    host.kill();
    host.put_document("myapp", &json!({"upgrade": {"pause": "0s"}}));
    host.put_file("myapp.wasm", edited(&guest("myapp"), "app-container", "new"));
    host.restart();
    host.wait_for_log("checked against the live objects alone");
    host.wait_for_log("rolled out");
    wait_for_containers(&ns, "new-container");
    assert_mentions(host.command(&["rollback", "myapp"]).run().failure(2), &["cannot go back to"]);
}

#[test]
fn a_held_plugin_serves_under_the_current_document_and_no_other() {
    let mut sites = Sites::start("revoked", 3, &reading_secrets(saying("one")));
    sites.offer(&reading_secrets(childless()));
    sites.held_for("TooManyDeletes");
    assert!(!sites.record()["releases"].to_string().contains("apiGroups"));

    let asks_nothing = version(json!({"children": [], "status": {"asks": "nothing"}}));
    let account = json!({"serviceAccount": {"namespace": sites.ns.name, "name": "default"}});
    sites.offer(&merged(reading_secrets(childless()), account));
    eventually("writes under the account", || {
        sites.edit("s000", json!({"edit": format!("{:?}", std::time::Instant::now())}));
        sites.host.take_writes().iter().any(|write| write.impersonated.ends_with(":default"))
    });

    sites.offer(&asks_nothing);
    for _ in 0..2 {
        let plugin =
            sites.host.wait_for_plugin("puppet", |plugin| plugin["state"] == "failed" && plugin["hold"].is_object());
        assert_mentions(&plugin["error"], &["is held", "cannot run", "not granted"]);
        assert_eq!(sites.host.metrics().sum("windlass_plugin_up", &[]), 0.0);
        sites.host.restart();
    }
    assert_eq!(sites.texts().len(), 3);
}

#[test]
fn removing_the_file_or_the_record_is_no_way_past_the_gate() {
    let sites = Sites::start("removed", 3, &saying("one"));
    sites.host.remove_file("puppet.wasm");
    sites.host.wait_for_plugin("puppet", Value::is_null);
    sites.offer(&childless());
    sites.host.put_file("puppet.wasm", fs::read(guest("puppet")).unwrap());
    sites.held_for("TooManyDeletes");

    sites.state().delete("ConfigMap", "windlass.puppet");
    sites.offer(&version(json!({"children": [page("b", "renamed")]})));
    eventually("a second shadow run", || sites.host.process().output().matches("shadow run ended").count() == 2);
    sites.held_for("TooManyDeletes");

    assert_eq!(sites.writes(), NOTHING);
}

#[test]
fn a_plugin_that_is_uninstalled_while_held_stays_off() {
    let mut sites = Sites::start("uninstalled", 3, &saying("one"));
    sites.offer(&childless());
    sites.held_for("TooManyDeletes");

    sites.rule("uninstall");
    sites.host.restart();

    assert_eq!(sites.host.plugin("puppet")["state"], "uninstalled");
    assert!(sites.ns.find("ConfigMap", "s000-a").is_some());
}

#[test]
fn replicas_share_holds_and_any_of_them_takes_a_ruling() {
    let sharded = |spec| merged(spec, json!({"shards": 2}));
    let sites = Sites::custom("replicas", 8, &sharded(saying("one")), |host| host.arg("--leader-elect"));
    let second = sites.ns.host().state_namespace(sites.host.state_namespace()).arg("--leader-elect");
    let second = second.plugin("puppet").document("puppet", &sharded(saying("one"))).start();
    second.wait_for_plugin("puppet", |plugin| plugin["state"] == "running");
    let renamed = sharded(version(json!({"children": [page("b", "two")]})));

    for host in [&sites.host, &second] {
        host.put_document("puppet", &renamed);
        let plugin = host.wait_for_plugin("puppet", |plugin| plugin["hold"].is_object());
        assert_mentions(&plugin["hold"]["message"], &["8 of 8"]);
    }
    second.command(&["approve", "puppet"]).run().success();
    eventually("both shards to move on", || sites.texts() == ["two"; 8]);
    sites.wait_until_good(&renamed);
    second.wait_until_at_rest();
    sites.rule("rollback");

    eventually("both shards to go back", || sites.texts() == ["one"; 8]);
}
