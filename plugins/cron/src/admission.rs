//! A Task's defaults and rules.

use crate::Config;
use crate::api::{FAILED_JOBS_KEPT, SUCCESSFUL_JOBS_KEPT, Task};
use crate::schedule::{parse_cron, parse_zone};
use windlass_sdk::prelude::*;
use windlass_sdk::webhook::{Admission, Findings};

/// A Job's name is a label value, of at most 63 characters, and ends in a dash and a time.
const MAX_NAME: usize = 52;

pub fn default(Task { spec, .. }: &mut Task, _: &Admission<Task, Config>) -> Result<()> {
    spec.concurrency_policy.get_or_insert_default();
    spec.suspend.get_or_insert(false);
    spec.successful_jobs_history_limit.get_or_insert(SUCCESSFUL_JOBS_KEPT);
    spec.failed_jobs_history_limit.get_or_insert(FAILED_JOBS_KEPT);
    Ok(())
}

pub fn validate(task: &Task, _: &Admission<Task, Config>) -> Result<Findings> {
    let (spec, mut findings) = (&task.spec, Findings::default());
    if task.name().len() > MAX_NAME {
        findings.error("metadata.name", format_args!("must be no more than {MAX_NAME} characters"));
    }
    if let Err(why) = parse_cron(&spec.schedule) {
        findings.error("spec.schedule", why);
    }
    if let Err(why) = parse_zone(spec.time_zone.as_deref()) {
        findings.error("spec.timeZone", why);
    }
    for (field, limit) in [
        ("spec.startingDeadlineSeconds", spec.starting_deadline_seconds),
        ("spec.successfulJobsHistoryLimit", spec.successful_jobs_history_limit),
        ("spec.failedJobsHistoryLimit", spec.failed_jobs_history_limit),
    ] {
        if limit.is_some_and(i64::is_negative) {
            findings.error(field, "must not be negative");
        }
    }
    Ok(findings)
}
