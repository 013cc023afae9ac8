//! Signatures made by the real cosign, with local keys and no transparency log.

use crate::{fixtures::*, registry::*};
use std::net::TcpListener;
use windlass_e2e::*;

const OFFLINE: [&str; 3] = ["--yes", "--use-signing-config=false", "--tlog-upload=false"];

/// Fails if cosign tries to reach anything but loopback.
#[track_caller]
pub fn cosign(registry: &Registry, args: &[&str]) {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    let mut command = registry.client(tool("cosign"));
    for key in ["HTTP_PROXY", "HTTPS_PROXY"] {
        command.env(key, format!("http://{}", proxy.local_addr().unwrap()));
    }
    command.env("NO_PROXY", "localhost").env("HOME", registry.dir.path()).env("COSIGN_PASSWORD", "");
    command.args(args).run().success();
    assert!(proxy.accept().is_err(), "cosign used the network");
}

pub fn sign(registry: &Registry, args: &[&str]) {
    cosign(registry, &[args, &OFFLINE].concat());
}

#[test]
fn with_trusted_keys_only_signed_code_runs() {
    let (site, registry, cache) = (Site::new("signed"), Registry::open(), empty_cache());
    for name in ["trusted", "stranger"] {
        cosign(&registry, &["generate-key-pair", "--output-key-prefix", name]);
    }
    let trusting = |key: &str| {
        let key = registry.dir.path().join(key);
        pulling_host(&site, &cache).arg("--trusted-key").arg(key).start()
    };
    let mut host = trusting("trusted.pub");
    // Each step has a config of its own, so that the host tries at once.
    let first = registry.push(&guest("puppet"), "v1");
    site.apply(&json!({"oci": first}), "1");
    site.wait_for_problem("SourceFailed", "it is not signed");
    sign(&registry, &["sign", "--key=stranger.key", &first]);
    site.apply(&json!({"oci": first}), "2");
    assert!(site.wait_for_problem("SourceFailed", "no trusted key signed it")["status"]["digest"].is_null());
    sign(&registry, &["sign", "--key=trusted.key", &first]);
    site.apply(&json!({"oci": first}), "3");
    site.wait_until_ready();

    // Other code under the signed one's tag, with the signed one's signatures filed as its own.
    let second = registry.push(other_puppet(), "v1");
    let [from, to] = [&first, &second].map(|pinned| pinned.split_once('@').unwrap().1.replace(':', "-"));
    registry.oras(&["tag", &registry.reference(&from), &to]).success();
    site.apply(&json!({"oci": registry.reference("v1")}), "4");
    assert_eq!(site.wait_for_problem("SourceFailed", "no trusted key signed it")["status"]["version"], "3");
    sign(&registry, &["sign", "--key=trusted.key", "--new-bundle-format=false", &second]);
    site.apply(&json!({"oci": second}), "5");
    assert_eq!(site.wait_until_ready()["status"]["digest"], digest_of(other_puppet()));

    let (puppet, bundle) = (guest("puppet"), registry.dir.path().join("bundle.json"));
    site.apply(&site.store(&puppet, None), "6");
    site.wait_for_problem("SourceFailed", "it is not signed");
    sign(&registry, &["sign-blob", "--key=trusted.key", "--bundle=bundle.json", puppet.to_str().unwrap()]);
    site.store(other_puppet(), Some(&bundle));
    site.wait_for_problem("SourceFailed", "no trusted key signed it");
    site.store(&puppet, Some(&bundle));
    site.wait_until_ready();

    // The cache serves through an outage, but only under a key that is still trusted.
    registry.stop();
    host.kill();
    site.apply(&json!({"oci": first}), "7");
    host.restart();
    site.wait_until_ready();
    host.kill();
    let _host = trusting("stranger.pub");
    assert!(site.wait_for_problem("SourceFailed", "cannot read its signatures")["status"]["digest"].is_null());
}

#[test]
fn a_small_cache_is_pruned_of_all_but_what_runs_and_what_a_rollback_needs() {
    let (site, registry, cache) = (Site::new("pruned"), Registry::open(), empty_cache());
    cosign(&registry, &["generate-key-pair", "--output-key-prefix", "trusted"]);
    let host = pulling_host(&site, &cache).arg("--oci-cache-size=1Ki");
    let mut host = host.arg("--trusted-key").arg(registry.dir.path().join("trusted.pub")).start();
    let (puppet, oci) = (guest("puppet"), cache.path().join("oci"));
    let file_of = |wasm| oci.join(&digest_of(wasm)["sha256:".len()..]);
    for (wasm, version) in [(&*puppet, "1"), (other_puppet(), "2")] {
        let pinned = registry.push(wasm, version);
        sign(&registry, &["sign", "--key=trusted.key", &pinned]);
        site.apply(&json!({"oci": pinned}), version);
        assert_eq!(site.wait_until_ready()["status"]["version"], version);
    }
    registry.stop();

    let spare = oci.join("0".repeat(64));
    std::fs::write(&spare, [0; 4096]).unwrap();
    eventually("the spare file to go", || !spare.exists());
    assert!(file_of(&puppet).exists() && file_of(other_puppet()).exists());

    host.restart();
    assert_eq!(host.plugin(site.name())["digest"], digest_of(other_puppet()));
    host.command(&["rollback", site.name()]).run().success();
    assert_eq!(host.plugin(site.name())["digest"], digest_of(&puppet));
}
