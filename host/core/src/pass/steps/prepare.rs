//! All that comes before the guest's call: live reads, the finalizer, adoption and release.

use super::Pass;
use crate::{
    api::failure::Class,
    pass::{
        brake::ParentBrake,
        outcome::Stop,
        queue::Cause,
        refreshes::probe,
        result::{Effect, WriteResult},
        subject::Subject,
        write::{Action, Write},
    },
    runtime::Instant,
    spec::contract::Phase,
};
use std::{sync::atomic::Ordering, time::Duration};

/// How long a pass waits for a watch that was cut off to be checked.
const TRUST_PATIENCE: Duration = Duration::from_secs(2);
/// So that a steady stream of deletes does not keep a parent from its pass.
const MAX_REFRESH_ROUNDS: usize = 4;

impl Pass<'_> {
    pub async fn prepare(&mut self) -> Result<Subject, Stop> {
        let (reconciler, controller) = (self.reconciler, &self.reconciler.controller);
        let (uninstalling, now) = (self.context.is_uninstalling.load(Ordering::SeqCst), self.now());
        self.age_state(now);
        if let Some((_, problem)) = &self.state.throttled {
            return Err(Stop::Passing(Some(problem.clone())));
        }
        let is_in_shard = controller.is_in_shard(&self.turn.key);
        if let Some(write) = controller.set_bucket(&self.parent) {
            self.keep_books(write).await;
            self.stop_on_failure().map_err(|stop| if is_in_shard { stop } else { Stop::Passing(None) })?;
        }
        if !is_in_shard {
            return Err(Stop::NotOurs);
        }
        // A guest can call out, and only the holder of the lease may let it.
        if !self.api.server.may_write() {
            return Err(Stop::Passing(None));
        }
        let synced = reconciler.synced().await;
        if self.runtime().timeout(TRUST_PATIENCE, reconciler.trusted()).await.is_none() {
            return Err(Stop::Passing(Some(
                Class::Unreachable.problem("the watches are cut off, so the cache may be out of date"),
            )));
        }
        self.refresh_pending().await?;
        self.refresh_parent().ok_or(Stop::Passing(None))?;
        let subject = Subject::observe(reconciler, self.parent.clone(), self.probed.clone(), uninstalling);
        let mut subject = subject.ok_or(Stop::NotOurs)?;
        self.state.records.learn(controller, &self.parent);
        if self.parent.marks.paused && !uninstalling {
            return Err(Stop::Paused);
        }
        synced?;
        self.prepare_parent(&mut subject).await?;
        if self.parent.terminating && !subject.is_orphaning && controller.has_remote_children() {
            subject.is_orphaning = self.was_orphaned(&subject).await?;
        }
        if self.claim(&subject).await? || self.add_missing_marks(&subject).await {
            self.refresh_pending().await?;
            (subject.observed, subject.probed) = (reconciler.observed(&self.parent, &self.probed), self.probed.clone());
        }
        Ok(subject)
    }

    /// A child that leaves its watch during these reads needs a read too, or it would pass for deleted.
    async fn refresh_pending(&mut self) -> Result<(), Stop> {
        let (refreshes, cache) = (&self.context.triggers.refreshes, &self.reconciler.cache);
        refreshes.settle(None, &self.api, cache, &mut self.probed).await?;
        for _ in 0..MAX_REFRESH_ROUNDS {
            refreshes.settle(Some(&self.turn.key), &self.api, cache, &mut self.probed).await?;
            if !refreshes.has_any(&self.turn.key) {
                break;
            }
        }
        Ok(())
    }

    /// A busy parent never has a resync of its own, so its rewrites are checked again by their age.
    fn age_state(&mut self, now: Instant) {
        let state = &mut *self.state;
        let since = *state.rewrites_since.get_or_insert(now);
        if matches!(self.turn.cause, Cause::Load | Cause::Resync | Cause::Upgrade)
            || now - since >= self.reconciler.resync()
        {
            (state.rewrites, state.rewrites_since, state.is_catching_up) = (Default::default(), Some(now), true);
        }
        state.loops.begin_pass(&self.parent, now);
        state.throttled.take_if(|(until, _)| *until <= now);
    }

    async fn prepare_parent(&mut self, subject: &mut Subject) -> Result<(), Stop> {
        if let Some(write) = self.state.records.restore(&self.reconciler.controller, &self.parent) {
            self.keep_books(write).await;
            self.stop_on_failure()?;
            // The next pass starts from the parent as it is now.
            return Err(Stop::Passing(None));
        }
        if subject.phase == Phase::Active
            && self.state.is_catching_up
            && let Some(write) = self.reconciler.controller.restate_parent_entries(&self.parent)
        {
            self.keep_books(write).await;
            // It is a courtesy to other writers, and the next resync tries again.
            self.failures.clear();
            self.refresh_parent().filter(|()| !self.parent.terminating).ok_or(Stop::Passing(None))?;
            subject.parent = self.parent.clone();
        }
        let Some(write) = subject.finalizer_write() else { return Ok(()) };
        let done = self.executor().one(write).await;
        if let Effect::Stored(parent) = &done.effect {
            (self.parent, subject.parent) = (parent.clone(), parent.clone());
        }
        self.record_results(vec![done]).await;
        self.stop_on_failure()
    }

    /// Returns whether the children changed.
    async fn claim(&mut self, subject: &Subject) -> Result<bool, Stop> {
        let listener = self.listener();
        let writes = subject
            .claims(|view, lookup| self.reads.subscriptions.push(view.subscribe(Some(lookup.clone()), &listener)));
        self.send_claims(subject, writes).await
    }

    /// A courtesy for the day of a restore: a refusal fails nothing, and the next resync tries again.
    async fn add_missing_marks(&mut self, subject: &Subject) -> bool {
        let is_due = self.state.is_catching_up && subject.phase == Phase::Active;
        let writes = if is_due { subject.missing_marks() } else { vec![] };
        if writes.is_empty() {
            return false;
        }
        let done = self.executor().in_any_order(writes).await;
        self.record_results(done).await;
        self.failures.clear();
        true
    }

    /// Returns whether there were any.
    pub(super) async fn send_claims(&mut self, subject: &Subject, writes: Vec<Write>) -> Result<bool, Stop> {
        let (reconciler, controller) = (self.reconciler, &self.reconciler.controller);
        if writes.is_empty() {
            return Ok(false);
        }
        // The garbage collector would delete whatever a parent adopted after its own deletion.
        if writes.iter().any(|write| write.action == Action::Adopt) {
            let live =
                probe(&self.api, &reconciler.cache, &controller.parent, &self.parent.key, Some(&self.parent)).await?;
            live.filter(|live| {
                live.uid == self.parent.uid && live.generation == self.parent.generation && !live.terminating
            })
            .ok_or_else(|| Class::Stale.problem("the parent changes before it can adopt"))?;
            self.anchor(subject, writes.iter().map(|write| &write.key).collect()).await?;
        }
        let done = self
            .braked(&ParentBrake::new(reconciler, self.parent.clone(), !self.state.rejected.is_empty()))
            .in_any_order(writes)
            .await;
        let has_failed = done.iter().any(|done| done.failure().is_some());
        for WriteResult { write, .. } in &done {
            if self.probed.remove(&(write.kind.name.clone(), write.key.clone())).is_some() && has_failed {
                self.refresh(write, false);
            }
        }
        self.record_results(done).await;
        self.stop_on_failure().map(|()| true)
    }
}
