//! The Task kind, whose two versions differ only in the type of the schedule.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_sdk::prelude::*;
use windlass_sdk::serde_json::Map;

pub const SUCCESSFUL_JOBS_KEPT: i64 = 3;
pub const FAILED_JOBS_KEPT: i64 = 1;

/// In v1, the hub.
pub type Task = Object<Spec<String>>;
pub type TaskV2 = Object<Spec<Fields>>;

/// Runs a Job on a schedule.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec<Schedule> {
    /// When to run, in cron's notation.
    #[schemars(length(max = 1024))]
    pub schedule: Schedule,
    /// The zone of the schedule, such as Europe/Berlin. The default is UTC.
    pub time_zone: Option<String>,
    /// Whether to start no more Jobs. Those that are running go on.
    pub suspend: Option<bool>,
    /// A run that cannot start within this time of its turn is skipped.
    pub starting_deadline_seconds: Option<i64>,
    /// What to do when a run is due while an earlier one is active.
    pub concurrency_policy: Option<Concurrency>,
    /// How many completed Jobs to keep. The default is 3.
    pub successful_jobs_history_limit: Option<i64>,
    /// How many failed Jobs to keep. The default is 1.
    pub failed_jobs_history_limit: Option<i64>,
    pub job_template: JobTemplate,
}

/// The five fields of a cron schedule. One that is absent means `*`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    /// 0 to 59.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(max = 1024))]
    pub minute: Option<String>,
    /// 0 to 23.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(max = 1024))]
    pub hour: Option<String>,
    /// 1 to 31.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(max = 1024))]
    pub day_of_month: Option<String>,
    /// 1 to 12, or JAN to DEC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(max = 1024))]
    pub month: Option<String>,
    /// 0 to 6, or SUN to SAT.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(max = 1024))]
    pub day_of_week: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Concurrency {
    #[default]
    Allow,
    Forbid,
    Replace,
}

/// A batch/v1 JobTemplateSpec.
// Free-form, so that a field that only a newer cluster has survives conversion and reaches the Job.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct JobTemplate {
    /// Each Job gets its labels and annotations.
    pub metadata: Option<Map<String, Value>>,
    /// A batch/v1 JobSpec.
    pub spec: Map<String, Value>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The turn of the latest Job that was created.
    #[schemars(extend("format" = "date-time"))]
    pub last_schedule_time: Option<String>,
    /// When a Job last completed.
    #[schemars(extend("format" = "date-time"))]
    pub last_successful_time: Option<String>,
    /// The names of the Jobs that have not finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<String>,
}

impl<Schedule> Spec<Schedule> {
    pub fn with_schedule<Other>(self, schedule: Other) -> Spec<Other> {
        Spec {
            schedule,
            time_zone: self.time_zone,
            suspend: self.suspend,
            starting_deadline_seconds: self.starting_deadline_seconds,
            concurrency_policy: self.concurrency_policy,
            successful_jobs_history_limit: self.successful_jobs_history_limit,
            failed_jobs_history_limit: self.failed_jobs_history_limit,
            job_template: self.job_template,
        }
    }
}

fn columns(crd: Crd) -> Crd {
    crd.column("Schedule", "string", ".spec.schedule").column("Suspend", "boolean", ".spec.suspend").column(
        "Last Schedule",
        "date",
        ".status.lastScheduleTime",
    )
}

impl CustomResource for Spec<String> {
    const API_VERSION: &str = "cron.windlass.dev/v1";
    const KIND: &str = "Task";
    type Status = Status;

    fn crd(crd: Crd) -> Crd {
        columns(crd)
    }
}

impl CustomResource for Spec<Fields> {
    const API_VERSION: &str = "cron.windlass.dev/v2";
    const KIND: &str = "Task";
    type Status = Status;

    fn crd(crd: Crd) -> Crd {
        columns(crd)
    }
}
