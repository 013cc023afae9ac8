use super::task;
use crate::plugin;
use std::time::Duration;
use windlass_sdk::jiff::Timestamp;
use windlass_sdk::prelude::*;
use windlass_sdk::testing::{Fake, Output};

/// `end` is the condition that holds; any other than Complete and Failed leaves it active.
fn job(minutes: i64, end: &str) -> Value {
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": format!("report-{minutes}")},
        "status": {"conditions": [{"type": end, "status": "True"}]},
    })
}

fn run(task: &Value, minutes: i64, jobs: &[Value]) -> Output {
    let fake = Fake::new().now(Timestamp::from_millisecond(minutes * 60_000 + 250).unwrap());
    jobs.iter().fold(fake, Fake::child).run_plugin(plugin, "task", task)
}

#[test]
fn nothing_runs_before_the_first_turn() {
    let output = run(&task(json!({})), 45, &[]);
    assert_eq!(output.children, Some(vec![]));
    assert_eq!(output.requeue_after, Some(Duration::from_millis(15 * 60_000 - 250)));
}

#[test]
fn only_the_latest_missed_turn_runs_and_counts_once_its_job_is_seen() {
    let task = task(json!({}));
    let asked = run(&task, 180, &[]);
    assert_eq!(asked.child_names(), ["Job/report-180"]);
    assert_eq!(asked.child("Job", "report-180").options, json!({"runOnce": true}));
    assert_eq!(asked.status["lastScheduleTime"], Value::Null);

    let seen = run(&task, 181, &[job(180, "Suspended")]);
    assert_eq!(seen.child("Job", "report-180").update, Update::Keep);
    assert_eq!(seen.status["lastScheduleTime"], "1970-01-01T03:00:00Z");
    assert_eq!(seen.status["active"], json!(["report-180"]));
}

#[test]
fn a_job_that_is_gone_is_not_made_again() {
    let mut task = task(json!({}));
    let mut stand_in = job(60, "Failed");
    stand_in["metadata"]["annotations"] = json!({"windlass.dev/cleaned-up": "true"});
    let output = run(&task, 61, &[stand_in]);
    assert_eq!(output.children, Some(vec![]));
    task["status"] = output.status;
    assert_eq!(run(&task, 62, &[]).children, Some(vec![]));
}

#[test]
fn the_policy_decides_what_becomes_of_an_active_job() {
    for (policy, wanted) in
        [("Allow", &["Job/report-120", "Job/report-60"][..]), ("Forbid", &["Job/report-60"]), ("Replace", &[])]
    {
        let task = task(json!({"concurrencyPolicy": policy}));
        assert_eq!(run(&task, 120, &[job(60, "Suspended")]).child_names(), wanted);
        assert_eq!(run(&task, 119, &[job(60, "Suspended")]).child_names(), ["Job/report-60"]);
        assert_eq!(run(&task, 121, &[job(60, "Failed")]).child_names(), ["Job/report-120", "Job/report-60"]);
    }
}

#[test]
fn the_newest_finished_jobs_are_kept() {
    let mut jobs = [job(60, "Complete"), job(120, "Failed"), job(180, "Complete"), job(240, "Failed")];
    jobs[2]["status"]["completionTime"] = "1970-01-01T03:07:00Z".into();
    let output = run(&task(json!({"successfulJobsHistoryLimit": 1})), 241, &jobs);
    assert_eq!(output.child_names(), ["Job/report-180", "Job/report-240"]);
    assert_eq!(output.status["lastSuccessfulTime"], "1970-01-01T03:07:00Z");
}

#[test]
fn a_late_or_suspended_run_is_not_started() {
    let strict = task(json!({"startingDeadlineSeconds": 60}));
    assert_eq!(run(&strict, 61, &[]).child_names(), ["Job/report-60"]);
    let late = run(&strict, 62, &[]);
    assert_eq!((late.children, &*late.events[0].reason), (Some(vec![]), "MissedSchedule"));
    let suspended = run(&task(json!({"suspend": true})), 120, &[job(60, "Suspended")]);
    assert_eq!((suspended.child_names(), suspended.requeue_after), (vec!["Job/report-60".into()], None));
}

#[test]
fn a_job_gets_the_ttl_that_its_template_had() {
    let template = json!({"spec": {"ttlSecondsAfterFinished": 30}});
    let made = run(&task(json!({"jobTemplate": template})), 60, &[]);
    let mut finished = job(60, "Complete");
    finished["metadata"] = made.child("Job", "report-60").object["metadata"].clone();
    let output = run(&task(json!({})), 61, &[finished]);
    let patch = output.child("Job", "report-60");
    assert_eq!((patch.update, &patch.object["spec"]), (Update::Merge, &template["spec"]));
}

#[test]
fn a_fixed_time_runs_once_on_the_days_that_the_clocks_change() {
    let task = task(json!({"schedule": "30 2 * * *", "timeZone": "Europe/Berlin"}));
    let minutes = |time: &str| time.parse::<Timestamp>().unwrap().as_second() / 60;
    for (now, turn) in [
        ("2026-03-29T01:00:00Z", "2026-03-29T01:00:00Z"),
        ("2026-10-25T00:30:00Z", "2026-10-25T00:30:00Z"),
        ("2026-10-25T01:30:00Z", "2026-10-25T00:30:00Z"),
    ] {
        assert_eq!(run(&task, minutes(now), &[]).child_names(), [format!("Job/report-{}", minutes(turn))]);
    }
}

#[test]
fn a_day_that_never_comes_needs_no_timer() {
    let output = run(&task(json!({"schedule": "0 0 30 2 *"})), 60, &[]);
    assert_eq!((output.children, output.requeue_after), (Some(vec![]), None));
}
