//! The end of a pass: status, events, the finalizer, and when to run again.

use super::{
    pass::{Ending, Pass},
    queue::{Cause, Next},
};
use crate::{
    execute::{Done, Effect, Executor, anchor, events},
    plan::{
        contract::Event,
        json,
        manifest::StatusOwner,
        object::Object,
        status::{Report, Verdict},
        verdict,
        write::{Action, Class, Failure},
    },
};
use std::time::{Duration, Instant};

/// A guest sees at most this many rejected writes.
const MAX_REJECTED: usize = 100;

/// The first delay and the longest, by what went wrong.
fn back_off(worst: Option<Class>, failures: u32) -> Duration {
    let (first_ms, longest_s) = match worst {
        // Only a change to the cluster's rules can help, and nothing announces one.
        Some(Class::Invalid) => (5_000, 600),
        Some(Class::Conflict | Class::Stale) => (50, 30),
        _ => (100, 300),
    };
    Duration::from_millis(first_ms << failures.min(16)).min(Duration::from_secs(longest_s))
}

impl Pass<'_> {
    /// With no ending, the pass was cut short and has nothing to report.
    pub(super) async fn conclude(mut self, mut ending: Option<Ending>) -> Next {
        let generation = self.parent.generation;
        let vanished = |done: &Done| self.probed.contains_key(&(done.write.kind.name.clone(), done.write.key.clone()));
        let self_driven = self.turn.cause == Cause::OwnWrite;
        let fight = self.memory.fights.observe(&self.done, generation, self_driven, vanished, Instant::now());
        if let Some(ending) = &mut ending {
            if let Some((_, problem)) = &fight {
                (ending.verdict, ending.troubled) = (Verdict::Reconciling(problem.clone()), true);
            }
            self.report(ending, generation).await;
            self.note_denial(ending);
        }
        self.log(ending.as_ref());
        let (history, mut trace) = (&self.controller.history, self.trace(ending.as_ref()));
        let next = self.schedule(ending, fight.map(|(delay, _)| delay));
        trace.next = next.timer.clone().map(|(at, cause)| (at.saturating_duration_since(Instant::now()), cause));
        history.push(trace);
        next
    }

    async fn report(&mut self, ending: &mut Ending, generation: Option<i64>) {
        // A status built on a write that lost a race would claim progress that was not made.
        let only_stale = !self.failures.is_empty() && self.failures.iter().all(|failure| failure.class == Class::Stale);
        // A finished parent needs no conditions; one with a newer spec is already queued.
        let superfluous = ending.finished && self.binding.charter.spec.status_owner() == StatusOwner::Managed;
        let finished_as = ending.finished.then(|| self.standing());
        let earlier_failures = self.failures.len();
        let seen = self.parent.clone();
        if !only_stale
            && !superfluous
            && self.refresh_parent().is_some()
            && self.parent.generation == generation
            && !self.would_undo_status_change(&seen)
        {
            self.write_status(&Report {
                status: ending.status.as_ref(),
                verdict: &ending.verdict,
                generation,
                now_ms: self.now_ms,
            })
            .await;
        }
        if let Some(refused) = verdict::of_failures(&self.failures[earlier_failures..]) {
            (ending.verdict, ending.troubled) = (refused, true);
            // The guest's fields may be what was refused, and the conditions can still say so.
            if ending.status.is_some() {
                self.write_status(&Report { status: None, verdict: &ending.verdict, generation, now_ms: self.now_ms })
                    .await;
            }
        }
        self.publish_events(ending, earlier_failures > 0).await;
        if let Some(standing) = finished_as {
            self.let_go(standing).await;
        }
    }

    /// A guest's own status is written whole, so it would erase what another writer added during the pass.
    /// That change has queued the parent again.
    fn would_undo_status_change(&self, seen: &Object) -> bool {
        self.binding.charter.spec.status_owner() == StatusOwner::Guest
            && seen.version != self.parent.version
            && seen.value()["status"] != self.parent.value()["status"]
    }

    async fn write_status(&mut self, report: &Report<'_>) {
        let charter = &self.binding.charter;
        let Some(status) = charter.next_status(&self.parent, report) else {
            self.memory.altered_status = None;
            self.memory.status_complaint = None;
            return;
        };
        let kind = &charter.parent.name;
        if !charter.parent.has_status {
            let complaint =
                format!("{kind} has no status subresource; add `subresources: {{status: {{}}}}` to its CRD");
            self.memory.status_complaint = Some(complaint);
            return;
        }
        let digest = || json::hash(status.clone());
        if self.memory.altered_status.as_ref().is_some_and(|last| last.1 == self.parent.version && last.0 == digest()) {
            return;
        }
        let done = self.executor().one(charter.status_write(&self.parent, &status)).await;
        if let Effect::Stored(parent) = &done.effect {
            self.parent = parent.clone();
            // Defaults and pruning make it differ for good, and sending it again would change nothing.
            let stored = json::raw::tree_at(&parent.json, "status");
            let altered = stored != status && charter.next_status(parent, report).is_some();
            self.memory.altered_status = altered.then(|| (digest(), parent.version));
            self.memory.status_complaint = None;
            if altered && !kind.is_built_in() {
                let dropped: Vec<_> = json::members(&status)
                    .filter(|(field, _)| stored.get(field).is_none())
                    .map(|(field, _)| format!("status.{field}"))
                    .collect();
                let complaint =
                    || format!("the server dropped {}; add to the schema in the CRD of {kind}", dropped.join(", "));
                self.memory.status_complaint = (!dropped.is_empty()).then(complaint);
            }
        }
        self.absorb(vec![done]).await;
    }

    async fn publish_events(&mut self, ending: &mut Ending, writes_failed: bool) {
        let warning =
            |reason: &str, message: &str| Event { warning: true, reason: reason.into(), message: message.into() };
        let mut current = std::mem::take(&mut ending.events);
        current.retain(|event| event.warning || !writes_failed);
        match &ending.verdict {
            Verdict::Stalled(problem) => current.push(warning(&problem.reason, &problem.message)),
            Verdict::Reconciling(problem) if ending.troubled => {
                current.push(warning(&problem.reason, &problem.message));
            }
            _ => {}
        }
        current.extend(self.memory.status_complaint.as_deref().map(|complaint| warning("StatusNotStored", complaint)));
        let owner = self.binding.charter.owner(&self.parent);
        for (index, event) in current.iter().enumerate() {
            if !self.memory.events.contains(event) && !current[..index].contains(event) {
                if event.warning {
                    tracing::warn!(reason = event.reason, "{}", event.message.escape_debug());
                }
                events::publish(&self.controller.api, owner, event, self.now_ms).await;
            }
        }
        self.memory.events = current;
    }

    fn standing(&self) -> (bool, bool) {
        (self.parent.terminating, self.binding.charter.selects(&self.parent))
    }

    async fn let_go(&mut self, finished_as: (bool, bool)) {
        let charter = &self.binding.charter;
        // The finalizer comes off only in the phase that the guest finished.
        if self.refresh_parent().is_none() || self.standing() != finished_as {
            return;
        }
        let Some(write) = charter.set_finalizer(&self.parent, false) else { return };
        let mut done = self.executor().one(write).await;
        // A terminating namespace loses its RoleBindings first, and with them the plugin's account loses its rights.
        let impersonates = self.binding.program.as_ref().is_some_and(|program| program.service_account.is_some());
        if impersonates && done.failure().is_some_and(|failure| failure.class == Class::Refused) {
            done = Executor { api: &self.controller.api, ..self.executor() }.one(done.write).await;
        }
        // Only now: while the finalizer is on, a missing anchor would read as leave to delete the children.
        if done.failure().is_none()
            && charter.has_remote_children()
            && let Err(error) = anchor::remove(&self.controller.api, charter.owner(&self.parent)).await
        {
            tracing::warn!("cannot remove the parent's anchor ConfigMap: {error}");
        }
        self.absorb(vec![done]).await;
    }

    fn log(&self, ending: Option<&Ending>) {
        for Done { write, effect } in &self.done {
            let (action, kind, name) = (write.action, &write.kind.name.kind, &write.key);
            match effect {
                Effect::Failed(failure) => tracing::debug!(%action, kind, %name, why = failure.message, "write failed"),
                _ if action == Action::Status => {}
                _ => tracing::debug!(%action, kind, %name, "wrote"),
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

    /// Whether the guest would see something new, or the planner has a next step, because of this write.
    fn calls_for_another_pass(&self, done: &Done) -> bool {
        let write = &done.write;
        done.changed()
            && match write.action {
                Action::Status | Action::Finalizer => false,
                Action::Mark if write.kind == self.binding.charter.parent && write.key == self.turn.key => false,
                Action::Recreate | Action::Delete | Action::Mark => true,
                Action::Write if write.kind == self.binding.charter.parent && write.key == self.turn.key => true,
                _ => self.notes.reads.contains(&write.kind.name) || self.changes_children_seen(done),
            }
    }

    fn changes_children_seen(&self, Done { write, effect }: &Done) -> bool {
        let mut seen = self.notes.children.iter().map(|index| &self.binding.charter.children[*index]);
        seen.find(|seen| seen.kind == write.kind).is_some_and(|seen| match (&write.before, effect) {
            (Some(before), Effect::Stored(after)) if matches!(write.action, Action::Update | Action::Repair) => {
                seen.projection.of(before) != seen.projection.of(after)
            }
            _ => true,
        })
    }

    fn schedule(mut self, ending: Option<Ending>, slowdown: Option<Duration>) -> Next {
        let now = Instant::now();
        let worst = self.failures.iter().map(|failure| failure.class).min();
        let retry_class = self
            .failures
            .iter()
            .map(|failure| failure.class)
            .max()
            .filter(|_| ending.as_ref().is_some_and(|ending| !ending.failed));
        let retries = worst.is_some() || ending.as_ref().is_none_or(|ending| ending.failed);
        let mut again = ending.as_ref().is_some_and(|ending| ending.more_to_do)
            || self.done.iter().any(|done| self.calls_for_another_pass(done));

        let subscriptions = std::mem::take(&mut self.notes.subscriptions);
        if ending.is_some() || !subscriptions.is_empty() {
            self.memory.subscriptions = subscriptions;
        }
        if ending.is_some() {
            let shown = |failure: &Failure| failure.class != Class::Stale;
            let rejected: Vec<_> = self.failures.drain(..).filter(shown).take(MAX_REJECTED).collect();
            let identity = |failure: &Failure| (failure.key.clone(), failure.reason.clone());
            let set = |failures: &[Failure]| failures.iter().map(identity).collect::<std::collections::BTreeSet<_>>();
            again |= self.notes.saw_rejected_writes && set(&rejected) != set(&self.memory.rejected);
            self.memory.rejected = rejected;
        }

        let resync =
            Duration::from_secs(self.binding.charter.spec.resync_seconds.into()).mul_f64(rand::random_range(0.9..1.1));
        let requeue_after = ending.as_ref().and_then(|ending| ending.requeue_after);
        let timers = [
            again.then_some((Duration::ZERO, Cause::OwnWrite)),
            retries.then(|| {
                (
                    back_off(if ending.is_none() { Some(Class::Stale) } else { retry_class }, self.memory.failures),
                    Cause::Retry,
                )
            }),
            // A guest that always asks for 0 must not spin a core.
            requeue_after.map(|delay| (delay.max(Duration::from_millis(10)), Cause::Requeue)),
            slowdown.map(|delay| (delay, Cause::Retry)),
            Some((resync, Cause::Resync)),
        ];
        self.memory.failures = if retries { self.memory.failures.saturating_add(1) } else { 0 };
        let failed =
            ending.as_ref().is_some_and(|ending| ending.failed) || worst.is_some_and(|class| class != Class::Stale);
        self.controller.metrics.count_pass(failed, retries, requeue_after.is_some());
        if failed {
            crate::traces::mark_pass_failed();
        }

        let own_versions = self.done.iter().filter(|done| done.changed()).flat_map(|done| match &done.effect {
            Effect::Stored(object) => [object.version, 0],
            Effect::Deleted(object) => [object.version, done.write.before.as_ref().map_or(0, |before| before.version)],
            _ => [0, 0],
        });
        Next {
            timer: timers
                .into_iter()
                .flatten()
                .min_by_key(|(delay, _)| *delay)
                .map(|(delay, cause)| (now + delay, cause)),
            hold: slowdown.map(|delay| now + delay),
            own_versions: own_versions.filter(|version| *version != 0).collect(),
        }
    }
}
