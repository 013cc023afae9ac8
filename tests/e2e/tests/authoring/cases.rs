//! `windlass test`.

use crate::fixtures::*;
use std::fs;
use windlass_e2e::*;

fn scripted(controller: Value, script: Value, settings: Value) -> Project {
    Project::new("puppet", &stream(&[plugin(spec(controller)), show("a", script), case(settings)]))
}

fn observing(script: Value) -> Value {
    with(json!({"reads": {"mine": {"children": config_maps()}}}), script)
}

#[test]
fn the_bundled_plugins_pass_their_cases() {
    let plugins = fs::read_dir(repository().join("plugins")).unwrap().map(|entry| entry.unwrap().path());
    let with_cases: Vec<_> = plugins.filter(|plugin| plugin.join("tests").is_dir()).collect();
    assert!(with_cases.len() >= 5);
    for plugin in with_cases {
        let wasm = guest(plugin.file_name().unwrap().to_str().unwrap());
        windlass().arg("test").arg(&plugin).arg("--plugin").arg(wasm).run().success();
    }
}

#[test]
fn a_change_shows_as_a_diff_until_it_is_accepted() {
    let app = fs::read_to_string(repository().join("plugins/myapp/example.yaml")).unwrap();
    let project = Project::new("myapp", &app);
    let first = project.test(&[]);
    assert_eq!(first.code, Some(1));
    assert_has(&first.stdout, &["FAILED  tests/a.yaml", "image: nginx:latest", "--update"]);
    let expected = project.result();
    project.write("tests/a.expected.yaml", &format!("\u{feff}# note\n{expected}").replace('\n', "\r\n"));
    assert_eq!(project.test(&[]).success(), "ok      tests/a.yaml\n1 passed, 0 failed\n");

    project.write("tests/a.yaml", &app.replace("nginx:latest", "caddy"));
    project.write("tests/0.yaml", "kind: [");
    let changed = project.test(&[]);
    assert_eq!(changed.code, Some(1));
    let edits = changed.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let edits: Vec<_> = edits.filter(|line| line.starts_with(['-', '+']) && line.contains("image")).collect();
    assert_eq!(edits, ["- - image: nginx:latest", "+ - image: caddy"]);
    assert_has(&changed.stdout, &["0.yaml:1: ", "0 passed, 2 failed"]);
    assert_has(&project.test(&["--update", "--case", "a"]).success(), &["updated tests/a.yaml", "1 passed"]);
}

#[test]
fn a_child_that_is_returned_only_while_it_is_absent_is_reported_as_a_cycle() {
    let generated = with(config_maps(), json!({"metadata": {"generateName": "a-"}}));
    for (child, name) in [(config_map("a", json!({})), "a"), (generated, "a-*")] {
        let script = observing(json!({"children": [{"$if": "/reads/mine", "else": child}]}));
        let report = scripted(json!({}), script, json!({})).refusal();
        assert_has(
            &report,
            &[&format!("creates and deletes ConfigMap default/{name} in a cycle"), "still be returned"],
        );
    }
}

#[test]
fn a_plugin_that_never_settles_is_reported_with_what_keeps_changing() {
    let echo = config_map("a", json!({"seen": "${/reads/mine/0/metadata/resourceVersion}"}));
    for (script, parts) in [
        (observing(json!({"children": [echo]})), &["never settles", "update ConfigMap default/a", "+  seen:"][..]),
        (json!({"status": {"seen": "${/parent/metadata/resourceVersion}"}}), &["status of Show default/a", "+  seen:"]),
        (
            json!({"children": [config_map("a", json!({"at": "${/nowMs}"}))]}),
            &["a second later", "ConfigMap default/a"],
        ),
        (
            observing(json!({"children": [{"object": echo, "update": "recreate"}]})),
            &["cycle", "different on every pass"],
        ),
    ] {
        assert_has(&scripted(json!({}), script, json!({})).refusal(), parts);
    }
}

#[test]
fn a_guest_failure_is_never_accepted() {
    let report = scripted(json!({}), json!({"do": [{"panic": "out of cheese"}]}), json!({})).refusal();
    assert_has(&report, &["Show default/a: GuestPanicked", "out of cheese"]);
}

#[test]
fn a_wave_waits_for_health_and_is_torn_down_first() {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "first"}, "spec": {}});
    let controller = json!({"finalizer": true, "children": [config_maps(), {"apiVersion": "batch/v1", "kind": "Job"}]});
    let script = json!({"children": [{"object": config_map("second", json!({})), "wave": 1}, job]});
    let complete = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    let steps = json!([{"merge": with(job, complete)}, {"delete": {"kind": "Show", "metadata": {"name": "a"}}}]);

    let result = scripted(controller.clone(), script.clone(), json!({"autoReady": false, "steps": steps})).result();

    let (first, second) = ("create Job default/first", "create ConfigMap default/second");
    let teardown = vec!["delete ConfigMap default/second", "delete Job default/first"];
    assert_eq!(writes(&result), [vec![first], vec![second], teardown]);
    assert_has(&result, &["Reconciling (WaitingForChildren: Job first: not complete)"]);
    assert_eq!(writes(&scripted(controller, script, json!({})).result()), [[first, second]]);
}

#[test]
fn a_case_sets_the_clock_the_config_and_the_number_of_passes() {
    let script = json!({"children": [config_map("t${/nowMs}", json!({}))], "requeueAfterMs": 60_000});
    let settings = json!({"now": "1970-01-01T00:00:01Z", "steps": [{"wait": "1m"}]});
    let result = scripted(json!({}), script, settings).result();
    let later = vec!["create ConfigMap default/t61000", "delete ConfigMap default/t1000"];
    assert_eq!(writes(&result), [vec!["create ConfigMap default/t1000"], later]);
    assert_has(&result, &["Ready; again in 1m"]);

    let restless = observing(json!({"children": [{"$if": "/reads/mine", "else": config_map("a", json!({}))}]}));
    let config = with(spec(json!({}))["config"].clone(), json!({"script": restless}));
    assert_eq!(writes(&scripted(json!({}), json!({}), json!({"config": config, "passes": 3})).result())[0].len(), 3);
}

#[test]
fn a_bad_step_or_setting_is_named_by_line() {
    let start = "apiVersion: myapp.example.com/v1alpha1\nkind: MyApp\nmetadata: {name: a}\n\
        spec: {image: a, replicas: 1, port: 1}\n---\napiVersion: windlass.dev/v1alpha1\nkind: Case\nspec:\n";
    for (rest, message) in [
        ("  seed: a\n  autoready: false", "a.yaml:10: autoready: unknown field"),
        ("  steps:\n  - wait: 1m\n  - wait: soon", "a.yaml:11: steps[1].wait"),
        ("  steps:\n  - delete: {kind: MyApp, metadata: {name: b}}", "a.yaml:10: no object has the kind"),
        (
            "  steps:\n  - merge:\n      kind: MyApp\n      metadata: {name: a}\n      spec: {port: 0}",
            "a.yaml:13: MyApp",
        ),
    ] {
        assert_has(&Project::new("myapp", &format!("{start}{rest}")).refusal(), &[message]);
    }
    assert_has(&Project::new("myapp", "").refusal(), &["the input has no MyApp"]);
    assert_has(&windlass().args(["test", "/nonexistent"]).run().failure(2), &["there are no cases"]);
}

#[test]
fn http_is_answered_from_the_case_in_order() {
    let (origin, url) = ("https://api.example.com", "https://api.example.com/zone");
    let document = plugin(json!({"config": {"origins": [origin]}, "grants": {"http": [{"origin": origin}]}}));
    let spec = json!({"requests": [{"url": url}]});
    let parent =
        json!({"apiVersion": "caller.example.com/v1", "kind": "Caller", "metadata": {"name": "a"}, "spec": spec});
    let answering =
        |http: Value| Project::new("caller", &stream(&[document.clone(), parent.clone(), case(json!({"http": http}))]));
    let answer = |body: &str| json!({"method": "GET", "url": url, "body": body});

    let result = answering(json!([answer("pending"), answer("pending"), answer("available")])).result();

    assert_has(&result, &["requests:\n- GET https://api.example.com/zone\n", "available"]);
    assert_has(&answering(json!([])).refusal(), &["no recorded answer for GET https://api.example.com/zone"]);
}
