//! Shows an outcome on the parent, in its status and its Events, and lets go of one that is finished.

use super::Pass;
use crate::{
    api::{failure::Class, rejection::is_denial},
    k8s::json,
    pass::{
        context::Occurrence,
        execute::{Executor, anchor},
        failing::topic,
        outcome::PassOutcome,
        plan::verdict,
        queue::Cause,
        result::WriteResult,
    },
    spec::{
        contract::{Event, Problem},
        manifest::StatusOwner,
    },
};
use foldhash::HashSet;

impl Pass<'_> {
    pub(super) async fn report(&mut self, outcome: &mut PassOutcome, generation: Option<i64>) {
        let writes_failed = self.failures.iter().any(|failure| failure.class != Class::Held);
        // A status built on a write that lost a race would claim progress that was not made.
        let lost_race = writes_failed && verdict::of_failures(&self.failures).is_none();
        if lost_race {
            self.remainder.status = None;
        }
        // A finished parent needs no conditions.
        let superfluous =
            self.remainder.is_finished && self.reconciler.controller.spec.status_owner() == StatusOwner::Managed;
        let (finished_as, earlier_failures) =
            (self.remainder.is_finished.then(|| self.parent_stage()), self.failures.len());
        if let Some(verdict) = outcome.verdict().filter(|_| !superfluous && (!lost_race || outcome.is_troubled())) {
            self.write_status(verdict, generation).await;
        }
        self.report_late_failures(outcome, generation, earlier_failures).await;

        let mut events = std::mem::take(&mut self.remainder.events);
        events.retain(|event| event.warning || !writes_failed);
        let mut events = self.publish(events, false, vec![]).await;
        if let Some(parent_stage) = finished_as {
            let earlier_failures = self.failures.len();
            self.let_go(parent_stage).await;
            self.report_late_failures(outcome, generation, earlier_failures).await;
        }

        let complaint =
            self.state.unstored_status.as_ref().map(|why| why.problem(&self.reconciler.controller.parent.name));
        let problems: Vec<_> =
            outcome.consequences(&self.failures).warning.cloned().into_iter().chain(complaint).collect();
        let messages = self.failures.iter().map(|failure| &*failure.message);
        let denial =
            messages.chain(problems.iter().map(|problem| &*problem.message)).find(|message| is_denial(message));
        match problems.first() {
            Some(problem) => self.context.failing.set(&self.turn.key, problem, denial),
            None if lost_race => {}
            None => self.context.failing.forget(&self.turn.key),
        }
        let warning =
            |Problem { reason, message }| Event { warning: true, reason, message: json::clip(&message, 1024) };
        events = self.publish(problems.into_iter().map(warning).collect(), true, events).await;
        self.state.events = events;
    }

    /// The status and the finalizer are written after the verdict is in, and can fail too.
    async fn report_late_failures(&mut self, outcome: &mut PassOutcome, generation: Option<i64>, from: usize) {
        let Some(verdict) = self.overdue(from).or_else(|| verdict::of_failures(&self.failures[from..])) else { return };
        outcome.fail(verdict.clone());
        // The guest's fields may be what was refused, and the conditions can still say so.
        self.remainder.status = None;
        let failures = self.failures.len();
        self.write_status(&verdict, generation).await;
        self.failures.truncate(failures);
    }

    /// Adds to `so_far`, the events of this pass. The guest's are not sent again while each pass returns them.
    async fn publish(&self, mut events: Vec<Event>, are_the_hosts: bool, mut so_far: Vec<Event>) -> Vec<Event> {
        if events.is_empty() {
            return so_far;
        }
        let previous: HashSet<_> = self.state.events.iter().collect();
        let mut seen: HashSet<_> = so_far.iter().cloned().collect();
        let is_recap = self.state.is_catching_up && !self.done.iter().any(WriteResult::changed);
        let (owner, mut is_heard) = (self.reconciler.controller.owner(&self.parent), true);
        events.retain(|event| seen.insert(event.clone()));
        for event in events {
            let is_repeat = previous.contains(&event);
            if is_heard && (!is_repeat || (are_the_hosts && self.turn.cause == Cause::Retry)) {
                let topic = if are_the_hosts { topic(&event.reason) } else { "" };
                let occurrence = Occurrence { event: event.clone(), topic, is_ongoing: is_repeat || is_recap };
                is_heard = self.context.observer.record_event(owner, &occurrence, self.moment.now_ms).await;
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
            done = Executor { account: None, ..self.executor() }.one(done.write).await;
        }
        // Only now: while the finalizer is on, another pass may need it.
        if done.failure().is_none()
            && controller.has_remote_children()
            && let Err(error) = anchor::remove(&self.api, controller.owner(&self.parent)).await
        {
            tracing::warn!("cannot remove the parent's anchor ConfigMap: {error}");
        }
        self.record_results(vec![done]).await;
    }
}
