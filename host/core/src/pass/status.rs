//! The parent's status: the guest's fields, and under managed status the kstatus conditions.

use super::{
    jobs::RUNS_RECORDED,
    write::{Action, Write},
};
use crate::{
    access::{controller::ResolvedController, ownership::Role},
    api::request::Method,
    k8s::{json, managed_fields::Entry, object::Object},
    spec::{
        contract::Problem,
        limits::{MAX_MESSAGE_BYTES, clean_reason},
        manifest::StatusOwner,
    },
};
use serde_json::{Value, json};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// Kubernetes' own bounds for a condition.
const MAX_TYPE_BYTES: usize = 316;
const MAX_REASON_BYTES: usize = 1024;
const MAX_CONDITION_MESSAGE_BYTES: usize = 32 << 10;
pub const HOST_CONDITIONS: [&str; 5] = ["Ready", "Reconciling", "Stalled", "Paused", RUNS_RECORDED];

/// How a pass left its parent.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Ready,
    Reconciling(Problem),
    Stalled(Problem),
    Paused,
}

/// Brings a guest's own conditions within what Kubernetes allows. Those that are within it stay as they are.
pub fn tidy_conditions(status: &mut Value) {
    let is_allowed = |reason: &str| {
        reason.len() <= MAX_REASON_BYTES
            && reason.starts_with(|c: char| c.is_ascii_alphabetic())
            && !reason.ends_with([',', ':'])
            && reason.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c))
    };
    for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::String(reason)) = condition.get_mut("reason")
            && !is_allowed(reason)
        {
            *reason = clean_reason(reason);
        }
        for (field, limit) in [("type", MAX_TYPE_BYTES), ("message", MAX_CONDITION_MESSAGE_BYTES)] {
            if let Some(Value::String(text)) = condition.get_mut(field) {
                *text = json::clip(text, limit);
            }
        }
    }
}

pub struct Report<'a> {
    /// What the guest returned; `None` leaves its fields as they are.
    pub status: Option<&'a Value>,
    pub verdict: &'a Verdict,
    /// The generation that the guest saw, which may be behind the parent's by now.
    pub generation: Option<i64>,
    pub now_ms: u64,
}

impl ResolvedController {
    /// The whole status that the parent should have, or `None` if it already has it.
    pub fn next_status(&self, parent: &Object, report: &Report) -> Option<Value> {
        let current = || Some(parent.tree_at("status")).filter(Value::is_object).unwrap_or_else(json::empty_object);
        let (status, current) = match self.spec.status_owner() {
            StatusOwner::None => return None,
            StatusOwner::Guest => (report.status?.clone(), current()),
            StatusOwner::Managed => {
                let current = current();
                (self.managed_status(parent, &current, report), current)
            }
        };
        let absent = if self.parent.name.is_built_in() { json::is_zero } else { Value::is_null };
        (!json::equal(&status, &current, absent)).then_some(status)
    }

    /// A custom resource's status ignores the UID, so the version keeps it off a namesake.
    pub fn status_write(&self, parent: &Arc<Object>, status: &Value) -> Write {
        let patch = parent.pinned_operations([json!({"op": "add", "path": "/status", "value": status})]);
        let is_rival = |entry: &&Arc<Entry>| entry.is_status() && !self.identity.is_manager(&entry.manager);
        Write {
            subresource: Some("status".into()),
            rival: parent.managed.iter().rfind(is_rival).map(|entry| entry.manager.to_string()),
            ..Write::to(Action::Status, &self.parent, parent, Method::JsonPatch, patch)
        }
    }

    fn managed_status(&self, parent: &Object, current: &Value, report: &Report) -> Value {
        let is_hosts = |condition: &Value| HOST_CONDITIONS.contains(&json::text(&condition["type"]));
        let existing = json::items(&current["conditions"]);
        let places: HashMap<_, _> = existing.iter().enumerate().rev().map(|(at, old)| (&old["type"], at)).collect();
        let stamp = |mut new: Value| {
            let old = places.get(&new["type"]).map(|at| &existing[*at]).filter(|old| old["status"] == new["status"]);
            if new["lastTransitionTime"].is_null() {
                let kept = old.and_then(|old| old.get("lastTransitionTime").cloned());
                new["lastTransitionTime"] = kept.unwrap_or_else(|| timestamp(report.now_ms).into());
            }
            new["observedGeneration"] = json!(report.generation);
            new
        };

        let mut status = report.status.unwrap_or(current).clone();
        let mut conditions: Vec<Value> = vec![];
        if report.status.is_some() {
            let mut claimed = HashSet::new();
            let returned = json::items(&report.status.unwrap_or(current)["conditions"]).iter().rev();
            let returned =
                returned.filter(|new| new["type"].is_string() && !is_hosts(new) && claimed.insert(&new["type"]));
            conditions.extend(returned.cloned().map(stamp));
            conditions.reverse();
            let foreign = Foreign::new(parent, &self.identity.manager(Role::Status));
            for (key, value) in json::members(current).filter(|(key, _)| foreign.has_field(key)) {
                if status.get(key).is_none() {
                    status[key] = value.clone();
                }
            }
            let stays = |old: &&Value| !is_hosts(old) && !claimed.contains(&old["type"]) && foreign.has_condition(old);
            conditions.extend(existing.iter().filter(stays).cloned());
        } else {
            conditions.extend(existing.iter().filter(|old| !is_hosts(old)).cloned());
        }

        let new = |name: &str, holds: &str, problem: &Problem| {
            let message = json::clip(&problem.message, MAX_MESSAGE_BYTES);
            stamp(json!({"type": name, "status": holds, "reason": clean_reason(&problem.reason), "message": message}))
        };
        conditions.extend(match report.verdict {
            Verdict::Ready => vec![new("Ready", "True", &Problem::new("Reconciled", "Everything is in place"))],
            Verdict::Reconciling(why) => vec![new("Ready", "False", why), new("Reconciling", "True", why)],
            Verdict::Stalled(why) => vec![new("Ready", "False", why), new("Stalled", "True", why)],
            Verdict::Paused => {
                let why = Problem::new("Paused", "The windlass.dev/paused annotation is set");
                vec![new("Ready", "Unknown", &why), new("Paused", "True", &why)]
            }
        });
        if self.job_runs(parent).has_any_once() || self.has_lost_runs(parent) {
            let place = format!("What has run once is kept in the annotation {}", self.job_runs_annotation());
            conditions.push(new(RUNS_RECORDED, "True", &Problem::new("Recorded", place)));
        }
        // Known conditions stay where they are, so that order alone never causes a write.
        conditions.sort_by_key(|new| places.get(&new["type"]).copied().unwrap_or(usize::MAX));
        status["conditions"] = conditions.into();
        if *report.verdict != Verdict::Paused {
            status["observedGeneration"] = json!(report.generation);
        }
        json::drop_nulls(&mut status);
        status
    }
}

pub fn timestamp(unix_ms: u64) -> String {
    jiff::Timestamp::from_second((unix_ms / 1000).cast_signed()).unwrap_or_default().to_string()
}

/// The parts of a status that other writers set.
struct Foreign {
    ours: Vec<Arc<Value>>,
    theirs: Vec<Arc<Value>>,
}

impl Foreign {
    fn new(parent: &Object, manager: &str) -> Self {
        let entries = parent.managed.iter().filter(|entry| entry.is_status());
        let trees = |ours: bool| {
            entries.clone().filter(|entry| (&*entry.manager == manager) == ours).map(|entry| entry.tree()).collect()
        };
        Self { ours: trees(true), theirs: trees(false) }
    }

    fn has_field(&self, key: &str) -> bool {
        let owns = |tree: &Arc<Value>| tree["f:status"].get(format!("f:{key}")).is_some();
        self.theirs.iter().any(owns) && !self.ours.iter().any(owns)
    }

    /// Where the schema does not key conditions by type nobody owns one, and all are kept.
    fn has_condition(&self, condition: &Value) -> bool {
        let name = format!("k:{}", json!({"type": condition["type"]}));
        self.ours.iter().all(|tree| tree["f:status"]["f:conditions"][&name].get(".").is_none())
    }
}
