//! Sends a plan's writes in their order, and says what they amount to.

use super::{Pass, Remainder};
use crate::{
    api::failure::Class,
    pass::{
        brake::ParentBrake,
        jobs,
        outcome::{PassOutcome, Stop},
        plan::{Plan, verdict},
        result::{Effect, WriteResult},
        subject::Subject,
        write::{Action, Write},
    },
    runtime::Runtime,
    spec::{contract::Outcome, manifest::StatusOwner},
};

impl Pass<'_> {
    pub(super) async fn carry_out(&mut self, subject: &Subject, mut plan: Plan) -> Result<PassOutcome, Stop> {
        for record in std::mem::take(&mut plan.records) {
            self.keep_books(record).await;
            self.stop_on_failure()?;
        }
        // The guest has yet to be shown the runs that may have been lost.
        let controller = &self.reconciler.controller;
        if controller.has_lost_runs(&subject.parent)
            && self.latest_parent().is_some_and(|now| !controller.has_lost_runs(&now))
        {
            return Err(Stop::Passing(None));
        }
        // Names that are taken count too, since a host that has just started would try to create them.
        let taken = plan.failures.iter().filter(|failure| failure.class == Class::Conflict).map(|failure| &failure.key);
        self.anchor(subject, plan.children.iter().map(|write| &write.key).chain(taken).collect()).await?;
        let blocked = plan.failures.iter_mut().map(|failure| (failure, None)).collect();
        self.mask_secrets(blocked).await;
        self.record.blocked = plan.failures.iter().map(ToString::to_string).collect();
        // A host that has just started knows of no conflict in a later wave, and must report the same.
        let due = plan.failures.iter().rev().skip(plan.early_failures);
        due.filter(|failure| matches!(failure.class, Class::Conflict | Class::Lost))
            .for_each(|conflict| self.refresh_unwatched(conflict));
        self.failures.append(&mut plan.failures);
        let (first, has_deferred) = (self.done.len(), !plan.deferred.is_empty() || plan.awaits_teardown);
        let brake = ParentBrake::new(self.reconciler, self.shown.clone(), !self.state.rejected.is_empty());
        let mut remaining = std::mem::take(&mut plan.children).into_iter().peekable();
        while remaining.peek().is_some() {
            let mut ends_in_job = false;
            let batch = std::iter::from_fn(|| {
                let write = if ends_in_job { None } else { remaining.next() }?;
                ends_in_job = write.action == Action::Create && jobs::may_be_recorded(&write);
                Some(write)
            });
            let batch = batch.collect();
            let mut children = self.braked(&brake).in_order(batch).await;
            name_children_in_the_way(self.runtime(), &plan, &mut children).await;
            self.record_results(children).await;
            if ends_in_job && self.record_new_job().await {
                // The plan's record lacks that Job. The next pass tidies up.
                (plan.job_runs, plan.has_seen_departed) = (None, false);
            }
        }
        let mut fallbacks = std::mem::take(&mut plan.fallbacks);
        fallbacks.retain(|fallback| self.done[first..].iter().any(|done| is_refused_create(done, fallback)));
        let made = self.braked(&brake).in_order(fallbacks).await;
        self.record_results(made).await;
        self.blame_ending_namespace(subject).await;
        let managed = self.reconciler.controller.spec.status_owner() == StatusOwner::Managed;
        let written: Vec<_> = self.done[first..]
            .iter()
            .filter(|done| managed && !done.write.is_to(&self.parent))
            .filter_map(|done| done.lagging(self.runtime().unix_ms()))
            .collect();

        let pruned = self.braked(&brake).in_any_order(plan.take_prune(&self.failures)).await;
        self.record_results(pruned).await;
        let wrote_children = self.done[first..].iter().any(WriteResult::changed);

        let writes = self.braked(&brake).in_order(std::mem::take(&mut plan.writes)).await;
        self.record_results(writes).await;
        let is_recorded = match plan.job_runs.take() {
            Some(write) => self.keep_books(write).await,
            None => plan.has_seen_departed,
        };
        if is_recorded {
            self.state.departed.clear();
        }

        let verdict = plan.verdict(&self.failures, &written);
        let asks_to_retry = matches!(plan.outcome, Outcome::Retry(_));
        self.remainder = Remainder {
            status: plan.status,
            events: [std::mem::take(&mut self.remainder.events), plan.events].concat(),
            requeue_after: plan.requeue_after,
            has_next_wave: wrote_children && has_deferred,
            is_finished: plan.finished && self.failures.is_empty(),
        };
        Ok(match () {
            () if plan.failed_read.is_some() || (asks_to_retry && plan.requeue_after.is_none()) => {
                PassOutcome::Failed(verdict)
            }
            () if verdict::of_failures(&self.failures).is_some() => PassOutcome::Blocked(verdict),
            () if asks_to_retry => PassOutcome::Postponed(verdict),
            () => PassOutcome::Completed(verdict),
        })
    }

    /// Returns whether the last write created a Job or Pod that needed recording.
    async fn record_new_job(&mut self) -> bool {
        let Some(WriteResult { write, effect: Effect::Stored(job) }) = self.done.last() else { return false };
        self.state.departed.remove(&job.key);
        let parent = self.latest_parent();
        let Some(write) =
            parent.and_then(|parent| self.reconciler.controller.record_new_job(&parent, &write.kind.name, job))
        else {
            return false;
        };
        self.keep_books(write).await;
        true
    }
}

fn is_refused_create(WriteResult { write, effect }: &WriteResult, like: &Write) -> bool {
    let is_for_content =
        |class| matches!(class, Class::Invalid | Class::AdmissionDenied | Class::Quota | Class::Refused);
    (write.action, &write.kind, &write.key) == (Action::Create, &like.kind, &like.key)
        && matches!(effect, Effect::Failed(failure) if is_for_content(failure.class))
}

async fn name_children_in_the_way(runtime: &dyn Runtime, plan: &Plan, children: &mut [WriteResult]) {
    let refused = children.iter_mut().filter_map(|WriteResult { write, effect }| match effect {
        Effect::Failed(failure) => Some((&*write, failure)),
        _ => None,
    });
    let refused: Vec<_> = refused.collect();
    if !refused.is_empty() {
        let unwanted = plan.prune.iter().chain(&plan.deferred).filter_map(|write| write.before.as_ref());
        let bytes = unwanted.map(|child| child.text.text_bytes()).sum();
        runtime.run_cpu_bound(bytes, || plan.name_children_in_the_way(refused.into_iter())).await;
    }
}
