//! The life of a Plugin resource.

use crate::fixtures::*;
use windlass_e2e::*;

fn finalizers(object: &Value) -> Vec<Value> {
    object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default()
}

#[test]
fn a_resource_installs_upgrades_and_uninstalls_a_plugin() {
    let site = Site::new("life");
    let mut host = site.host().start();
    let source = site.store(&guest("puppet"), None);
    site.create_parent("a");
    site.apply(&source, "1.0");
    site.wait_for_child("a", "1.0");
    site.create_parent("b");
    cluster().wait_for("Plugin", site.name(), |plugin| plugin["status"]["parents"] == json!({"total": 2, "ready": 2}));
    let row = cluster().kubectl(&["get", "plugins", site.name(), "--no-headers"]);
    let row: Vec<_> = row.split_whitespace().collect();
    assert_eq!(row[1..6], ["1.0", "True", "Running", "2", "2"]);
    assert_eq!(row[7], digest_of(&guest("puppet")));

    site.apply(&source, "2.0");
    assert_eq!(site.wait_until_ready()["status"]["version"], "2.0");
    site.wait_for_child("a", "2.0");
    site.store(other_puppet(), None);
    cluster().wait_for("Plugin", site.name(), |plugin| plugin["status"]["digest"] == digest_of(other_puppet()));
    site.wait_until_ready();

    host.wait_until_at_rest();
    host.take_writes();
    host.restart();
    host.wait_until_at_rest();
    // The next status write shows that the host has had its chance to make a needless one.
    site.create_parent("c");
    cluster().wait_for("Plugin", site.name(), |plugin| plugin["status"]["parents"]["total"] == 3);
    assert_eq!(host.take_writes().iter().filter(|write| write.resource == "plugins").count(), 1);

    cluster().delete("Plugin", site.name());
    cluster().wait_until_gone("Plugin", site.name());
    assert_eq!(finalizers(&site.ns.get("ConfigMap", "a")), [] as [Value; 0]);
    assert!(site.ns.get("ConfigMap", "a-child")["metadata"]["ownerReferences"].is_null());
    eventually("the host to forget the plugin", || host.plugins().is_empty());
}

#[test]
fn a_deletion_waits_for_the_host_and_the_same_version_can_be_installed_again() {
    let site = Site::new("down");
    let source = site.store(&guest("puppet"), None);
    site.apply(&source, "1.0");
    site.create_parent("a");
    let mut host = site.host().start();
    site.wait_for_child("a", "1.0");
    host.kill();
    cluster().delete("Plugin", site.name());
    assert!(cluster().find("Plugin", site.name()).is_some());

    host.respawn();
    cluster().wait_until_gone("Plugin", site.name());
    site.ns.wait_for_event("a", "Farewell");
    assert!(finalizers(&site.ns.get("ConfigMap", "a")).is_empty());

    site.apply(&source, "1.0");
    site.wait_until_ready();
    site.create_parent("b");
    site.wait_for_child("b", "1.0");
}

#[test]
fn what_is_wrong_is_in_the_status_and_the_last_good_version_keeps_serving() {
    let site = Site::new("wrong");
    let _host = site.host().start();
    let source = json!({"configMap": {"name": "code", "key": "p.wasm"}});
    site.apply(&source, "1.0");
    site.wait_for_problem("SourceFailed", "/code does not exist");
    // It never ran, so nothing holds its deletion up.
    cluster().delete("Plugin", site.name());
    cluster().wait_until_gone("Plugin", site.name());

    site.apply(&source, "1.0");
    site.store(&guest("puppet"), None);
    site.wait_until_ready();
    cluster().patch("Plugin", site.name(), &json!({"spec": {"limits": {"memory": "lots"}}}));
    site.wait_for_problem("SourceFailed", "limits.memory");
    cluster().patch("Plugin", site.name(), &json!({"spec": {"limits": null}}));
    site.wait_until_ready();
    site.ns.patch("ConfigMap", "code", &json!({"binaryData": {"p.wasm": "AAAA"}}));
    assert_eq!(site.wait_for_problem("Degraded", "")["status"]["version"], "1.0");
    site.create_parent("a");
    site.wait_for_child("a", "1.0");

    for source in [json!({}), json!({"oci": "a.test/b", "configMap": source["configMap"]})] {
        assert_eq!(cluster().try_apply("test", &site.plugin(&source, "1.0")).unwrap_err().code, 422);
    }
}

#[test]
fn a_file_keeps_its_name_and_deleting_the_resource_leaves_it_alone() {
    let site = Site::new("clash");
    let source = site.store(&guest("puppet"), None);
    site.apply(&source, "resource");
    site.create_parent("a");
    let host = site.host().start();
    site.wait_for_child("a", "resource");

    let file = format!("{}.wasm", site.name());
    host.put_document(site.name(), &puppet_spec("file"));
    host.put_file(&file, std::fs::read(guest("puppet")).unwrap());
    site.wait_for_problem("NameClash", "plugin folder");
    site.wait_for_child("a", "file");
    cluster().delete("Plugin", site.name());
    cluster().wait_until_gone("Plugin", site.name());
    site.create_parent("b");
    site.wait_for_child("b", "file");
    assert_eq!(finalizers(&site.ns.get("ConfigMap", "a")).len(), 1);

    site.apply(&source, "resource");
    site.wait_for_problem("NameClash", "plugin folder");
    host.remove_file(&file);
    site.wait_until_ready();
    site.wait_for_child("b", "resource");
}

#[test]
fn replicas_report_a_plugin_that_none_can_load_and_uninstall_a_sharded_one() {
    let site = Site::new("replicas");
    let hosts = [(); 2].map(|()| site.host().arg("--leader-elect").start());
    let mut plugin = site.plugin(&json!({"configMap": {"name": "code", "key": "p.wasm"}}), "1.0");
    plugin["spec"]["shards"] = 2.into();
    cluster().apply(&plugin);
    site.wait_for_problem("SourceFailed", "does not exist");

    site.store(&guest("puppet"), None);
    site.wait_until_ready();
    for host in &hosts {
        host.wait_for_plugin(site.name(), |plugin| ["0 of 2", "1 of 2"].iter().any(|share| plugin["shards"] == *share));
    }
    let parents = ["a", "b", "c", "d", "e", "f"];
    parents.iter().for_each(|name| site.create_parent(name));
    parents.iter().for_each(|name| drop(site.wait_for_child(name, "1.0")));
    cluster().wait_for("Plugin", site.name(), |plugin| plugin["status"]["parents"] == json!({"total": 6, "ready": 6}));

    cluster().delete("Plugin", site.name());
    cluster().wait_until_gone("Plugin", site.name());
    for host in &hosts {
        eventually("the replica to forget the plugin", || host.plugins().is_empty());
    }
    assert!(parents.iter().all(|name| finalizers(&site.ns.get("ConfigMap", name)).is_empty()));
}

#[test]
fn grants_follow_the_resource_while_its_code_cannot_be_fetched() {
    let site = Site::new("regrant");
    let host = site.host().start();
    site.apply(&site.store(&guest("puppet"), None), "1.0");
    let grants = site.wait_until_ready()["spec"]["grants"].take();
    site.ns.delete("ConfigMap", "code");
    site.wait_for_problem("SourceFailed", "does not exist");

    cluster().patch("Plugin", site.name(), &json!({"spec": {"grants": null}}));
    eventually("the plugin to stop", || host.plugin(site.name())["state"] == "failed");
    assert!(host.plugin(site.name())["digest"].is_null());

    cluster().patch("Plugin", site.name(), &json!({"spec": {"grants": grants}}));
    site.create_parent("a");
    site.wait_for_child("a", "1.0");
}
