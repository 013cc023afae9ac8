//! Which of a parent's expiring Jobs, and children with `runOnce`, have run. They are gone afterwards, so an annotation on
//! the parent says so.

use super::{
    desired::Desired,
    write::{Action, Write},
};
use crate::{
    access::controller::ResolvedController,
    api::request::Method,
    k8s::{
        health::condition,
        json,
        key::Key,
        kind::KindName,
        marks::{HASH, JOBS_PREFIX, OPTIONS, RESTORED, is_record},
        object::Object,
        quirks,
    },
    spec::manifest::StatusOwner,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

/// The TTL controller's clock may be this far ahead of ours.
const CLOCK_SKEW_SECONDS: i64 = 60;
/// A guest may stop listing a child because it has run, and must go on seeing that.
const MAX_UNLISTED_RUNS: usize = 64;
/// A parent's status outlasts a replace, so this condition tells a host that was down that there was a record.
pub const RUNS_RECORDED: &str = "windlass.dev/RunsRecorded";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Started,
    Complete,
    Failed,
    /// It was deleted before its end.
    Interrupted,
    /// It, or its record, went unseen.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    hash: String,
    pub state: State,
    /// Unix time. A Job that is gone before then was deleted by someone. For `runOnce`, when it was created.
    expires: i64,
    /// Set for `runOnce`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    labels: Option<BTreeMap<Box<str>, Box<str>>>,
}

/// A run's name in the record.
pub fn id(kind: &KindName, key: &Key) -> String {
    if quirks::expires(kind) { key.to_string() } else { format!("{}:{key}", kind.kind) }
}

fn parse_id(id: &str) -> Option<(KindName, Key)> {
    let job = (KindName::new("batch/v1", "Job"), id);
    let (kind, key) = id.strip_prefix("Pod:").map_or(job, |key| (KindName::new("v1", "Pod"), key));
    key.split_once('/').map(|(namespace, name)| (kind, Key::new(namespace, name)))
}

fn seconds(time: &Value) -> Option<i64> {
    Some(json::text(time).parse::<jiff::Timestamp>().ok()?.as_second())
}

/// How a Job ended, and the condition that says so.
fn end_of(status: &Value) -> Option<(State, &Value)> {
    let ended = |(name, state)| Some((state, condition(status, name).filter(|end| end["status"] == "True")?));
    [("Complete", State::Complete), ("Failed", State::Failed)].into_iter().find_map(ended)
}

pub fn state_of(job_or_pod: &Object) -> State {
    let status = job_or_pod.tree_at("status");
    match json::text(&status["phase"]) {
        "Succeeded" => State::Complete,
        "Failed" => State::Failed,
        _ => end_of(&status).map_or(State::Started, |(state, _)| state),
    }
}

pub fn may_be_recorded(create: &Write) -> bool {
    quirks::expires(&create.kind.name)
        || json::text(&create.body["metadata"]["annotations"][OPTIONS]).contains("runOnce")
}

pub fn is_recorded(kind: &KindName, object: &Object) -> bool {
    object.marks.runs_once
        || (quirks::expires(kind) && object.read_at("spec.ttlSecondsAfterFinished", |_| ()).is_some())
}

impl Run {
    /// `None` for a Job with no TTL. `hash` stands in for that of one that was adopted.
    pub fn of(job: &Object, hash: impl FnOnce() -> String) -> Option<Self> {
        let value = job.value();
        let ttl = value["spec"]["ttlSecondsAfterFinished"].as_i64()?;
        let created = seconds(&value["metadata"]["creationTimestamp"]).unwrap_or(0);
        let (state, since) = end_of(&value["status"]).map_or((State::Started, created), |(state, end)| {
            let ended = seconds(&end["lastTransitionTime"]).or(seconds(&value["status"]["completionTime"]));
            (state, ended.unwrap_or(created) - CLOCK_SKEW_SECONDS)
        });
        Some(Self {
            hash: job.marks.hash.as_deref().map_or_else(hash, Into::into),
            state,
            expires: since.saturating_add(ttl),
            labels: None,
        })
    }

    /// `None` for a child without `runOnce`.
    fn once(child: &Object) -> Option<Self> {
        Some(Self {
            hash: child.marks.hash.as_deref().filter(|_| child.marks.runs_once)?.into(),
            state: state_of(child),
            expires: seconds(&child.tree_at("metadata.creationTimestamp")).unwrap_or(0),
            labels: Some(child.labels.iter().map(|(key, value)| ((**key).into(), value.clone())).collect()),
        })
    }

    /// Of a child with `runOnce` that may have run.
    pub fn unknown(desired: &Desired) -> Self {
        let labels = serde_json::from_value(desired.content["metadata"]["labels"].clone()).unwrap_or_default();
        Self { hash: desired.hash(), state: State::Unknown, expires: 0, labels: Some(labels) }
    }

    pub fn is_once(&self) -> bool {
        self.labels.is_some()
    }

    pub fn is_of(&self, desired: &Desired) -> bool {
        self.hash == desired.hash()
    }

    /// What a guest is shown of a child that is gone.
    fn stand_in(&self, kind: &KindName, key: &Key) -> Option<Object> {
        let (condition, phase) =
            if self.state == State::Complete { ("Complete", "Succeeded") } else { ("Failed", "Failed") };
        let status = match quirks::expires(kind) {
            true => json!({
                phase.to_lowercase(): 1, "conditions": [{"type": condition, "status": "True", "reason": self.state}],
            }),
            false => json!({"phase": phase, "reason": self.state}),
        };
        let metadata = json!({
            "name": key.name, "namespace": key.namespace, "labels": self.labels,
            "annotations": {"windlass.dev/cleaned-up": "true", HASH: self.hash},
        });
        Object::parse(&json!({"metadata": metadata, "status": status}).to_string(), kind).ok()
    }

    /// Whether this run accounts for the absence of the Job with this hash.
    pub fn has_expired(&self, hash: &str, now_ms: u64) -> bool {
        self.hash == hash && (now_ms / 1000).cast_signed() >= self.expires
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobRuns {
    /// The parent's UID, since a copy of the parent has run nothing. One that Velero restored has.
    uid: Box<str>,
    runs: BTreeMap<String, Run>,
}

impl JobRuns {
    pub fn get(&self, id: &str) -> Option<&Run> {
        self.runs.get(id)
    }

    pub fn insert(&mut self, id: String, run: Run) {
        self.runs.insert(id, run);
    }

    pub fn has_any_once(&self) -> bool {
        self.runs.values().any(Run::is_once)
    }

    pub fn keep_expiring_of(&mut self, stored: &Self) {
        for (id, run) in stored.runs.iter().filter(|(_, run)| !run.is_once()) {
            self.runs.entry(id.clone()).or_insert_with(|| run.clone());
        }
    }

    /// Forgets the oldest, and those that the plugin calls off.
    pub fn forget_unlisted(&mut self, listed: &HashSet<String>) {
        self.runs.retain(|id, run| listed.contains(id) || run.state != State::Started);
        let unlisted = self.runs.iter().filter(|(id, _)| !listed.contains(*id));
        let mut unlisted: Vec<_> = unlisted.map(|(id, run)| (run.expires, id.clone())).collect();
        unlisted.sort();
        unlisted.iter().rev().skip(MAX_UNLISTED_RUNS).for_each(|(_, id)| drop(self.runs.remove(id)));
    }

    /// The children of a kind, with a stand-in for each that has run once and is gone.
    pub fn with_stand_ins(&self, kind: &KindName, children: &[Arc<Object>]) -> Vec<Arc<Object>> {
        let stand_in = |(id, run): (&String, &Run)| {
            let (_, key) = parse_id(id).filter(|(of, _)| of == kind)?;
            children.binary_search_by(|child| child.key.cmp(&key)).err()?;
            run.stand_in(kind, &key).map(Arc::new)
        };
        let mut all: Vec<_> = self.runs.iter().filter_map(stand_in).chain(children.iter().cloned()).collect();
        all.sort_by(|a, b| a.key.cmp(&b.key));
        all
    }
}

/// The parent as a guest is given it. One that copied a record into a Job would change the Job by running it.
pub fn without_records(parent: &Object) -> Arc<str> {
    if !parent.marks.has_job_runs && !parent.marks.has_members && !parent.marks.has_rerun {
        return parent.text.shared();
    }
    let mut value = parent.value();
    if let Some(annotations) = value.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !is_record(key));
        if annotations.is_empty() {
            json::remove(&mut value, "/metadata/annotations");
        }
    }
    value.to_string().into()
}

fn says_runs_are_recorded(parent: &Object) -> bool {
    parent.read_at("status", |status| status.contains(RUNS_RECORDED)) == Some(true)
        && condition(&parent.tree_at("status"), RUNS_RECORDED).is_some()
}

impl ResolvedController {
    pub(super) fn has_lost_runs(&self, parent: &Object) -> bool {
        self.spec.status_owner() == StatusOwner::Managed
            && says_runs_are_recorded(parent)
            && parent.tree_at("metadata.annotations").get(self.job_runs_annotation()).is_none()
    }

    pub(super) fn job_runs_annotation(&self) -> String {
        format!("{JOBS_PREFIX}{}.{}", self.identity.plugin, self.identity.controller)
    }

    pub(super) fn job_runs(&self, parent: &Object) -> JobRuns {
        let read = || {
            let annotations = parent.tree_at("metadata.annotations");
            serde_json::from_str::<JobRuns>(annotations[self.job_runs_annotation()].as_str()?).ok()
        };
        let is_its_own = |found: &JobRuns| found.uid == parent.uid || parent.label(RESTORED).is_some();
        parent.marks.has_job_runs.then(read).flatten().filter(is_its_own).unwrap_or_default()
    }

    /// The runs of children with `runOnce` as they now stand. `departed` were seen to be deleted.
    pub fn runs_once(
        &self,
        parent: &Object,
        observed: &[Vec<Arc<Object>>],
        departed: &HashMap<Key, Arc<Object>>,
    ) -> JobRuns {
        let mut known = self.job_runs(parent);
        known.runs.retain(|_, run| run.is_once());
        let unless_ended =
            |run: &mut Run, state| run.state = if run.state == State::Started { state } else { run.state };
        known.runs.values_mut().for_each(|run| unless_ended(run, State::Unknown));
        for child in departed.values() {
            let Some((mut run, kind)) = Run::once(child).zip(KindName::of(&child.value())) else { continue };
            unless_ended(&mut run, State::Interrupted);
            known.insert(id(&kind, &child.key), run);
        }
        for (kind, children) in self.children.iter().zip(observed) {
            let run = |child: &Arc<Object>| Run::once(child).map(|run| (id(&kind.kind.name, &child.key), run));
            known.runs.extend(children.iter().filter_map(run));
        }
        known
    }

    /// Adds a Job that has just been created, which may finish and expire before the next pass.
    pub fn record_new_job(&self, parent: &Arc<Object>, kind: &KindName, job: &Object) -> Option<Write> {
        let (stored, mut next) = (self.job_runs(parent), self.job_runs(parent));
        next.insert(id(kind, &job.key), Run::once(job).or_else(|| Run::of(job, String::new))?);
        self.record_job_runs(parent, &stored, next)
    }

    pub(super) fn record_job_runs(&self, parent: &Arc<Object>, stored: &JobRuns, next: JobRuns) -> Option<Write> {
        if next.runs == stored.runs {
            return None;
        }
        // An empty record must not pass for a lost one.
        let is_kept = !next.runs.is_empty() || (stored.has_any_once() && self.selects(parent));
        let text = is_kept.then(|| json!(JobRuns { uid: parent.uid.clone(), ..next }).to_string());
        let patch = json!({"metadata": {"uid": parent.uid, "annotations": {self.job_runs_annotation(): text}}});
        Some(Write::to(Action::Mark, &self.parent, parent, Method::MergePatch, patch))
    }
}
