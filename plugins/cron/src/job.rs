//! A Task's Jobs: making one, and reading one back. Times are Unix seconds.

use crate::api::Task;
use serde::Deserialize;
use windlass_sdk::k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use windlass_sdk::prelude::*;

/// The host holds back the TTL of a Job that runs once, and the template may have changed by the time that it ends.
const TTL: &str = "cron.windlass.dev/ttl-seconds";
const CLEANED_UP: &str = "windlass.dev/cleaned-up";

/// A Job, or the host's stand-in for one that is gone.
#[derive(Deserialize)]
pub struct Job {
    metadata: ObjectMeta,
    #[serde(default)]
    status: JobStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JobStatus {
    conditions: Vec<Value>,
    completion_time: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Active,
    Complete,
    Failed,
}

impl Resource for Job {
    const API_VERSION: &str = "batch/v1";
    const KIND: &str = "Job";

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

/// The Job for one turn. With `run_once` the host remembers it, even if it is gone before the next pass.
pub fn create(task: &Task, turn: i64) -> Child {
    let template = &task.spec.job_template;
    let marks = |key| template.metadata.as_ref().and_then(|metadata| metadata.get(key)?.as_object());
    let name = format!("{}-{}", task.name(), turn / 60);
    let mut metadata = json!({"name": name, "labels": marks("labels"), "annotations": marks("annotations")});
    if let Some(ttl) = template.spec.get("ttlSecondsAfterFinished").and_then(Value::as_u64) {
        metadata["annotations"][TTL] = ttl.to_string().into();
    }
    let job = json!({"apiVersion": Job::API_VERSION, "kind": Job::KIND, "metadata": metadata, "spec": template.spec});
    Child::new(job).update(Update::CreateOnly).run_once()
}

impl Job {
    /// The time for which it was scheduled.
    pub fn turn(&self) -> Option<i64> {
        let (_, minutes) = self.name().rsplit_once('-')?;
        minutes.parse::<i32>().ok().map(|minutes| i64::from(minutes) * 60)
    }

    pub fn state(&self) -> State {
        let holds =
            |name: &str| self.status.conditions.iter().any(|one| one["type"] == name && one["status"] == "True");
        match (holds("Complete"), holds("Failed")) {
            (true, _) => State::Complete,
            (_, true) => State::Failed,
            _ => State::Active,
        }
    }

    /// When it completed. A stand-in does not say, so its turn must do.
    pub fn success(&self) -> Option<i64> {
        let time = self.status.completion_time.as_ref().map(|time| time.0.as_second()).or(self.turn());
        time.filter(|_| self.state() == State::Complete)
    }

    pub fn is_gone_or_going(&self) -> bool {
        self.annotation(CLEANED_UP).is_some() || self.metadata.deletion_timestamp.is_some()
    }

    /// Leaves it as it is, but for its TTL once it has finished.
    pub fn keep(&self) -> Child {
        let ttl = self.annotation(TTL).and_then(|ttl| ttl.parse::<u64>().ok());
        let Some(ttl) = ttl.filter(|_| self.state() != State::Active) else { return Child::keep(self) };
        let patch = json!({
            "apiVersion": Self::API_VERSION, "kind": Self::KIND,
            "metadata": {"name": self.name()}, "spec": {"ttlSecondsAfterFinished": ttl},
        });
        Child::new(patch).update(Update::Merge).run_once()
    }
}
