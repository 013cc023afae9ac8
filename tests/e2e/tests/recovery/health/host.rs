//! Faults of one host.

use super::fixtures::*;
use std::fs;
use windlass_e2e::stage::*;

#[test]
fn an_empty_plugin_folder_is_reported_until_it_is_back_or_the_plugin_is_uninstalled() {
    let ns = cluster().namespace("unmounted");
    let mut host = with_gadgets(&ns, ns.host()).start();
    let child = serve(&ns, "a", "1");
    let (folder, aside) = (host.plugin_dir().to_owned(), host.plugin_dir().with_extension("aside"));
    let is_reported = |host: &Host| {
        assert_eq!(wait_for_error(host, "puppet", "is empty")["state"], "failed");
        wait_until_unready(host, "is empty");
    };

    fs::rename(&folder, &aside).unwrap();
    assert_eq!(wait_for_error(&host, "puppet", "cannot read the plugin folder")["state"], "running");
    fs::create_dir_all(folder.join("lost+found")).unwrap();
    is_reported(&host);
    host.respawn();
    eventually("the report", || {
        let (status, why) = host.admin_get("/readyz");
        assert_eq!(status, 503);
        why.contains("is empty")
    });
    is_reported(&host);

    for file in ["puppet.yaml", "puppet.wasm"] {
        host.put_file(file, fs::read(aside.join(file)).unwrap());
    }
    serve(&ns, "b", "1");
    wait_until_healthy(&host);
    assert_eq!(uid_of(&ns.get("ConfigMap", "a")), uid_of(&child));

    ["puppet.wasm", "puppet.yaml"].iter().for_each(|file| host.remove_file(file));
    is_reported(&host);
    host.command(&["uninstall", "puppet"]).run().success();
    wait_until_healthy(&host);
    assert_eq!(uid_of(&ns.get("ConfigMap", "a")), uid_of(&child));
}

#[test]
fn a_host_whose_every_request_gets_401_says_so_until_that_ends() {
    let (ns, proxy) = (cluster().namespace("refused"), cluster().proxy());
    let host = with_gadgets(&ns, ns.host()).proxy(&proxy).start();
    let child = serve(&ns, "a", "1");

    let refusal = proxy.inject(Fault::Status(401), |_| true);
    proxy.cut_watches("configmaps");
    wait_for_error(&host, "puppet", "401");
    wait_until_unready(&host, "401");
    assert_eq!((host.metrics().sum("windlass_unauthorized", &[]), host.admin_get("/healthz").0), (1.0, 200));

    drop(refusal);
    serve(&ns, "b", "1");
    wait_until_healthy(&host);
    assert_eq!(host.metrics().sum("windlass_unauthorized", &[]), 0.0);
    assert_eq!(uid_of(&ns.get("ConfigMap", "a")), uid_of(&child));
}

#[test]
fn credentials_that_are_renewed_on_disk_are_taken_up_for_the_same_server_only() {
    let (ns, elsewhere) = (cluster().namespace("rotated"), cluster().proxy());
    let host = with_gadgets(&ns, ns.host()).token("expired").spawn();
    let token = cluster().new_user().1;
    let renew = |url: &str| fs::rename(cluster().kubeconfig_for(url, &token), host.kubeconfig()).unwrap();
    renew(elsewhere.url());
    wait_for_error(&host, "puppet", "401");
    host.wait_for_log("does not accept the host's credentials");
    assert_eq!(elsewhere.requests().len(), 0);

    renew(cluster().url());
    serve(&ns, "a", "1");
    wait_until_healthy(&host);
}

#[test]
fn a_deleted_crd_is_reported_and_installed_again() {
    let (ns, proxy) = (cluster().namespace("no-crd"), cluster().proxy());
    let host = with_gadgets(&ns, ns.host()).proxy(&proxy).start();
    serve(&ns, "a", "1");

    let refusal = proxy
        .inject(Fault::Status(500), |request| request.is_write() && request.resource == "customresourcedefinitions");
    ns.delete("CustomResourceDefinition", &format!("gadgets.{}", group(&ns)));
    refusal.wait_for_hits(2);
    wait_for_error(&host, "puppet", "the CRD of Gadget");
    assert_eq!(host.admin_get("/readyz").0, 200, "no other replica could do better");

    drop(refusal);
    serve(&ns, "b", "1");
    wait_until_healthy(&host);
}

#[test]
fn a_load_that_the_cache_could_not_take_is_tried_again() {
    let (ns, cache) = (cluster().namespace("no-room"), empty_cache());
    let host = ns.host().env("WINDLASS_CACHE_DIR", cache.path()).start();
    // A file in a folder's place fails every write, as a full disk does.
    let [compiled, versions] = ["compiled", "versions"].map(|name| cache.path().join(name));
    fs::remove_file(&compiled).unwrap();
    [&compiled, &versions].iter().for_each(|path| fs::write(path, "").unwrap());
    host.put_document("puppet", &gadgets(&ns, "1"));
    host.add_plugin("puppet");
    assert_eq!(wait_for_error(&host, "puppet", "cannot write to")["state"], "failed");
    wait_until_unready(&host, "cannot write to");

    // In one move, or the host would make a folder of its own and compile.
    let mended = empty_cache();
    fs::rename(mended.path().join("compiled"), &compiled).unwrap();
    serve(&ns, "a", "1");
    wait_until_healthy(&host);

    fs::remove_file(&versions).unwrap();
    eventually("the copy for a rollback", || fs::read_dir(&versions).is_ok_and(|files| files.count() == 1));
}

#[test]
fn a_document_that_stops_parsing_is_said_to_leave_the_old_grants_in_force_on_every_replica() {
    let ns = cluster().namespace("typo");
    let replicas =
        [(); 2].map(|()| with_gadgets(&ns, ns.host().state_namespace(&ns.name).arg("--leader-elect")).start());
    serve(&ns, "a", "1");
    for replica in &replicas {
        replica.put_file("puppet.yaml", "spec: {grants: [");
        wait_for_error(replica, "puppet", "the grants of the last valid document stay in force");
    }
    serve(&ns, "b", "1");

    for replica in &replicas {
        replica.put_document("puppet", &gadgets(&ns, "1"));
        wait_until_healthy(replica);
    }
}
