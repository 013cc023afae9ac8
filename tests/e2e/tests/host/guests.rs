//! Guests that misbehave, beside ones that do not.

use crate::fixtures::*;
use std::net::TcpListener;
use windlass_e2e::*;

/// Each case is a name, a script, the reason that it must fail with, and a part of the message.
#[track_caller]
fn fails_alone(limits: Value, cases: &[(&str, Value, &str, &str)]) {
    let ns = Cluster::shared().namespace("misbehave");
    let host = Shows::new().limits(limits).on(ns.host()).plugin("myapp").start();
    let well_behaved = |name: &str| json!({"children": [config_map(name)]});
    for (name, ..) in cases {
        ns.create(&show(name, well_behaved(name)));
        wait_until_ready(&ns, name);
    }
    let children = ns.list("ConfigMap");

    for (name, script, ..) in cases {
        // Were any of the answer carried out, this would delete the child.
        let mut script = script.clone();
        script.as_object_mut().unwrap().entry("children").or_insert(json!([]));
        set_script(&ns, name, script);
    }
    create_myapp(&ns, "healthy");
    ns.create(&show("sibling", json!({})));
    wait_until_ready(&ns, "sibling");

    for (name, _, reason, message) in cases {
        let failed = ns.wait_for("Show", name, |show| condition(show, "Ready")["reason"] == *reason);
        let event = ns.wait_for_event(name, reason);
        assert_eq!(event["type"], "Warning");
        for said in [&condition(&failed, "Ready")["message"], &event["message"]] {
            assert!(said.as_str().unwrap().contains(message), "{name}: {said} lacks {message:?}");
        }
    }
    assert_eq!(ns.list("ConfigMap"), children);
    ns.patch("MyApp", "healthy", &json!({"spec": {"replicas": 1}}));
    ns.wait_for("Deployment", "healthy-deployment", |child| child["spec"]["replicas"] == 1);
    assert_eq!(host.plugin("puppet")["state"], "running");

    for (name, ..) in cases {
        set_script(&ns, name, well_behaved(name));
    }
    for (name, ..) in cases {
        wait_until_ready(&ns, name);
    }
}

#[test]
fn a_guest_that_loops_or_sleeps_is_timed_out() {
    fails_alone(
        json!({"timeout": "1s"}),
        &[
            ("loops", json!({"do": [{"loop": true}]}), "GuestTimeout", "1s"),
            ("sleeps", json!({"do": [{"sleep": 3_600_000}]}), "GuestTimeout", "1s"),
        ],
    );
}

#[test]
fn a_guest_that_crashes_fails_one_pass() {
    fails_alone(
        json!({"memory": "16Mi"}),
        &[
            ("panics", json!({"do": [{"panic": "the sky fell"}]}), "GuestPanicked", "the sky fell"),
            ("hoards", json!({"do": [{"allocate": 64}]}), "GuestOutOfMemory", "16Mi"),
            ("traps", json!({"do": [{"trap": true}]}), "GuestTrapped", "unreachable"),
            ("recurses", json!({"do": [{"recurse": true}]}), "GuestTrapped", "stack"),
            ("exits", json!({"do": [{"exit": 1}]}), "GuestTrapped", "exit"),
        ],
    );
}

#[test]
fn a_garbage_answer_changes_no_child() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "undeclared"}});
    let mut elsewhere = config_map("elsewhere");
    elsewhere["metadata"]["namespace"] = "default".into();
    let nameless = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}});
    fails_alone(
        json!({}),
        &[
            ("not-json", json!({"children": [{"object": {"$raw": "{oops"}}]}), "InvalidResponse", "JSON"),
            ("bad-status", json!({"status": {"$raw": "[1]"}}), "InvalidResponse", "status"),
            ("nameless", json!({"children": [nameless]}), "InvalidResponse", "name"),
            ("twice", json!({"children": [config_map("x"), config_map("x")]}), "InvalidResponse", "x"),
            ("undeclared", json!({"children": [secret]}), "NotGranted", "Secret"),
            ("elsewhere", json!({"children": [elsewhere]}), "NotGranted", "default"),
        ],
    );
}

#[test]
fn an_answer_past_a_limit_is_refused() {
    let many = json!([{"$times": 10_001, "as": config_map("c${/index}")}]);
    fails_alone(
        json!({"timeout": "2m"}),
        &[
            ("many", json!({"children": many}), "LimitExceeded", "10001 children"),
            ("huge", json!({"status": {"text": {"$text": 17 << 20}}}), "LimitExceeded", "16 MiB"),
            ("deep", json!({"children": [{"object": {"$deep": 100_000}}]}), "InvalidResponse", "64 levels"),
        ],
    );
}

#[test]
fn a_flood_of_logs_is_cut_off() {
    let (ns, host) = Shows::new().limits(json!({"timeout": "2m"})).start("flood");
    let flood = |level| json!({"log": {"level": level, "message": {"$text": 1000}, "times": 2000}});

    ns.create(&show("one", json!({"do": [flood("info"), flood("stdout"), flood("stderr")]})));

    wait_until_ready(&ns, "one");
    host.wait_for_log("xxxxxxxx");
    host.wait_until_at_rest();
    assert!(host.process().output().len() < 500_000, "6 MB of logs were let through");
}

#[test]
fn a_guest_has_no_files_environment_sockets_or_memory_of_other_calls() {
    let ns = Cluster::shared().namespace("isolated");
    let host = Shows::new().on(ns.host()).env("WINDLASS_TEST_CANARY", "visible").start();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();

    for (name, file) in [("first", host.plugin_dir().join("puppet.yaml").to_str().unwrap()), ("second", ".")] {
        let steps = json!([{"file": file}, {"env": true}, {"connect": port}, {"calls": true}]);
        ns.create(&show(name, json!({"do": steps, "status": {"results": {"$get": "/results"}}})));

        let results = &wait_until_ready(&ns, name)["status"]["results"];
        assert!(results["file"]["error"].is_string() && results["connect"]["error"].is_string(), "{results}");
        // The one entry is the fixed program name.
        assert_eq!((&results["env"], &results["calls"]), (&json!(["plugin"]), &json!(1)));
    }
    assert!(listener.accept().is_err());
}
