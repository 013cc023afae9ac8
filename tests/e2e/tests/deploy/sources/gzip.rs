//! Gzipped components in ConfigMaps.

use crate::{fixtures::*, registry::*, signatures::*};
use std::fs;
use std::path::Path;
use std::process::Command;
use windlass_e2e::*;

fn gzip(file: &Path) -> Vec<u8> {
    Command::new("gzip").arg("-c").arg(file).output().unwrap().stdout
}

/// Replaces the ConfigMap `code` by these files, and returns the source that names the first.
fn store(site: &Site, dir: &Path, files: &[&str]) -> Value {
    let mut create = site.ns.kubectl_command();
    create.args(["create", "configmap", "code", "--dry-run=client", "-o=json"]).current_dir(dir);
    site.ns.apply(&create.args(files.iter().map(|file| format!("--from-file={file}"))).run().json());
    json!({"configMap": {"name": "code", "key": files[0]}})
}

#[test]
fn a_gzipped_component_runs_and_a_damaged_or_huge_one_is_refused() {
    let (site, dir) = (Site::new("gzip"), tempfile::tempdir().unwrap());
    let _host = site.host().start();
    let store = |bytes: &[u8]| {
        fs::write(dir.path().join("p.wasm.gz"), bytes).unwrap();
        store(&site, dir.path(), &["p.wasm.gz"])
    };
    let packed = gzip(&guest("puppet"));
    site.apply(&store(&packed[..packed.len() - 1]), "1");
    site.wait_for_problem("SourceFailed", "its gzip data is damaged");
    store(&packed);
    assert_eq!(site.wait_until_ready()["status"]["digest"], digest_of(&guest("puppet")));

    // Gzip files may be joined, and only the last one's size is at the end.
    fs::write(dir.path().join("zeros"), vec![0; 1 << 20]).unwrap();
    store(&gzip(&dir.path().join("zeros")).repeat(900));
    assert_eq!(site.wait_for_problem("SourceFailed", "larger than 128 MiB when unpacked")["status"]["version"], "1");
}

#[test]
fn a_bundle_of_either_cosign_signs_the_component_or_its_gzip_file() {
    let (site, registry, cache) = (Site::new("gzip-signed"), Registry::open(), empty_cache());
    let dir = registry.dir.path();
    cosign(&registry, &["generate-key-pair"]);
    let mut host = pulling_host(&site, &cache).arg("--trusted-key").arg(dir.join("cosign.pub")).start();
    fs::write(dir.join("p.wasm.gz"), gzip(&guest("puppet"))).unwrap();
    site.apply(&store(&site, dir, &["p.wasm.gz"]), "1");
    site.wait_for_problem("SourceFailed", "add its bundle as p.wasm.gz.sigstore.json");
    sign(&registry, &["sign-blob", "--key=cosign.key", "--bundle=p.wasm.gz.sigstore.json", "p.wasm.gz"]);
    store(&site, dir, &["p.wasm.gz", "p.wasm.gz.sigstore.json"]);
    site.wait_until_ready();

    fs::copy(other_puppet(), dir.join("p.wasm")).unwrap();
    fs::write(dir.join("p.wasm.gz"), gzip(other_puppet())).unwrap();
    store(&site, dir, &["p.wasm.gz", "p.wasm.gz.sigstore.json"]);
    site.wait_for_problem("SourceFailed", "no trusted key signed it");
    let as_cosign_2 = "--new-bundle-format=false";
    sign(&registry, &["sign-blob", "--key=cosign.key", as_cosign_2, "--bundle=p.wasm.sigstore.json", "p.wasm"]);
    assert!(fs::read_to_string(dir.join("p.wasm.sigstore.json")).unwrap().contains("base64Signature"));
    store(&site, dir, &["p.wasm.gz", "p.wasm.sigstore.json"]);
    assert_eq!(site.wait_until_ready()["status"]["digest"], digest_of(other_puppet()));

    // The first version's signature is over a file that the ConfigMap no longer has.
    host.restart();
    host.command(&["rollback", site.name()]).run().success();
    assert_eq!(host.plugin(site.name())["digest"], digest_of(&guest("puppet")));
}
