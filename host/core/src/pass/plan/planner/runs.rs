//! Jobs and Pods that are gone because they have run, and the record of them.

use super::{Planner, waves::Step};
use crate::{
    k8s::{health::Health, object::Object, quirks},
    pass::{
        desired::Desired,
        jobs::{self, Run, State},
        plan::Observed,
    },
    spec::contract::Phase,
};
use std::sync::Arc;

impl<O: Observed> Planner<'_, O> {
    /// Returns a step if the child is not to be made, since it has run.
    pub(super) fn account_for_run(&mut self, desired: &Desired, live: Option<&Arc<Object>>) -> Option<Step> {
        let kind = &desired.kind.kind.name;
        if desired.generated || !quirks::runs_to_completion(kind) {
            return None;
        }
        let id = jobs::id(kind, &desired.key);
        self.listed_runs.insert(id.clone());
        if desired.options.run_once { self.ran_once(desired, &id, live) } else { self.expired(desired, id, live) }
    }

    fn ran_once(&mut self, desired: &Desired, id: &str, live: Option<&Arc<Object>>) -> Option<Step> {
        if live.is_none()
            && self.runs.get(id).is_none()
            && self.situation.phase == Phase::Active
            && self.controller.has_lost_runs(self.situation.parent)
        {
            self.runs.insert(id.into(), Run::unknown(desired));
        }
        let run = self.runs.get(id).filter(|run| live.is_none_or(|live| live.terminating) && run.is_of(desired))?;
        let what = match run.state {
            State::Complete => return Some(Step::Settled),
            // Or nothing could ever finish the parent's deletion.
            _ if desired.options.during_teardown || self.situation.phase != Phase::Active => return None,
            State::Started => return None,
            State::Failed => "failed, and is gone",
            State::Interrupted => "was deleted before it finished",
            State::Unknown => "went, or its record did, while no host was watching, so its result is unknown",
        };
        let remedy = format!(
            "change it, or in the parent's annotation {} remove its entry to run it again, or set its state to Complete",
            self.controller.job_runs_annotation()
        );
        Some(self.failed(desired, format!("{what}; {remedy}")))
    }

    /// Keeps the record of a Job with a TTL.
    fn expired(&mut self, desired: &Desired, id: String, live: Option<&Arc<Object>>) -> Option<Step> {
        if !quirks::expires(&desired.kind.kind.name) || self.situation.phase != Phase::Active {
            return None;
        }
        let stored = self.stored_runs.get(&id).filter(|run| !run.is_once()).cloned();
        if !desired.creates() {
            self.runs.insert(id, stored?);
            return None;
        }
        let run_of = |job: &Object| Run::of(job, || desired.hash());
        if let Some(live) = live.filter(|live| !live.terminating) {
            self.runs.insert(id, run_of(live)?);
            return None;
        }
        // One that went unseen may have finished meanwhile, and running it twice is the greater harm.
        let run = match live.or(self.situation.departed.get(&desired.key)) {
            Some(last) => run_of(last).filter(|run| run.state != State::Started),
            None => stored,
        };
        let run = run.filter(|run| run.has_expired(&desired.hash(), self.situation.now_ms))?;
        let has_failed = run.state == State::Failed;
        self.runs.insert(id, run);
        let annotation = self.controller.job_runs_annotation();
        let why = format!(
            "failed, and has expired; to run it again, change it, or remove its entry from the parent's annotation {annotation}"
        );
        Some(if has_failed { self.failed(desired, why) } else { Step::Settled })
    }

    fn failed(&mut self, desired: &Desired, why: String) -> Step {
        self.plan.lagging.push((format!("{} {}", desired.kind.kind.name.kind, desired.key.name), Health::Failed(why)));
        Step::Unhealthy
    }

    /// `is_whole` says that the response lists all that is wanted.
    pub(super) fn record_runs(&mut self, is_whole: bool) {
        let (phase, mut runs) = (self.situation.phase, std::mem::take(&mut self.runs));
        // Only a list of children shows which runs may have been lost.
        if !is_whole && self.controller.has_lost_runs(self.situation.parent) {
            return;
        }
        let is_sure = self.situation.failed_read.is_none();
        self.plan.has_seen_departed = is_sure && (phase == Phase::Detached || (phase == Phase::Active && is_whole));
        if !self.plan.has_seen_departed {
            runs.keep_expiring_of(&self.stored_runs);
        } else if phase == Phase::Detached {
            runs = Default::default();
        } else {
            runs.forget_unlisted(&self.listed_runs);
        }
        let has_runs_once = runs.has_any_once();
        let write = self.controller.record_job_runs(self.situation.parent, &self.stored_runs, runs);
        // A result is stored before anything can remove the evidence.
        if has_runs_once { self.plan.records.extend(write) } else { self.plan.job_runs = write }
    }
}
