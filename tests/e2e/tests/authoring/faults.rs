//! `windlass test --faults`.

use crate::fixtures::*;
use std::{fs, path::Path};
use windlass_e2e::*;

fn secrets() -> Value {
    json!({"apiVersion": "v1", "kind": "Secret"})
}

fn secret(password: &str) -> Value {
    with(secrets(), json!({"metadata": {"name": "db"}, "stringData": {"password": password}}))
}

/// The script can draw on `/results/random`, and sees its Secrets in `/reads/mine`.
fn with_faults(script: Value, settings: Value) -> Finished {
    let script = with(json!({"reads": {"mine": {"children": secrets()}}, "do": [{"random": true}]}), script);
    let plugin = plugin(spec(json!({"children": [config_maps(), secrets()]})));
    Project::new("puppet", &stream(&[plugin, show("a", script), case(settings)])).test(&["--update", "--faults"])
}

#[track_caller]
fn failure(script: Value) -> String {
    let finished = with_faults(script, json!({}));
    assert_eq!(finished.code, Some(1), "{finished:?}");
    finished.stdout
}

#[test]
fn the_bundled_plugins_pass_their_cases_under_every_fault() {
    let plugins = fs::read_dir(repository().join("plugins")).unwrap().map(|entry| entry.unwrap().path());
    let with_cases: Vec<_> = plugins.filter(|plugin| plugin.join("tests").is_dir()).collect();
    assert!(with_cases.iter().any(|plugin| plugin.ends_with("webapp")));
    let check = |plugin: &Path, case: &str| {
        let mut test = windlass();
        test.arg("test").arg(plugin).args(["--faults", "--case", case, "--plugin"]);
        let report = test.arg(guest(plugin.file_name().unwrap().to_str().unwrap())).run().success();
        report.split(['(', ' ']).find_map(|word| word.parse::<usize>().ok()).unwrap_or_default()
    };
    // Side by side, since one case can take minutes.
    for plugin in &with_cases {
        let files = fs::read_dir(plugin.join("tests")).unwrap().map(|file| file.unwrap().file_name());
        let cases: Vec<_> =
            files.filter_map(|file| Some(file.to_str()?.strip_suffix(".expected.yaml")?.to_owned())).collect();
        let tried: usize = std::thread::scope(|scope| {
            let runs: Vec<_> = cases.iter().map(|case| scope.spawn(|| check(plugin, case))).collect();
            runs.into_iter().map(|run| run.join().unwrap()).sum()
        });
        assert!(tried >= 30, "{tried} faults in {}", plugin.display());
    }
}

#[test]
fn a_plugin_that_makes_a_new_password_when_it_misses_its_secret_is_caught() {
    let kept = with(secrets(), json!({"metadata": {"name": "db"}, "data": {"$get": "/reads/mine/0/data"}}));
    let report =
        failure(json!({"children": [{"$if": "/reads/mine", "then": kept, "else": secret("${/results/random}")}]}));
    assert_has(
        &report,
        &[
            "fault: someone deletes the child",
            "where: before any step, write 1 (create Secret default/db)",
            "Secret default/db, after the fault",
            "-  password: ",
            "+  password: ",
        ],
    );
}

#[test]
fn a_password_that_is_created_once_passes() {
    let child = json!({"object": secret("${/results/random}"), "update": "create-only"});
    let script = json!({"children": [config_map("first", json!({})), child]});
    assert_has(&with_faults(script, json!({})).success(), &[" faults)", "1 passed"]);
}

#[test]
fn a_random_name_that_only_the_status_remembers_is_caught_as_an_extra_delete() {
    let name = json!({"$if": "/parent/status/name", "then": "${/parent/status/name}", "else": "m${/results/random}"});
    let child = with(config_maps(), json!({"metadata": {"name": name}}));
    let report = failure(json!({"children": [child], "status": {"name": name}}));
    assert_has(
        &report,
        &["fault: the host crashes after the write", "the host deletes ConfigMap default/m", "one delete more"],
    );
}

#[test]
fn a_status_that_takes_a_write_for_granted_is_caught_in_its_step() {
    let once = json!([{"$if": "/parent/status/sent", "else": config_map("a", json!({}))}]);
    let children = json!({"$if": "/parent/status/sent", "else": once});
    let script = json!({"children": children, "status": {"sent": true}});
    let steps = json!([{"merge": {"kind": "Show", "metadata": {"name": "a"}, "spec": script}}]);
    let finished = with_faults(json!({}), json!({"steps": steps}));
    assert_eq!(finished.code, Some(1), "{finished:?}");
    assert_has(
        &finished.stdout,
        &["fault: the server answers 500", "where: step 1 (merge Show default/a), write 1", "-kind: ConfigMap"],
    );
}

#[test]
fn two_copies_of_a_password_that_can_come_apart_are_caught() {
    let once = |object: Value| json!({"object": object, "update": "create-only"});
    let copy = config_map("url", json!({"url": "db://me:${/results/random}@host"}));
    let report = failure(json!({"children": [once(secret("${/results/random}")), once(copy)]}));
    assert_has(&report, &["data.password of Secret default/db and data.url of ConfigMap default/url no longer agree"]);
}

#[test]
fn a_name_from_the_time_that_only_the_status_remembers_is_caught() {
    let name = json!({"$if": "/parent/status/name", "then": "${/parent/status/name}", "else": "m${/nowMs}"});
    let child = with(config_maps(), json!({"metadata": {"name": name}}));
    assert_has(&failure(json!({"children": [child], "status": {"name": name}})), &["one delete more"]);
}

#[test]
fn a_status_may_tell_of_a_childs_version_and_age() {
    let of_child = |field: &str| json!({"$get": format!("/reads/mine/0/metadata/{field}")});
    let status = json!({"version": of_child("resourceVersion"), "created": of_child("creationTimestamp")});
    let script = json!({"children": [secret("fixed"), config_map("other", json!({}))], "status": status});
    with_faults(script, json!({"steps": [{"wait": "1h"}]})).success();
}

#[test]
fn a_case_that_stops_short_of_rest_says_that_it_met_no_fault() {
    assert_has(&with_faults(json!({}), json!({"passes": 1})).success(), &["no faults, since spec.passes"]);
}

#[test]
fn a_case_with_too_many_writes_is_refused() {
    let children = json!([{"$times": 501, "as": config_map("m${/index}", json!({}))}]);
    assert_has(&failure(json!({"children": children})), &["up to 500 writes"]);
}
