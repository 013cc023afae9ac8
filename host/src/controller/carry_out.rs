//! Sends a plan's writes in their order, and says what they amount to.

use super::{brake::ParentBrake, ending::Ending, pass::Pass};
use crate::{
    execute::{Done, Effect},
    runtime::run_cpu_bound,
};
use windlass_core::{
    api::failure::Class,
    k8s::{
        health::{Health, Lagging},
        quirks,
    },
    pass::{
        plan::{Plan, verdict},
        status::Verdict,
        write::Action,
    },
    spec::{
        contract::{Outcome, Phase, Problem},
        manifest::StatusOwner,
    },
};

impl Pass<'_> {
    pub(super) async fn carry_out(&mut self, mut plan: Plan, phase: Phase) -> Ending {
        let blocked = plan.failures.iter_mut().map(|failure| (failure, None)).collect();
        self.mask_secrets(blocked).await;
        self.witness.blocked = plan.failures.iter().map(ToString::to_string).collect();
        self.failures.append(&mut plan.failures);
        for conflict in self.failures.iter().filter(|failure| failure.class == Class::Conflict) {
            self.refresh_unwatched(conflict);
        }
        let (first, has_deferred) = (self.done.len(), !plan.deferred.is_empty());
        let brake = ParentBrake::new(self.reconciler, self.shown.clone(), !self.memory.rejected.is_empty());
        let mut remaining = std::mem::take(&mut plan.children).into_iter().peekable();
        while remaining.peek().is_some() {
            let mut ends_in_job = false;
            let batch = std::iter::from_fn(|| {
                let write = if ends_in_job { None } else { remaining.next() }?;
                ends_in_job = write.action == Action::Create && quirks::expires(&write.kind.name);
                Some(write)
            });
            let batch = batch.collect();
            let mut children = self.braked(&brake).in_order(batch).await;
            name_children_in_the_way(&plan, &mut children).await;
            self.record_results(children).await;
            if ends_in_job && self.record_new_job().await {
                // The plan's record lacks that Job. The next pass tidies up.
                (plan.job_runs, plan.has_seen_departed) = (None, false);
            }
        }
        let managed = self.reconciler.controller.spec.status_owner() == StatusOwner::Managed;
        let written: Vec<_> = self.done[first..]
            .iter()
            .filter(|done| managed && !done.write.is_to(&self.parent))
            .filter_map(lagging)
            .collect();

        let pruned = self.braked(&brake).in_any_order(plan.take_prune(&self.failures)).await;
        self.record_results(pruned).await;
        let wrote_children = self.done[first..].iter().any(Done::changed);

        let writes = self.braked(&brake).in_order(std::mem::take(&mut plan.writes)).await;
        self.record_results(writes).await;
        let is_recorded = match plan.job_runs.take() {
            Some(write) => self.keep_books(write).await,
            None => plan.has_seen_departed,
        };
        if is_recorded {
            self.memory.departed.clear();
        }

        let verdict = match plan.verdict(&self.failures, &written) {
            Verdict::Ready if phase != Phase::Active => Verdict::Reconciling(Problem::new("Finalizing", "Cleaning up")),
            verdict => verdict,
        };
        Ending {
            verdict,
            failed: plan.failed_read.is_some()
                || (matches!(plan.outcome, Outcome::Retry(_)) && plan.requeue_after.is_none()),
            troubled: plan.failed_read.is_some()
                || matches!(plan.outcome, Outcome::Retry(_))
                || verdict::of_failures(&self.failures).is_some(),
            is_overdue: false,
            requeue_after: plan.requeue_after,
            more_to_do: wrote_children && has_deferred,
            finished: plan.finished && self.failures.is_empty(),
            status: plan.status,
            events: plan.events,
        }
    }

    /// Returns whether the last write created a Job that needed recording.
    async fn record_new_job(&mut self) -> bool {
        let Some(Effect::Stored(job)) = self.done.last().map(|done| &done.effect) else { return false };
        self.memory.departed.remove(&job.key);
        let parent = self.reconciler.parents.get(&self.turn.key).filter(|parent| parent.uid == self.parent.uid);
        let Some(write) = parent.and_then(|parent| self.reconciler.controller.record_new_job(&parent, job)) else {
            return false;
        };
        self.keep_books(write).await;
        true
    }
}

async fn name_children_in_the_way(plan: &Plan, children: &mut [Done]) {
    let refused = children.iter_mut().filter_map(|Done { write, effect }| match effect {
        Effect::Failed(failure) => Some((&*write, failure)),
        _ => None,
    });
    let refused: Vec<_> = refused.collect();
    if !refused.is_empty() {
        let unwanted = plan.prune.iter().chain(&plan.deferred).filter_map(|write| write.before.as_ref());
        let bytes = unwanted.map(|child| child.json.len()).sum();
        run_cpu_bound(bytes, || plan.name_children_in_the_way(refused.into_iter())).await;
    }
}

fn lagging(done: &Done) -> Option<Lagging> {
    let health = match &done.effect {
        _ if done.write.action == Action::Recreate => Health::Progressing("being replaced".into()),
        _ if done.write.action == Action::Mark => Health::Progressing("being updated".into()),
        Effect::Stored(child) => Health::of(&done.write.kind.name, child),
        _ => Health::Healthy,
    };
    (health != Health::Healthy).then(|| (format!("{} {}", done.write.kind.name.kind, done.write.key.name), health))
}
