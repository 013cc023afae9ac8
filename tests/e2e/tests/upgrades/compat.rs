//! Files from earlier releases, which every later host must still take.

use crate::site::*;
use std::fs;
use std::path::PathBuf;
use windlass_e2e::*;

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join("tests/compat")).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = entries.filter(|path| path.join("myapp.yaml").is_file()).collect();
    assert!(!releases.is_empty());
    releases
}

#[test]
fn each_component_loads_and_repeats_its_recording() {
    for release in releases() {
        for language in ["rust", "ts", "go"] {
            let file = |extension| release.join(format!("myapp-{language}.{extension}"));
            let inspected = windlass().arg("inspect").arg(file("wasm")).args(["-o", "json"]).run().json();
            assert_eq!(inspected["manifest"]["controllers"][0]["parent"]["kind"], "MyApp");

            let replayed = windlass().arg("replay").arg(file("json")).arg("--plugin").arg(file("wasm")).run().success();
            assert_mentions(replayed, &["kind: Deployment", "byte for byte"]);
        }
    }
}

#[test]
fn a_webhook_repeats_its_recording() {
    let folder = repository().join("tests/compat/0.1.0-webhooks");
    let replayed = windlass().args(["replay", "validate.json", "--plugin", "doorman.wasm"]).current_dir(folder).run();
    assert_mentions(replayed.success(), &["is over 10", "The answer is the same"]);
}

#[test]
fn a_component_of_the_second_contract_renders_and_its_masked_recording_opens() {
    let run = |args: &[&str]| windlass().args(args).current_dir(repository().join("tests/compat/0.1.0-second")).run();
    assert_eq!(run(&["inspect", "postgres.wasm", "-o", "json"]).json()["contract"], "1.1.0");
    let rendered = run(&["render", "postgres.wasm", "-f", "postgres-parent.yaml"]).success();
    assert_mentions(rendered, &["name: shop-tls", "name: shop-password"]);
    let replayed = run(&["replay", "postgres.json", "--plugin", "postgres.wasm"]);
    assert_mentions(replayed.stdout, &["leaves out the data of the Secret shop-ca"]);
}

#[test]
fn a_manifest_with_omit_empty_loads() {
    let file = repository().join("tests/compat/0.1.0-omit-empty/myapp.wasm");
    let inspected = windlass().arg("inspect").arg(file).args(["-o", "json"]).run().json();
    assert_eq!(inspected["manifest"]["controllers"][0]["children"][0]["omitEmpty"], true);
}

#[test]
fn a_host_takes_up_the_document_and_the_record() {
    for release in releases() {
        let (ns, state) = (Cluster::shared().namespace("compat"), Cluster::shared().namespace("state"));
        let data = json!({"record.json": fs::read_to_string(release.join("record.json")).unwrap()});
        state.create(&merged(kind("ConfigMap"), json!({"metadata": {"name": "windlass.myapp"}, "data": data})));
        let host = ns.host().state_namespace(&state.name).plugin_file("myapp", &release.join("myapp-rust.wasm"));
        let host = host.file("myapp.yaml", fs::read(release.join("myapp.yaml")).unwrap()).start();

        // The record names this as the last good version, and the TypeScript one as rolled back.
        ns.create(&myapp("web"));
        ns.wait_for("Deployment", "web-deployment", |_| true);
        assert!(!host.process().output().contains("shadow run"));
        host.put_file("myapp.wasm", fs::read(release.join("myapp-ts.wasm")).unwrap());
        let plugin = host.wait_for_plugin("myapp", |plugin| plugin["hold"]["reason"] == "RolledBack");
        assert_eq!(plugin["state"], "running");
    }
}
