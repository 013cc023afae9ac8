//! `windlass explain --record` and `windlass replay`.

use crate::diff::{caller, server};
use crate::site::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;
use windlass_e2e::*;

/// Returns the recording's text.
#[track_caller]
fn record(host: &Host, parent: &str, file: &Path, more: &[&str]) -> String {
    host.wait_until_at_rest();
    host.command(&["explain", parent]).arg("--record").arg(file).args(more).run().success();
    fs::read_to_string(file).unwrap()
}

fn replay(file: &Path) -> Command {
    let mut command = windlass();
    command.arg("replay").arg(file);
    command
}

fn time_and_randomness_replay_exactly(language: &str) {
    let (ns, dir) = (Cluster::shared().namespace("dice"), TempDir::new().unwrap());
    let (group, file) = (format!("{language}.replay.example.com"), dir.path().join("pass.json"));
    let host = ns.host().plugin_file("dice", &guest_in(language, "conformance"));
    let host = host.document("dice", &json!({"config": {"group": group}})).start();
    let api_version = format!("{group}/v1");
    ns.create(
        &json!({"apiVersion": api_version, "kind": "Probe", "metadata": {"name": "a"}, "spec": {"case": "entropy"}}),
    );
    ns.wait_for(&format!("{api_version}/Probe"), "a", |probe| has_condition(probe, "Ready", "True"));
    let recording = record(&host, "probe/a", &file, &[]);
    drop(host);
    let written = ns.get("ConfigMap", "a")["data"].take();
    let drawn = |replay: &Value| {
        let child = replay["replayed"]["Ok"]["children"][0]["object"].as_str().unwrap();
        serde_json::from_str::<Value>(child).unwrap()["data"].take()
    };

    // Only the file can supply the component.
    let same = replay(&file).args(["-o", "json"]).env("WINDLASS_CACHE_DIR", empty_cache().path()).run().json();

    assert_eq!(same["exact"], true);
    assert_eq!(drawn(&same), written);
    let mut reseeded: Value = serde_json::from_str(&recording).unwrap();
    reseeded["seed"] = "ab".repeat(32).into();
    fs::write(&file, reseeded.to_string()).unwrap();
    let other = drawn(&difference(&mut replay(&file)));
    assert!(other["secure"] != written["secure"] && other["clock"] == written["clock"], "{other} and {written}");
}

#[test]
fn rust_replays_exactly() {
    time_and_randomness_replay_exactly("rust");
}

#[test]
fn typescript_replays_exactly() {
    time_and_randomness_replay_exactly("ts");
}

#[test]
fn python_replays_exactly() {
    time_and_randomness_replay_exactly("python");
}

#[test]
fn go_replays_exactly() {
    time_and_randomness_replay_exactly("go");
}

#[test]
fn http_answers_come_from_the_recording() {
    let ((origin, requests), dir) = (server("the answer"), TempDir::new().unwrap());
    let ((_ns, host), file) = (caller("recorded-http", &origin), dir.path().join("pass.json"));
    record(&host, "caller/call", &file, &[]);
    let explanation = host.command(&["explain", "caller/call"]).run().success();
    requests.try_iter().for_each(drop);

    assert_mentions(replay(&file).run().success(), &["the answer", "byte for byte"]);
    assert_eq!(requests.try_iter().count(), 0);
    assert_mentions(explanation, &[&format!("GET {origin}/look: 200")]);
}

#[test]
fn another_build_shows_how_it_differs() {
    let (ns, dir) = (Cluster::shared().namespace("build"), TempDir::new().unwrap());
    let (host, file, other) =
        (ns.host().plugin("myapp").start(), dir.path().join("pass.json"), dir.path().join("b.wasm"));
    ns.create(&myapp("web"));
    ns.wait_for("Deployment", "web-deployment", |_| true);
    record(&host, "myapp/web", &file, &[]);
    fs::write(&other, edited(&guest("myapp"), "app-container", "new")).unwrap();

    let finished = replay(&file).arg("--plugin").arg(other).run();

    assert_eq!(finished.code, Some(1));
    let changed: Vec<_> =
        finished.stdout.lines().filter(|line| line.starts_with("  + ") || line.starts_with("  - ")).collect();
    assert!(
        matches!(changed[..], [old, new] if old.contains("app-container") && new.contains("new-container")),
        "{changed:?}"
    );
}

#[test]
fn secret_data_is_left_out_unless_asked_for_and_replay_says_when_that_matters() {
    const ENCODED: &str = "aHVudGVyLXR3bw==";
    let copy = child(
        "Secret",
        "copy",
        json!({"data": {"$get": "/reads/source/0/data"}, "stringData": {"drawn": "${/results/random}"}}),
    );
    let script = json!({
        "reads": {"source": merged(kind("Secret"), json!({"name": "source"}))},
        "do": [{"random": true}, {"log": {"message": "read ${/reads/source/0/data/password}"}}],
        "children": [{"$if": "/reads/source", "then": {"object": copy, "update": "create-only"}}],
        "status": {"drawn": {"$if": "/parent/spec/edit", "then": "${/nowMs}"}, "pin": {"$get": "/reads/source/0/data/pin"}},
    });
    let sites = Sites::start("secrets", 1, &reading_secrets(version(script)));
    let (host, file) = (&sites.host, sites.dir.path().join("pass.json"));
    sites.ns.apply(&merged(kind("Secret"), json!({"metadata": {"name": "source"}, "data": {"password": ENCODED}})));
    sites.ns.wait_for("Secret", "s000-copy", |_| true);

    let recording: Value = serde_json::from_str(&record(host, "site/s000", &file, &[])).unwrap();
    let explanation = host.command(&["explain", "site/s000"]).run().success();
    let replayed = replay(&file).run().success();

    assert_eq!(recording["seed"], "0".repeat(64));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_mentions(&replayed, &["leaves out the data of the Secret source", "were not compared"]);
    assert_mentions(&explanation, &["Secret", "source", "logged"]);
    assert!(![recording.to_string(), explanation, replayed].iter().any(|text| text.contains(ENCODED)));

    // Too short to be recognised outside its Secret, so the status depends on what was left out.
    sites.ns.patch("Secret", "source", &json!({"data": {"pin": "OTczMQ=="}}));
    sites.ns.wait_for("upgrades.example.com/v1/Site", "s000", |site| site["status"]["pin"].is_string());
    record(host, "site/s000", &file, &[]);
    assert_mentions(&difference(&mut replay(&file))["notes"], &["That may be why it differs", "--with-secrets"]);

    assert!(record(host, "site/s000", &file, &["--with-secrets"]).contains(ENCODED));
    let replayed = replay(&file).run().success();
    assert!(replayed.contains("byte for byte") && !replayed.contains(ENCODED), "{replayed}");
}

#[test]
fn an_earlier_pass_and_a_panic_can_be_recorded_and_a_bad_file_is_refused() {
    let sites =
        Sites::start("files", 1, &version(json!({"do": [{"$if": "/parent/spec/edit", "then": {"panic": "boom"}}]})));
    let (host, file) = (&sites.host, sites.dir.path().join("pass.json"));
    let first =
        host.command(&["explain", "site/s000", "-o", "json"]).run().json()[0]["passes"][0]["number"].to_string();
    sites.edit("s000", json!({"edit": true}));
    sites.ns.wait_for("upgrades.example.com/v1/Site", "s000", |site| has_condition(site, "Stalled", "True"));
    let mut explain = host.command(&["explain", "site/s000"]);
    explain.arg("--record").arg(&file).run().success();
    assert_mentions(replay(&file).run().success(), &["GuestPanicked", "boom", "byte for byte"]);
    explain.args(["--pass", &first]).run().success();
    let text = fs::read_to_string(&file).unwrap();

    fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert_mentions(replay(&file).run().success(), &["outcome: done"]);
    for (contents, cause) in [
        (text.replace(r#""windlassRecording": 1"#, r#""windlassRecording": 2"#), "recording format 2"),
        (text[..text.len() / 2].into(), "not a whole Windlass recording"),
        ("{}".into(), "not a whole Windlass recording"),
        (text.replace(r#""seed": ""#, r#""seed": "x"#), "seed"),
    ] {
        fs::write(&file, contents).unwrap();
        assert_mentions(replay(&file).run().failure(2), &[cause]);
    }
}

#[test]
fn a_recording_becomes_a_test_case_with_the_same_result() {
    let script = json!({
        "reads": {"mine": {"children": kind("ConfigMap")}},
        "do": [{"random": true}, {"clock": true}],
        "children": [{"object": page("a", "one"), "update": "create-only"}],
        "status": {"drawn": "${/results/random} at ${/results/clock} beside ${/reads/mine/0/metadata/name}"},
    });
    let projected = json!([merged(kind("ConfigMap"), json!({"fields": ["/data"]}))]);
    let sites = Sites::start("case", 1, &with_controller(version(script), "children", projected));
    let (file, tests) = (sites.dir.path().join("pass.json"), sites.dir.path().join("tests"));
    record(&sites.host, "site/s000", &file, &[]);
    let live = sites.ns.get("upgrades.example.com/v1/Site", "s000")["status"]["drawn"].take();
    fs::create_dir(&tests).unwrap();
    let mut test = windlass();
    test.arg("test").arg(sites.dir.path()).arg("--plugin").arg(guest("puppet"));

    replay(&file).arg("--to-case").arg(tests.join("seen.yaml")).run().success();
    test.arg("--update").run().success();

    assert_mentions(&live, &["beside s000-a"]);
    assert_mentions(fs::read_to_string(tests.join("seen.expected.yaml")).unwrap(), &[live.as_str().unwrap()]);
    assert_mentions(replay(&file).arg("--to-case").arg(tests.join("seen.yaml")).run().failure(2), &["exists"]);
}
