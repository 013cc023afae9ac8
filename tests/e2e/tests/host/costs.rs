//! Work that the host leaves out, and the cases in which it must not.

use windlass_e2e::stage::*;

fn calls(host: &Host) -> f64 {
    host.metrics().sum("windlass_guest_time_seconds_count", &[])
}

/// Returns how many calls the pass that it causes makes.
fn calls_for(stage: &Stage, child: &str, patch: Value) -> f64 {
    let (passes, before) = (stage.host.passes(), calls(&stage.host));
    stage.patch("ConfigMap", child, &patch);
    eventually("another pass", || stage.host.passes() > passes);
    stage.host.wait_until_at_rest();
    calls(&stage.host) - before
}

fn note(text: &str) -> Value {
    json!({"metadata": {"annotations": {"note": text}}})
}

/// Its child is named after it, and it reads only the child's `seen`.
fn settled(stage: &Stage, name: &str, more: Value) {
    let script = json!({"reads": {"own": {"children": kind("ConfigMap")}}, "children": [config_map(name, "asked")]});
    stage.settle(name, merged(script, more));
    // After this pass the guest has seen its own status.
    calls_for(stage, name, note("first"));
}

/// The puppet, promising that it reads the clock through WASI. None of these scripts uses `nowMs`.
fn promising(prefix: &str, controller: Value) -> Stage {
    let (wasm, name) = (std::fs::read(guest("puppet")).unwrap(), b"windlass:reads-clock-through-wasi");
    let marked = [&wasm[..], &[0, name.len() as u8 + 1, name.len() as u8], name].concat();
    Stage::custom(cluster().namespace(prefix), &puppet(controller), |host| host.file("puppet.wasm", marked))
}

fn reading_one_field() -> Value {
    json!({"children": [kind_with("ConfigMap", json!({"fields": ["/data/seen"]}))]})
}

#[test]
fn a_guest_that_makes_no_promise_about_the_time_is_always_called() {
    let stage = Stage::start("no-promise", &puppet(reading_one_field()));
    settled(&stage, "a", json!({}));
    assert_eq!(calls_for(&stage, "a", note("second")), 1.0);
}

#[test]
fn a_myapp_is_created_in_one_call_and_the_rust_sdk_makes_that_promise() {
    let ns = cluster().namespace("sdk-reuse");
    let host = ns.host().plugin("myapp").start();
    let spec = json!({"image": "nginx", "replicas": 1, "port": 80});
    ns.create(&json!({"apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp", "metadata": {"name": "web"}, "spec": spec}));
    ns.wait_for("MyApp", "web", |app| app["status"]["observedGeneration"] == 1);
    host.wait_until_at_rest();
    assert_eq!((host.passes(), calls(&host)), (1, 1.0));
    // The first of these shows it its own status.
    for passes in [2, 3] {
        ns.patch("Service", "web-service", &note(&passes.to_string()));
        eventually("another pass", || host.passes() >= passes);
        assert_eq!(calls(&host), 2.0);
    }
}

#[test]
fn a_child_that_is_omitted_as_empty_is_managed_like_any_other() {
    let maps = kind_with("ConfigMap", json!({"fields": ["/data/seen"], "omitEmpty": true}));
    let stage = Stage::start("omit-empty", &puppet(json!({"children": [maps]})));
    let script = |children: Value| json!({"reads": {"own": {"children": kind("ConfigMap")}}, "children": children, "status": {"shown": names_in("own")}});
    let with_field = object("ConfigMap", "full", json!({"data": {"seen": ""}}));
    stage.settle("a", script(json!([config_map("empty", "asked"), with_field])));
    stage.wait_for_status("a", "shown", json!(["full"]));

    for (seen, shown) in [(json!("yes"), json!(["empty", "full"])), (Value::Null, json!(["full"]))] {
        stage.patch("ConfigMap", "empty", &json!({"data": {"seen": seen}}));
        stage.wait_for_status("a", "shown", shown);
    }
    stage.patch("ConfigMap", "empty", &json!({"data": {"key": "drifted"}}));
    stage.wait_for("ConfigMap", "empty", |map| map["data"]["key"] == "asked");

    let unnamed = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "made-"}});
    stage.show("a", script(json!([unnamed])));
    assert_has(&stage.wait_for_reason("a", "InvalidResponse"), &["needs a name", "omitEmpty"]);
    assert_eq!(stage.names("ConfigMap"), ["empty", "full"]);

    stage.settle("a", script(json!([with_field])));
    eventually("the prune", || stage.names("ConfigMap") == ["full"]);
}

#[test]
fn a_change_that_the_guest_would_not_see_needs_no_call_unless_it_needs_a_write() {
    let stage = promising("reuse", reading_one_field());
    settled(&stage, "a", json!({}));

    let reused = || stage.host.metrics().sum("windlass_reused_calls_total", &[]);
    let before = reused();
    assert_eq!((calls_for(&stage, "a", note("second")), reused()), (0.0, before + 1.0));
    let recording = tempfile::NamedTempFile::new().unwrap();
    let explained =
        stage.host.command(&["explain", "show/a", "-n", &stage.name]).arg("--record").arg(recording.path()).run();
    assert_has(&explained.success(), &["its last response stands"]);
    assert_has(&windlass().arg("replay").arg(recording.path()).run().success(), &["byte for byte"]);

    assert_eq!(calls_for(&stage, "a", json!({"data": {"seen": "yes"}})), 1.0);
    assert_eq!(calls_for(&stage, "a", json!({"data": {"key": "drifted"}})), 1.0);
    assert_eq!(stage.get("ConfigMap", "a")["data"]["key"], "asked");
}

#[test]
fn a_guest_that_may_answer_differently_is_always_called() {
    let stage = promising("no-reuse", reading_one_field());
    let scripts = [("clock", json!({"do": [{"clock": true}]})), ("random", json!({"do": [{"random": true}]}))];
    for (name, script) in scripts {
        settled(&stage, name, script);
        assert_eq!(calls_for(&stage, name, note("second")), 1.0, "{name}");
    }
}

#[test]
fn a_pass_with_no_call_still_hears_of_what_the_guest_read() {
    let stage = promising("reuse-reads", json!({"children": [kind("ConfigMap")], "reads": [kind("Service")]}));
    let status = json!({"services": {"$count": "/reads/all"}});
    stage.settle(
        "a",
        json!({"reads": {"all": kind("Service")}, "children": [config_map("a", "asked")], "status": status}),
    );
    calls_for(&stage, "a", note("first"));
    assert_eq!(calls_for(&stage, "a", note("second")), 0.0);

    stage.create(&service("new", 80));
    stage.wait_for_status("a", "services", json!(1));
}

#[test]
fn parents_that_share_a_long_list_all_see_each_change_to_it() {
    let stage = Stage::start("shared-list", &puppet(json!({"reads": [kind("ConfigMap")]})));
    let mut values = vec!["first"; 40];
    let item = |index: usize, value| labelled(json!({"read": "yes"}), config_map(&format!("item{index:02}"), value));
    values.iter().enumerate().for_each(|(index, value)| drop(stage.create(&item(index, value))));
    let query = kind_with("ConfigMap", json!({"labelSelector": {"matchLabels": {"read": "yes"}}}));
    let status = json!({"values": {"$each": "/reads/all", "as": "${/item/data/key}"}});
    let parents = ["a", "b", "c"];
    for name in parents {
        stage.show(name, json!({"reads": {"all": query}, "status": status}));
    }
    let all_see = |values: &[&str]| parents.map(|name| stage.wait_for_status(name, "values", json!(values)));
    all_see(&values);

    stage.apply(&item(7, "second"));
    values[7] = "second";
    all_see(&values);
    stage.patch("ConfigMap", "item00", &json!({"metadata": {"labels": {"read": "no"}}}));
    all_see(&values[1..]);
}

#[test]
fn a_plugin_that_keeps_running_to_its_limit_is_throttled_and_named_until_it_is_mended() {
    let stage = Stage::start("budget", &merged(puppet(json!({})), json!({"limits": {"timeout": "1s"}})));
    let is_throttled = || stage.host.metrics().sum("windlass_plugin_throttled", &[("plugin", "puppet")]) == 1.0;
    stage.show("sleeper", json!({"do": [{"sleep": 3_600_000}]}));
    eventually("a sleeper's third time-out", || calls(&stage.host) >= 3.0);
    assert!(!is_throttled());
    stage.delete("Show", "sleeper");

    let runaways = ["a", "b", "c"];
    for name in runaways {
        stage.show(name, json!({"do": [{"loop": true}]}));
    }
    eventually("the throttle", is_throttled);
    stage.host.wait_for_log("the plugin puppet is throttled");
    assert_has(&stage.host.command(&["status"]).run().success(), &["running, throttled"]);
    eventually("a parent to say so", || {
        runaways.iter().any(|name| stage.wait_for_reason(name, "GuestTimeout").contains("puppet is throttled"))
    });

    stage.show("healthy", json!({"do": [{"allocate": 64}]}));
    stage.wait_for_reason("healthy", "Reconciled");
    assert!(is_throttled());
    stage.show("a", json!({"children": []}));
    stage.wait_for_reason("a", "Reconciled");
}
