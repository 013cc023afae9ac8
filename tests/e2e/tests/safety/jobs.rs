//! A Job that finished and expired has run. Kubernetes' own controller expires them here.

use crate::fixtures::*;
use windlass_e2e::stage::*;

fn expiring(name: &str, image: &str, ttl: i32) -> Value {
    with_spec(job(name, image), json!({"ttlSecondsAfterFinished": ttl}))
}

#[track_caller]
fn finish_and_expire(stage: &Stage, name: &str, succeeded: bool) {
    let run = stage.get("Job", name);
    finish_job(stage, name, succeeded);
    eventually("the Job to expire", || stage.find("Job", name).is_none_or(|job| uid_of(&job) != uid_of(&run)));
}

/// No Job runs again, now or after a restart, and Ready keeps this reason.
#[track_caller]
fn assert_over(stage: &mut Stage, reason: &str) {
    stage.poke("Show", "a");
    assert_eq!(stage.names("Job"), NOTHING);
    stage.wait_for_reason("a", reason);
    stage.assert_no_writes_after_restart();
    assert_eq!(condition(&stage.get("Show", "a"), "Ready")["reason"], reason);
}

#[test]
fn a_job_that_finished_and_expired_does_not_run_again() {
    let mut stage = Stage::start("expired", &managing(&["Job"]));
    let jobs = [("apply", 0), ("create-only", 0), ("recreate", 0), ("apply", 3)];
    let name = |(mode, ttl)| format!("{mode}-{ttl}");
    converge(&stage, json!(jobs.map(|(mode, ttl)| with_mode(mode, expiring(&name((mode, ttl)), "a", ttl)))));
    for job in jobs {
        finish_and_expire(&stage, &name(job), true);
    }
    assert_over(&mut stage, "Reconciled");
}

#[test]
fn a_job_that_finished_and_expired_while_the_host_was_down_does_not_run_again() {
    let mut stage = Stage::start("expired-unseen", &managing(&["Job"]));
    converge(&stage, json!([expiring("j", "a", 0)]));
    stage.host.kill();
    finish_and_expire(&stage, "j", true);
    stage.host.restart();
    assert_over(&mut stage, "Reconciled");
}

#[test]
fn an_expired_job_keeps_the_next_wave_open() {
    let mut stage = Stage::start("expired-wave", &managing(&["Job", "ConfigMap"]));
    let children = |value| json!([expiring("migrate", "a", 0), {"object": config_map("c", value), "wave": 1}]);
    converge(&stage, children("1"));
    assert_eq!(stage.names("ConfigMap"), NOTHING);
    finish_and_expire(&stage, "migrate", true);
    assert_over(&mut stage, "Reconciled");

    converge(&stage, children("2"));
    assert_eq!(stage.names("Job"), NOTHING);
    assert_eq!(stage.get("ConfigMap", "c")["data"]["key"], "2");
}

#[test]
fn an_expired_job_runs_once_more_when_it_changes() {
    let mut stage = Stage::start("expired-changed", &managing(&["Job"]));
    for image in ["one", "two", "one"] {
        converge(&stage, json!([expiring("j", image, 0)]));
        assert_eq!(image_of(&stage.get("Job", "j")), image);
        stage.wait_for_reason("a", "WaitingForChildren");
        finish_and_expire(&stage, "j", true);
        assert_over(&mut stage, "Reconciled");
    }
}

#[test]
fn a_failed_job_that_expired_stays_failed_and_holds_the_next_wave_until_it_changes() {
    let mut stage = Stage::start("expired-failed", &managing(&["Job", "ConfigMap"]));
    let children = |image| json!([expiring("migrate", image, 0), {"object": config_map("c", "1"), "wave": 1}]);
    converge(&stage, children("broken"));
    finish_and_expire(&stage, "migrate", false);
    assert_over(&mut stage, "ChildFailed");
    assert_reported(&stage, "ChildFailed", &["Job migrate"]);
    assert_eq!(stage.names("ConfigMap"), NOTHING);

    converge(&stage, children("fixed"));
    finish_and_expire(&stage, "migrate", true);
    assert_over(&mut stage, "Reconciled");
    assert_eq!(stage.names("ConfigMap"), ["c"]);
}

#[test]
fn a_job_that_was_deleted_and_did_not_expire_is_made_again() {
    let stage = Stage::start("deleted-job", &managing(&["Job"]));
    converge(&stage, json!([expiring("unfinished", "a", 0), expiring("early", "a", 3600), job("lasting", "a")]));
    for name in ["early", "lasting"] {
        finish_job(&stage, name, true);
    }
    stage.poke("Show", "a");

    for old in stage.list("Job") {
        stage.delete("Job", name_of(&old));
        stage.wait_for("Job", name_of(&old), |new| uid_of(new) != uid_of(&old));
    }
    stage.wait_for_reason("a", "WaitingForChildren");
}

#[test]
fn a_job_is_recorded_before_the_pass_goes_on() {
    let (mut stage, proxy) = Stage::proxied("recorded", &managing(&["Job", "ConfigMap"]));
    let cut = proxy.inject(Fault::HoldResponse, |request| request.is_write() && request.name == "after-the-job");
    stage.show("a", json!({"children": [expiring("j", "a", 0), config_map("after-the-job", "1")]}));
    cut.wait_for_hits(1);
    stage.host.kill();
    drop(cut);
    finish_and_expire(&stage, "j", true);
    stage.host.restart();
    assert_over(&mut stage, "Reconciled");
}

#[test]
fn an_expired_job_does_not_run_again_when_its_parent_is_replaced() {
    let mut stage = Stage::start("expired-replaced", &managing(&["Job"]));
    let script = json!({"children": [expiring("j", "a", 0)]});
    stage.settle("a", script.clone());
    finish_and_expire(&stage, "j", true);
    stage.wait_for_reason("a", "Reconciled");
    stage.replace_show("a", script);
    assert_over(&mut stage, "Reconciled");
}
