use crate::fixtures::*;
use windlass_e2e::stage::*;

fn once(object: Value) -> Value {
    with_options(object, json!({"runOnce": true}))
}

fn migration(image: &str) -> Value {
    once(merged(job("migrate", image), json!({"spec": {"ttlSecondsAfterFinished": 0}})))
}

/// The status has the Jobs and Pods as the guest sees them.
fn script(children: Value) -> Value {
    let seen = json!([{"$each": "/reads/jobs", "as": "${/item/status/conditions/0/type}"}, {"$each": "/reads/pods", "as": "${/item/status/phase}"}]);
    let reads = json!({"jobs": {"children": kind("Job")}, "pods": {"children": kind("Pod")}});
    json!({"reads": reads, "children": children, "status": {"seen": seen}})
}

#[test]
fn a_job_runs_once_for_each_content_though_the_host_dies_as_it_is_made() {
    let (mut stage, proxy) = Stage::proxied("once", &managing(&["Job", "Pod"]));
    kill_during(&stage, &proxy, "migrate", || drop(stage.show("a", script(json!([migration("one")])))));
    stage.wait_for("Job", "migrate", |job| job["spec"]["ttlSecondsAfterFinished"].is_null());
    finish_job(&stage, "migrate", true);
    stage.host.restart();
    stage.wait_until_gone("Job", "migrate");
    stage.wait_for_status("a", "seen", json!(["Complete"]));
    stage.wait_for_reason("a", "Reconciled");
    stage.assert_no_writes_after_restart();

    for children in [json!([]), json!([migration("one")])] {
        let show = stage.settle("a", script(children));
        assert_eq!((&show["status"]["seen"], stage.list("Job").len()), (&json!(["Complete"]), 0));
    }

    stage.settle("a", script(json!([migration("two")])));
    finish_job(&stage, "migrate", false);
    stage.wait_until_gone("Job", "migrate");
    stage.wait_for_status("a", "seen", json!(["Failed"]));
    assert_reported(&stage, "ChildFailed", &["Job migrate: failed, and is gone"]);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_pod_is_done_when_it_has_succeeded_and_one_that_went_unseen_is_not() {
    let mut stage = Stage::start("once-pod", &managing(&["Job", "Pod", "ConfigMap"]));
    let children = |image| script(json!([once(pod("p", image)), {"object": config_map("after", image), "wave": 1}]));
    stage.settle("a", children("one"));
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    stage.patch("Pod", "p/status", &json!({"status": running}));
    assert_reported(&stage, "WaitingForChildren", &["Pod p: not complete"]);
    stage.patch("Pod", "p/status", &json!({"status": {"phase": "Succeeded"}}));
    stage.delete("Pod", "p");
    stage.wait_for_reason("a", "Reconciled");
    stage.assert_no_writes_after_restart();
    assert_eq!(stage.get("Show", "a")["status"]["seen"], json!(["Succeeded"]));

    stage.settle("a", children("two"));
    stage.host.kill();
    stage.delete("Pod", "p");
    stage.host.restart();
    assert_reported(&stage, "ChildFailed", &["its result is unknown", "jobs.windlass.dev/puppet.main"]);
    assert_eq!((stage.list("Pod").len(), &stage.get("ConfigMap", "after")["data"]["key"]), (0, &json!("one")));

    let record = stage.get("Show", "a")["metadata"]["annotations"]["jobs.windlass.dev/puppet.main"].take();
    let record = record.as_str().unwrap().replace("Unknown", "Complete");
    stage.patch("Show", "a", &json!({"metadata": {"annotations": {"jobs.windlass.dev/puppet.main": record}}}));
    stage.wait_for("ConfigMap", "after", |map| map["data"]["key"] == "two");
}

#[test]
fn an_option_that_is_unknown_or_does_not_fit_is_named() {
    let stage = Stage::start("options", &managing(&["ConfigMap", "Secret"]));
    let (map, secret) = (config_map("c", "1"), object("Secret", "s", json!({})));
    for (child, options, words) in [
        (&map, json!({"runTwice": true}), "the unknown key \"runTwice\""),
        (&map, json!({"keepNulls": "yes"}), "keepNulls"),
        (&map, json!({"runOnce": true}), "for Jobs and Pods"),
        (&map, json!({"duringTeardown": true}), "needs a finalizer"),
        (&map, json!({"rolling": {"group": "g", "maxUnavailable": 0}}), "rolling.maxUnavailable"),
        (&secret, json!({"rolling": {"group": "g"}}), "not for Secrets"),
        (&secret, json!({"guards": ["Pod/p"]}), "guards \"Pod\""),
    ] {
        stage.show("a", json!({"children": [with_options(child.clone(), options)]}));
        assert_reported(&stage, "InvalidResponse", &[words]);
    }
}

#[test]
fn an_adopted_job_counts_as_the_run_only_if_it_has_the_same_content() {
    let stage = Stage::start("adopted", &managing(&["Job"]));
    let [same, other] = ["same", "other"].map(|name| stage.create(&job(name, "old")));
    let children = [job("same", "old"), job("other", "new")].map(|job| with_options(job, json!({"runOnce": true})));
    stage.show("a", json!({"children": children}));
    stage.wait_for_reason("a", "ChildConflict");
    let preview = stage.host.command(&["adopt", "show/a", "--dry-run"]).run().success();
    assert!(preview.contains("recreate Job") && !preview.contains("ownerReferences"), "{preview}");
    stage.host.command(&["adopt", "show/a"]).run().success();
    stage.wait_for("Job", "other", |job| uid_of(job) != uid_of(&other));
    stage.host.wait_until_at_rest();
    assert_eq!(uid_of(&stage.get("Job", "same")), uid_of(&same));
}

#[test]
fn a_job_that_is_gone_does_not_run_again_when_its_parent_is_replaced_with_the_host_up_or_down() {
    const RECORD: &str = "jobs.windlass.dev/puppet.main";
    let mut stage = Stage::start("once-replaced", &managing(&["Job", "Pod"]));
    let same = script(json!([migration("one")]));
    stage.settle("a", same.clone());
    finish_job(&stage, "migrate", true);
    stage.wait_until_gone("Job", "migrate");
    stage.wait_for_reason("a", "Reconciled");
    let (record, jobs) = (stage.get("Show", "a")["metadata"]["annotations"][RECORD].take(), stage.watch("Job"));

    stage.replace_show("a", same.clone());
    stage.wait_for("Show", "a", |show| show["metadata"]["annotations"][RECORD] == record);
    stage.assert_no_writes_after_restart();
    stage.wait_for_reason("a", "Reconciled");

    stage.host.kill();
    stage.replace_show("a", same);
    stage.host.restart();
    assert_reported(&stage, "ChildFailed", &["Job migrate", "its result is unknown"]);
    stage.assert_no_writes_after_restart();
    assert_eq!(json!(jobs.drain()), json!([]));

    stage.patch("Show", "a", &json!({"metadata": {"annotations": {RECORD: "{}"}}}));
    stage.wait_for("Job", "migrate", |_| true);
}

#[test]
fn a_stand_in_has_the_labels_and_the_hash_of_the_content_that_ran() {
    let stage = Stage::start("stand-in", &managing(&["Job"]));
    let child = once(labelled(json!({"schema": "7"}), job("migrate", "one")));
    let seen = json!({"$each": "/reads/jobs", "as": {"$get": "/item/metadata"}});
    stage.settle(
        "a",
        json!({"reads": {"jobs": {"children": kind("Job")}}, "children": [child], "status": {"seen": seen}}),
    );
    let ran = stage.get("Job", "migrate");
    finish_job(&stage, "migrate", true);
    stage.wait_for_reason("a", "Reconciled");
    stage.delete("Job", "migrate");
    let is_stand_in = |show: &Value| show["status"]["seen"][0]["annotations"]["windlass.dev/cleaned-up"] == "true";
    let seen = stage.wait_for("Show", "a", is_stand_in)["status"]["seen"][0].take();
    assert_eq!(seen["labels"]["schema"], "7");
    assert_eq!(seen["annotations"]["windlass.dev/hash"], ran["metadata"]["annotations"]["windlass.dev/hash"]);
}
