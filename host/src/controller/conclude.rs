//! The end of a pass. Whatever went wrong in it reaches the condition, the Events and the metrics from here alone.

use super::{
    ending::Ending,
    loops::Observation,
    pass::Pass,
    queue::{Cause, Next},
    troubles::topic,
};
use crate::{
    api::rejection::is_denial,
    execute::{Done, Executor, anchor, events::Occurrence},
};
use foldhash::HashSet;
use std::{
    cell::LazyCell,
    time::{Duration, Instant},
};
use windlass_core::{
    api::failure::{Class, Failure},
    k8s::{health::condition, json},
    pass::{
        plan::verdict,
        status::Verdict,
        write::{Action, Write},
    },
    spec::{
        contract::{Event, Problem},
        manifest::StatusOwner,
    },
};

impl Pass<'_> {
    /// `Err` is a pass that was cut short, with why if its failures do not say.
    pub(super) async fn conclude(mut self, result: Result<Ending, Option<Problem>>) -> Next {
        let (generation, writes) = (self.parent.generation, self.done.len());
        let tried_everything = result.is_ok() && self.traffic.retry_after().is_none();
        let mut slowdown = self.look_for_loops(None);
        let mut ending = match result {
            Ok(mut ending) => {
                let looping =
                    self.memory.loops.problem().filter(|_| !ending.troubled && ending.verdict != Verdict::Paused);
                let looping = looping.cloned().map(Verdict::Reconciling);
                let overdue = self.overdue(0).filter(|_| !ending.troubled);
                overdue.or(looping).into_iter().for_each(|verdict| ending.fail(verdict));
                Some(ending)
            }
            Err(why) => {
                let why = why.filter(|_| self.memory.lasting.is_overdue(None, Instant::now()));
                why.map(Verdict::Reconciling).or_else(|| self.overdue(0)).map(Ending::failure)
            }
        };
        // Nothing is sent while the server wants a pause, unless that has itself become the failure.
        let is_heard = |ending: &&mut Ending| self.traffic.retry_after().is_none() || ending.troubled;
        let reported = ending.as_mut().filter(is_heard);
        if let Some(ending) = reported {
            if self.traffic.retry_after().is_some() {
                self.writer = self.controller.api.acting_as(self.reconciler.service_account());
            }
            self.report(ending, generation).await;
        }
        slowdown = slowdown.max(self.look_for_loops(Some(writes)));
        self.log(ending.as_ref());
        let (history, mut trace) = (&self.controller.history, self.trace(ending.as_ref()));
        let next = self.schedule(ending, slowdown, tried_everything);
        trace.next = next.timer.clone().map(|(at, cause)| (at.saturating_duration_since(Instant::now()), cause));
        history.push(trace);
        next
    }

    /// `last_from` is where the writes that end the pass begin, once they are made.
    fn look_for_loops(&mut self, last_from: Option<usize>) -> Option<Duration> {
        let latest = self.reconciler.parents.get(&self.turn.key).filter(|parent| parent.uid == self.parent.uid);
        let has_own_write =
            self.done.iter().any(|done| done.write.action == Action::Write && done.write.key == self.turn.key);
        let seen = Observation {
            cause: &self.turn.cause,
            moment: self.moment,
            parent: latest.as_deref().filter(|_| has_own_write).unwrap_or(&self.shown),
            volatile: self.volatile.clone(),
            has_vanished: &|write: &Write| self.probed.contains_key(&(write.kind.name.clone(), write.key.clone())),
            now: Instant::now(),
        };
        let (loops, done) = (&mut self.memory.loops, &self.done);
        match last_from {
            Some(from) => loops.observe_last(done, from, &seen),
            None => loops.observe(done, &seen),
        }
    }

    /// The verdict on those of the failures from this index on that would pass by themselves, and have not.
    fn overdue(&mut self, from: usize) -> Option<Verdict> {
        let (lasting, now) = (&mut self.memory.lasting, Instant::now());
        let passing = self.failures[from..].iter().filter(|failure| failure.class.is_passing());
        // What the parent shows already, as after a restart, has lasted.
        let shown = LazyCell::new(|| {
            let status = json::raw::tree_at(&self.parent.json, "status");
            condition(&status, "Ready").map(|ready| ready["reason"].clone()).unwrap_or_default()
        });
        let is_overdue =
            |failure: &&Failure| lasting.is_overdue(Some(failure), now) || *shown == failure.class.reason();
        let overdue: Vec<_> = passing.filter(is_overdue).collect();
        verdict::of_any(overdue.into_iter())
    }

    async fn report(&mut self, ending: &mut Ending, generation: Option<i64>) {
        let writes_failed = self.failures.iter().any(|failure| failure.class != Class::Held);
        // A status built on a write that lost a race would claim progress that was not made.
        let lost_race = writes_failed && verdict::of_failures(&self.failures).is_none();
        if lost_race {
            ending.status = None;
        }
        // A finished parent needs no conditions.
        let superfluous = ending.finished && self.reconciler.controller.spec.status_owner() == StatusOwner::Managed;
        let (finished_as, earlier_failures) = (ending.finished.then(|| self.parent_stage()), self.failures.len());
        if !superfluous && (!lost_race || ending.troubled) {
            self.write_status(ending, generation).await;
        }
        self.report_late_failures(ending, generation, earlier_failures).await;

        let mut events = std::mem::take(&mut ending.events);
        events.retain(|event| event.warning || !writes_failed);
        let mut events = self.publish(events, false, vec![]).await;
        if let Some(parent_stage) = finished_as {
            let earlier_failures = self.failures.len();
            self.let_go(parent_stage).await;
            self.report_late_failures(ending, generation, earlier_failures).await;
        }

        let complaint =
            self.memory.status_complaint.as_ref().map(|complaint| Problem::new("StatusNotStored", complaint));
        let problems: Vec<_> = ending.trouble().cloned().into_iter().chain(complaint).collect();
        let messages = self.failures.iter().map(|failure| &*failure.message);
        let denial =
            messages.chain(problems.iter().map(|problem| &*problem.message)).find(|message| is_denial(message));
        match problems.first() {
            Some(problem) => self.controller.troubles.set(&self.turn.key, problem, denial),
            None if lost_race => {}
            None => self.controller.troubles.forget(&self.turn.key),
        }
        let warning =
            |Problem { reason, message }| Event { warning: true, reason, message: json::clip(&message, 1024) };
        events = self.publish(problems.into_iter().map(warning).collect(), true, events).await;
        self.memory.events = events;
    }

    /// The status and the finalizer are written after the verdict is in, and can fail too.
    async fn report_late_failures(&mut self, ending: &mut Ending, generation: Option<i64>, from: usize) {
        let Some(verdict) = self.overdue(from).or_else(|| verdict::of_failures(&self.failures[from..])) else { return };
        ending.fail(verdict);
        // The guest's fields may be what was refused, and the conditions can still say so.
        ending.status = None;
        let failures = self.failures.len();
        self.write_status(ending, generation).await;
        self.failures.truncate(failures);
    }

    /// Adds to `so_far`, the events of this pass. The guest's are not sent again while each pass returns them.
    async fn publish(&self, mut events: Vec<Event>, are_the_hosts: bool, mut so_far: Vec<Event>) -> Vec<Event> {
        if events.is_empty() {
            return so_far;
        }
        let previous: HashSet<_> = self.memory.events.iter().collect();
        let mut seen: HashSet<_> = so_far.iter().cloned().collect();
        let is_recap = self.memory.is_catching_up && !self.done.iter().any(Done::changed);
        let (owner, mut is_heard) = (self.reconciler.controller.owner(&self.parent), true);
        events.retain(|event| seen.insert(event.clone()));
        for event in events {
            let is_repeat = previous.contains(&event);
            if is_heard && (!is_repeat || (are_the_hosts && self.turn.cause == Cause::Retry)) {
                let topic = if are_the_hosts { topic(&event.reason) } else { "" };
                let occurrence = Occurrence { event: event.clone(), topic, is_ongoing: is_repeat || is_recap };
                is_heard =
                    self.controller.events.record(&self.controller.api, owner, &occurrence, self.moment.now_ms).await;
            }
            // A report that was not stored is sent again by the next pass.
            so_far.extend((is_heard || !are_the_hosts).then_some(event));
        }
        so_far
    }

    fn parent_stage(&self) -> (bool, bool) {
        (self.parent.terminating, self.reconciler.controller.selects(&self.parent))
    }

    async fn let_go(&mut self, finished_as: (bool, bool)) {
        let controller = &self.reconciler.controller;
        // The finalizer comes off only in the phase that the guest finished.
        if self.refresh_parent().is_none() || self.parent_stage() != finished_as {
            return;
        }
        let Some(write) = controller.set_finalizer(&self.parent, false) else { return };
        let mut done = self.executor().one(write).await;
        // A terminating namespace loses its RoleBindings first, and with them the plugin's account loses its rights.
        if self.reconciler.service_account().is_some()
            && done.failure().is_some_and(|failure| failure.class == Class::Forbidden)
        {
            done = Executor { api: &self.api, ..self.executor() }.one(done.write).await;
        }
        // Only now: while the finalizer is on, a missing anchor would read as leave to delete the children.
        if done.failure().is_none()
            && controller.has_remote_children()
            && let Err(error) = anchor::remove(&self.api, controller.owner(&self.parent)).await
        {
            tracing::warn!("cannot remove the parent's anchor ConfigMap: {error}");
        }
        self.record_results(vec![done]).await;
    }

    fn log(&self, ending: Option<&Ending>) {
        for done in &self.done {
            let (action, kind, name) = (done.write.action, &done.write.kind.name.kind, &done.write.key);
            match done.failure() {
                Some(failure) => tracing::debug!(%action, kind, %name, why = failure.message, "write failed"),
                None if action == Action::Status => {}
                None => tracing::debug!(%action, kind, %name, "wrote"),
            }
        }
        let verdict = match ending.map(|ending| &ending.verdict) {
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
