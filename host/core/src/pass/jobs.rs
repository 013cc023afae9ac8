//! Which of a parent's expiring Jobs have run. The Job is gone afterwards, so an annotation on the parent says so.

use super::write::{Action, Write};
use crate::{
    access::controller::ResolvedController,
    api::request::Method,
    k8s::{health::condition, json, key::Key, kind::KindName, marks::JOBS_PREFIX, object::Object, quirks},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};

/// The TTL controller's clock may be this far ahead of ours.
const CLOCK_SKEW_SECONDS: i64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Started,
    Complete,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    hash: String,
    pub state: State,
    /// Unix time. A Job that is gone before then was deleted by someone.
    expires: i64,
}

pub fn has_ttl(kind: &KindName, object: &Object) -> bool {
    quirks::expires(kind) && json::raw::at(&object.json, "spec.ttlSecondsAfterFinished").is_some()
}

impl Run {
    /// `None` for a Job with no TTL. `hash` stands in for that of one that was adopted.
    pub fn of(job: &Object, hash: impl FnOnce() -> String) -> Option<Self> {
        let value = job.value();
        let ttl = value["spec"]["ttlSecondsAfterFinished"].as_i64()?;
        let time = |time: &Value| Some(json::text(time).parse::<jiff::Timestamp>().ok()?.as_second());
        let ended = |(name, state)| Some((state, condition(&value["status"], name).filter(|c| c["status"] == "True")?));
        let created = time(&value["metadata"]["creationTimestamp"]).unwrap_or(0);
        let (state, since) =
            match [("Complete", State::Complete), ("Failed", State::Failed)].into_iter().find_map(ended) {
                Some((state, end)) => (
                    state,
                    time(&end["lastTransitionTime"]).or(time(&value["status"]["completionTime"])).unwrap_or(created)
                        - CLOCK_SKEW_SECONDS,
                ),
                None => (State::Started, created),
            };
        Some(Self {
            hash: job.marks.hash.as_deref().map_or_else(hash, Into::into),
            state,
            expires: since.saturating_add(ttl),
        })
    }

    /// Whether this run accounts for the absence of the Job with this hash.
    pub fn has_expired(&self, hash: &str, now_ms: u64) -> bool {
        self.hash == hash && (now_ms / 1000).cast_signed() >= self.expires
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobRuns {
    /// The parent's UID, since a copy of the parent has run nothing.
    uid: Box<str>,
    runs: BTreeMap<String, Run>,
}

impl JobRuns {
    pub fn get(&self, job: &Key) -> Option<&Run> {
        self.runs.get(&job.to_string())
    }

    pub fn insert(&mut self, job: &Key, run: Run) {
        self.runs.insert(job.to_string(), run);
    }
}

/// The parent as a guest is given it. One that copied the record into a Job would change the Job by running it.
pub fn without_job_runs(parent: &Object) -> Arc<str> {
    if !parent.marks.has_job_runs {
        return parent.json.clone();
    }
    let mut value = parent.value();
    if let Some(annotations) = value.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !key.starts_with(JOBS_PREFIX));
        if annotations.is_empty() {
            json::remove(&mut value, "/metadata/annotations");
        }
    }
    value.to_string().into()
}

impl ResolvedController {
    pub(super) fn job_runs_annotation(&self) -> String {
        format!("{JOBS_PREFIX}{}.{}", self.identity.plugin, self.identity.controller)
    }

    pub(super) fn job_runs(&self, parent: &Object) -> JobRuns {
        let read = || {
            let annotations = json::raw::tree_at(&parent.json, "metadata.annotations");
            serde_json::from_str::<JobRuns>(annotations[self.job_runs_annotation()].as_str()?).ok()
        };
        parent.marks.has_job_runs.then(read).flatten().filter(|found| found.uid == parent.uid).unwrap_or_default()
    }

    /// Adds a Job that has just been created, which may finish and expire before the next pass.
    pub fn record_new_job(&self, parent: &Arc<Object>, job: &Object) -> Option<Write> {
        let (stored, mut next) = (self.job_runs(parent), self.job_runs(parent));
        next.insert(&job.key, Run::of(job, String::new)?);
        self.record_job_runs(parent, &stored, next)
    }

    pub(super) fn record_job_runs(&self, parent: &Arc<Object>, stored: &JobRuns, next: JobRuns) -> Option<Write> {
        if next.runs == stored.runs {
            return None;
        }
        let text = (!next.runs.is_empty()).then(|| json!(JobRuns { uid: parent.uid.clone(), ..next }).to_string());
        let patch = json!({"metadata": {"uid": parent.uid, "annotations": {self.job_runs_annotation(): text}}});
        Some(Write::to(Action::Mark, &self.parent, parent, Method::MergePatch, patch))
    }
}
