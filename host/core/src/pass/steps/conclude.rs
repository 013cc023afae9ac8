//! The end of a pass. Whatever went wrong in it reaches the condition, the Events and the metrics from here alone.

use super::{Conclusion, Pass};
use crate::{
    api::failure::Failure,
    k8s::health::condition,
    pass::{
        loops::Observation,
        outcome::{PassOutcome, Stop},
        plan::verdict,
        reconciler::Finding,
        state::ParentState,
        status::Verdict,
        write::{Action, Write},
    },
};
use std::{cell::LazyCell, time::Duration};

impl Pass<'_> {
    pub(super) async fn conclude(mut self, result: Result<PassOutcome, Stop>) -> Option<Conclusion> {
        let (generation, writes) = (self.parent.generation, self.done.len());
        let tried_everything = !matches!(result, Err(Stop::Passing(_))) && self.api.retry_after().is_none();
        let mut slowdown = self.look_for_loops(None);
        let Some(mut outcome) = self.outcome(result) else {
            *self.state = ParentState::default();
            self.reconciler.part.get().inspect(|part| part.note(&self.parent, Finding::NeedsNothing));
            return None;
        };
        // Nothing is sent while the server wants a pause, unless that has itself become the failure.
        if outcome.is_troubled() || (outcome != PassOutcome::Interrupted && self.api.retry_after().is_none()) {
            self.api.ignore_earlier_pause();
            self.report(&mut outcome, generation).await;
        }
        slowdown = slowdown.max(self.look_for_loops(Some(writes)));
        self.log(outcome.verdict());
        let consequences = outcome.consequences(&self.failures);
        self.reconciler.part.get().inspect(|part| part.note(&self.parent, self.finding(&outcome, &consequences)));
        self.note_standing(&consequences);
        let (mut trace, now) = (self.trace(consequences.verdict), self.now());
        let (next, result) = self.schedule(&consequences, slowdown, tried_everything);
        trace.next = next.timer.clone().map(|(at, cause)| (at - now, cause));
        Some(Conclusion { next, result, trace })
    }

    /// Takes in what has gone on for several passes. `None` if the parent is not this controller's.
    fn outcome(&mut self, result: Result<PassOutcome, Stop>) -> Option<PassOutcome> {
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(Stop::NotOurs) => return None,
            Err(Stop::Paused) => return Some(PassOutcome::Completed(Verdict::Paused)),
            Err(Stop::Waiting(why)) => PassOutcome::Completed(Verdict::Reconciling(why)),
            Err(Stop::Failed(verdict)) => PassOutcome::Failed(verdict),
            Err(Stop::Passing(why)) => {
                let now = self.now();
                let why = why.filter(|_| self.state.transient.is_overdue(None, now)).map(Verdict::Reconciling);
                return Some(why.or_else(|| self.overdue(0)).map_or(PassOutcome::Interrupted, PassOutcome::Failed));
            }
        };
        let looping = self.state.loops.problem().cloned().map(Verdict::Reconciling);
        let lasting = self.overdue(0).or(looping).filter(|_| !outcome.is_troubled());
        Some(lasting.map_or(outcome, PassOutcome::Blocked))
    }

    /// `last_from` is where the writes that end the pass begin, once they are made.
    fn look_for_loops(&mut self, last_from: Option<usize>) -> Option<Duration> {
        let latest = self.latest_parent();
        let has_own_write =
            self.done.iter().any(|done| done.write.action == Action::Write && done.write.key == self.turn.key);
        let seen = Observation {
            cause: &self.turn.cause,
            moment: self.moment,
            parent: latest.as_deref().filter(|_| has_own_write).unwrap_or(&self.shown),
            volatile: self.volatile.clone(),
            has_vanished: &|write: &Write| self.probed.contains_key(&(write.kind.name.clone(), write.key.clone())),
            now: self.now(),
        };
        let (loops, done) = (&mut self.state.loops, &self.done);
        match last_from {
            Some(from) => loops.observe_last(done, from, &seen),
            None => loops.observe(done, &seen),
        }
    }

    /// The verdict on those of the failures from this index on that would pass by themselves, and have not.
    pub(super) fn overdue(&mut self, from: usize) -> Option<Verdict> {
        let (now, transient) = (self.now(), &mut self.state.transient);
        let passing = self.failures[from..].iter().filter(|failure| failure.class.is_passing());
        // What the parent shows already, as after a restart, has lasted.
        let shown = LazyCell::new(|| {
            let status = self.parent.tree_at("status");
            condition(&status, "Ready").map(|ready| ready["reason"].clone()).unwrap_or_default()
        });
        let is_overdue =
            |failure: &&Failure| transient.is_overdue(Some(failure), now) || *shown == failure.class.reason();
        let overdue: Vec<_> = passing.filter(is_overdue).collect();
        verdict::of_any(overdue.into_iter())
    }

    fn log(&self, verdict: Option<&Verdict>) {
        for done in &self.done {
            let (action, kind, name) = (done.write.action, &done.write.kind.name.kind, &done.write.key);
            match done.failure() {
                Some(failure) => tracing::debug!(%action, kind, %name, why = failure.message, "write failed"),
                None if action == Action::Status => {}
                None => tracing::debug!(%action, kind, %name, "wrote"),
            }
        }
        let verdict = match verdict {
            Some(Verdict::Ready) => "Ready",
            Some(Verdict::Paused) => "Paused",
            Some(Verdict::Reconciling(problem) | Verdict::Stalled(problem)) => &problem.reason,
            None => "Stale",
        };
        let cause = &self.turn.cause;
        match self.done.len() {
            0 => tracing::debug!(%cause, verdict, "nothing to write"),
            writes => tracing::info!(%cause, verdict, writes, failed = self.failures.len(), "reconciled"),
        }
    }
}
