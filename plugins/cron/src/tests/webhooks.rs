use super::{V1, V2, task};
use crate::plugin;
use windlass_sdk::prelude::*;
use windlass_sdk::testing::{Fake, Request};

fn scheduled(version: &str, schedule: Value) -> Value {
    let mut task = task(json!({"schedule": schedule, "jobTemplate": {"spec": {"future": [1, null, {"a": null}]}}}));
    task["apiVersion"] = version.into();
    task["status"] = json!({"active": ["report-60"]});
    task
}

fn convert(task: &Value, to: &str) -> Value {
    Fake::new().run_convert(plugin, task, to).unwrap()
}

fn faults(task: Value) -> Vec<String> {
    let findings = Fake::new().run_validate(plugin, Request::create(task)).unwrap();
    findings.errors.into_iter().map(|error| error.field).collect()
}

#[test]
fn the_config_chooses_the_storage_version() {
    for (config, stored) in [(json!({}), [true, false]), (json!({"storage": "v2"}), [false, true])] {
        let manifest = Fake::new().config(config).manifest(plugin).unwrap();
        let versions = &manifest["crds"][0]["spec"]["versions"];
        assert_eq!([0, 1].map(|at| versions[at]["storage"] == true), stored);
        let schedule = &versions[1]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["schedule"];
        assert_eq!((schedule.get("required"), schedule.get("maxLength")), (None, None));
    }
}

#[test]
fn defaults_fill_in_only_what_is_missing() {
    let defaulted = Fake::new().run_default(plugin, Request::create(task(json!({"failedJobsHistoryLimit": 0}))));
    let wanted = json!({
        "concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 0,
    });
    assert_eq!(defaulted.unwrap(), task(wanted));
}

#[test]
fn each_fault_names_its_field() {
    let mut bad = task(json!({"schedule": "", "timeZone": "europe/berlin", "failedJobsHistoryLimit": -1}));
    bad["metadata"]["name"] = "n".repeat(53).into();
    assert_eq!(faults(bad), ["metadata.name", "spec.schedule", "spec.timeZone", "spec.failedJobsHistoryLimit"]);
    assert_eq!(faults(task(json!({"timeZone": "UTC"}))), [""; 0]);
}

#[test]
fn a_schedule_is_what_a_cron_job_takes() {
    for good in ["@hourly", "@weekly", "? * * * */7", " 5/10  1-3,7 ? jul WED"] {
        assert_eq!(faults(task(json!({"schedule": good}))), [""; 0], "{good}");
    }
    for bad in [
        "* * * *",
        "* * * * * *",
        "60 * * * *",
        "*/0 * * * *",
        "0 0 L * *",
        "0 0 * * 5#2",
        "0 0 * * 7",
        "0 0 * * mon-sun",
        "@every 1h",
        "é",
    ] {
        assert_eq!(faults(task(json!({"schedule": bad}))), ["spec.schedule"], "{bad}");
    }
    let shifted = convert(&scheduled(V2, json!({"minute": "", "hour": "1 2"})), V1);
    assert_eq!(faults(shifted), ["spec.schedule"]);
}

#[test]
fn a_plain_schedule_needs_no_annotation() {
    let (v1, v2) = (scheduled(V1, json!("*/5 * * * *")), scheduled(V2, json!({"minute": "*/5"})));
    assert_eq!(convert(&v1, V2), v2);
    assert_eq!(convert(&v2, V1), v1);
}

#[test]
fn any_schedule_survives_a_round_trip() {
    let texts =
        ["@hourly", " 1  2\t3 4 5\n", "", "*", "nonsense", "* * * * *", "1 2 3 4 5 6", "\"\" * * * *", "null é"];
    for text in texts {
        let v1 = scheduled(V1, json!(text));
        assert_eq!(convert(&convert(&v1, V2), V1), v1);
        for other in texts {
            let v2 = scheduled(V2, json!({"minute": text, "dayOfWeek": other}));
            assert_eq!(convert(&convert(&v2, V1), V2), v2);
        }
    }
}

#[test]
fn an_edit_wins_over_the_annotation() {
    let mut v2 = convert(&scheduled(V1, json!("@daily")), V2);
    v2["spec"]["schedule"]["hour"] = "6".into();
    assert_eq!(convert(&v2, V1), scheduled(V1, json!("0 6 * * *")));

    let mut v1 = convert(&scheduled(V2, json!({"minute": "*"})), V1);
    v1["spec"]["schedule"] = "7 * * * *".into();
    assert_eq!(convert(&v1, V2), scheduled(V2, json!({"minute": "7"})));
}
