//! Pushing to and pulling from a real registry.

use crate::{fixtures::*, registry::*};
use std::fs;
use windlass_e2e::*;

#[test]
fn oras_reads_what_windlass_pushes_and_the_host_runs_what_oras_pushes() {
    let (site, registry, cache) = (Site::new("oras"), Registry::open(), empty_cache());
    let pinned = registry.push(&guest("puppet"), "v1");
    assert_eq!(registry.push(&guest("puppet"), "again"), pinned);
    assert!(pinned.ends_with(registry.oras(&["resolve", &registry.reference("v1")]).success().trim()));
    let manifest = registry.oras(&["manifest", "fetch", &pinned]).json();
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    let config = registry.oras(&["manifest", "fetch-config", &pinned]).json();
    assert_eq!((&config["architecture"], &config["os"]), (&json!("wasm"), &json!("wasip2")));
    assert_eq!(config["layerDigests"], json!([digest_of(&guest("puppet"))]));
    assert_eq!(config["component"]["exports"], json!(["windlass:plugin/reconciler@1.0.0"]));
    registry.oras(&["pull", &pinned]).success();
    assert_eq!(digest_of(&registry.dir.path().join("puppet.wasm")), digest_of(&guest("puppet")));

    let _host = pulling_host(&site, &cache).start();
    registry.oras(&["push", &registry.reference("untyped"), "puppet.wasm"]).success();
    site.apply(&json!({"oci": registry.reference("untyped")}), "1.0");
    site.wait_for_problem("SourceFailed", "one layer of type application/wasm");
    site.apply(&json!({"oci": registry.reference("oras")}), "1.0");
    site.wait_for_problem("SourceFailed", "the registry does not have it");
    registry.oras(&["push", &registry.reference("oras"), "puppet.wasm:application/wasm"]).success();
    assert_eq!(site.wait_until_ready()["status"]["digest"], digest_of(&guest("puppet")));
}

#[test]
fn a_tag_stays_resolved_and_an_outage_stops_nothing() {
    let (site, registry, cache) = (Site::new("outage"), Registry::open(), empty_cache());
    let pinned = registry.push(&guest("puppet"), "v1");
    let source = json!({"oci": registry.reference("v1")});
    site.apply(&source, "1.0");
    let mut host = pulling_host(&site, &cache).start();
    assert!(pinned.ends_with(site.wait_until_ready()["status"]["artifact"]["digest"].as_str().unwrap()));

    // A damaged cache is fetched again, by the digest and not by the tag, which has moved.
    registry.push(other_puppet(), "v1");
    for file in fs::read_dir(cache.path().join("oci")).unwrap() {
        fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    host.restart();
    assert_eq!(host.plugin(site.name())["digest"], digest_of(&guest("puppet")));

    registry.stop();
    host.restart();
    site.apply(&source, "2.0");
    assert_eq!(site.wait_until_ready()["status"]["digest"], digest_of(&guest("puppet")));
    site.create_parent("a");
    site.wait_for_child("a", "2.0");
}

#[test]
fn a_private_registry_takes_a_login_and_a_pull_secret() {
    let (site, registry, cache) = (Site::new("private"), Registry::with_login(), empty_cache());
    assert!(registry.try_push(&guest("puppet"), "v1").failure(2).contains("credentials"));
    fs::write(registry.dir.path().join("config.json"), r#"{"auths": {"unused.test": {}}}"#).unwrap();
    registry.oras(&["login", &registry.address, "-u", USER, "-p", PASSWORD]).success();
    let pinned = registry.push(&guest("puppet"), "v1");

    let host = pulling_host(&site, &cache).start();
    site.apply(&json!({"oci": pinned}), "1.0");
    site.wait_for_problem("SourceFailed", "credentials");
    site.apply(&json!({"oci": pinned, "pullSecret": "login"}), "1.0");
    site.wait_for_problem("SourceFailed", "/login: it does not exist");
    let flags = [("server", &*registry.address), ("username", USER), ("password", PASSWORD)];
    let flags = flags.map(|(flag, value)| format!("--docker-{flag}={value}"));
    site.ns.kubectl_command().args(["create", "secret", "docker-registry", "login"]).args(flags).run().success();
    site.wait_until_ready();
    assert!(!host.process().output().contains(PASSWORD));
}

#[test]
fn altered_and_oversized_content_is_refused() {
    let (site, registry, cache) = (Site::new("altered"), Registry::open(), empty_cache());
    let pinned = registry.push(&guest("puppet"), "v1");
    let mut manifest = registry.oras(&["manifest", "fetch", &pinned]).json();
    let mut wasm = fs::read(guest("puppet")).unwrap();
    *wasm.last_mut().unwrap() ^= 1;
    fs::write(registry.file_of(&digest_of(&guest("puppet"))), wasm).unwrap();
    let _host = pulling_host(&site, &cache).start();
    site.apply(&json!({"oci": pinned}), "1.0");
    site.wait_for_problem("SourceFailed", "does not match its digest");

    for (size, complaint) in [(1_u64 << 40, "larger than 128 MiB"), (10, "larger than its manifest says")] {
        manifest["layers"][0]["size"] = size.into();
        fs::write(registry.dir.path().join("manifest.json"), manifest.to_string()).unwrap();
        let reference = registry.reference(&size.to_string());
        registry.oras(&["manifest", "push", &reference, "manifest.json"]).success();
        site.apply(&json!({"oci": reference}), "1.0");
        site.wait_for_problem("SourceFailed", complaint);
    }

    fs::write(registry.file_of(&pinned), manifest.to_string()).unwrap();
    site.apply(&json!({"oci": pinned}), "1.0");
    assert!(site.wait_for_problem("SourceFailed", "the manifest does not match")["status"]["digest"].is_null());
}

#[test]
fn push_refuses_what_is_not_a_plugin() {
    let registry = Registry::open();
    assert!(registry.try_push(&repository().join("LICENSE"), "v1").failure(2).contains("cannot load"));
    registry.oras(&["resolve", &registry.reference("v1")]).failure(1);
}
