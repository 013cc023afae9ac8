//! When a parent runs again.

use super::Pass;
use crate::{
    api::failure::{Class, Failure},
    cache::store::deletion_of,
    pass::{
        jobs,
        outcome::{Consequences, ReconcileResult},
        queue::{Cause, Next},
        result::{Effect, WriteResult},
        write::Action,
    },
    runtime::{Backoff, Instant},
};
use std::{collections::BTreeSet, time::Duration};

/// A guest sees at most this many rejected writes.
const MAX_REJECTED: usize = 100;

const RUNAWAY_PAUSE: Duration = Duration::from_secs(30);

fn backoff(class: Class) -> Backoff {
    match class {
        // Only a change to the cluster's rules can help, and nothing announces one.
        Class::Invalid | Class::Irreversible => Backoff::from_millis(5_000, 600_000),
        Class::InTheWay => Backoff::from_millis(5_000, 30_000),
        Class::Lost | Class::Conflict | Class::Stale => Backoff::from_millis(50, 30_000),
        Class::Throttled => Backoff::from_millis(250, 30_000),
        _ => Backoff::from_millis(100, 300_000),
    }
}

impl Pass<'_> {
    /// Whether the guest would see something new, or the planner has a next step, because of this write.
    fn calls_for_another_pass(&self, done: &WriteResult) -> bool {
        let write = &done.write;
        let is_to_parent = || write.kind == self.reconciler.controller.parent && write.key == self.turn.key;
        done.changed()
            && match (write.action, &done.effect) {
                (Action::Status | Action::Finalizer, _) => false,
                (Action::Mark, _) => !is_to_parent(),
                (Action::Recreate | Action::Delete, _) => true,
                (Action::Write, _) if is_to_parent() => true,
                // Its run is yet to be recorded.
                (Action::Create | Action::Update, Effect::Stored(job)) if jobs::is_recorded(&write.kind.name, job) => {
                    true
                }
                _ => self.reads.kinds.contains(&write.kind.name) || self.changes_children_seen(done),
            }
    }

    fn changes_children_seen(&self, WriteResult { write, effect }: &WriteResult) -> bool {
        let mut seen = self.reads.children.iter().map(|index| &self.reconciler.controller.children[*index]);
        seen.find(|seen| seen.kind == write.kind).is_some_and(|seen| match (write.action, effect) {
            (Action::Create, Effect::Stored(new)) => seen.shows(new),
            (Action::Update | Action::Repair, Effect::Stored(after)) => {
                seen.show(write.before.as_slice()) != seen.show(std::slice::from_ref(after))
            }
            _ => true,
        })
    }

    /// Returns the delay before another attempt, if one is called for.
    fn retry(&mut self, class: Option<Class>, now: Instant) -> Option<Duration> {
        if let Some((until, _)) = self.state.throttled.as_ref().filter(|_| self.api.retry_after().is_none()) {
            return Some(*until - now);
        }
        let Some(class) = self.api.retry_after().map(|_| Class::Throttled).or(class) else {
            self.state.failures.clear();
            return None;
        };
        // What was in the way is gone, and the quota that it held will follow in a moment.
        let was_in_the_way = self.state.rejected.iter().any(|failure| failure.class == Class::InTheWay);
        if was_in_the_way && class == Class::Quota {
            self.state.failures.clear();
        }
        let earlier = self.state.failures.entry(class).or_default();
        let delay = backoff(class).delay(std::mem::replace(earlier, earlier.saturating_add(1)));
        let pause = self.api.retry_after().map(|asked| self.runtime().jitter(asked.max(delay), 1.0..1.2));
        let problem = || {
            let refused = self.failures.iter().find(|failure| failure.class >= Class::ServerError);
            Class::Throttled.problem(&refused.map_or("the API server asked for a pause".into(), ToString::to_string))
        };
        self.state.throttled = pause.map(|pause| (now + pause, problem()));
        pause.or(Some(delay))
    }

    pub(super) fn schedule(
        mut self,
        consequences: &Consequences,
        slowdown: Option<Duration>,
        tried_everything: bool,
    ) -> (Next, ReconcileResult) {
        let now = self.now();
        let retry = self.retry(consequences.retry, now);
        let mut again = self.remainder.has_next_wave || self.done.iter().any(|done| self.calls_for_another_pass(done));

        let subscriptions = std::mem::take(&mut self.reads.subscriptions);
        if tried_everything || !subscriptions.is_empty() {
            self.state.subscriptions = subscriptions;
        }
        if tried_everything {
            let has_lasted = consequences.warning.is_some_and(|warning| warning.reason == Class::Stale.reason());
            let shown =
                |failure: &Failure| !failure.class.is_passing() || (failure.class == Class::Stale && has_lasted);
            let rejected: Vec<_> = self.failures.drain(..).filter(shown).take(MAX_REJECTED).collect();
            let identity = |failure: &Failure| (failure.key.clone(), failure.reason.clone());
            let set = |failures: &[Failure]| failures.iter().map(identity).collect::<BTreeSet<_>>();
            again |= self.reads.saw_rejected_writes && set(&rejected) != set(&self.state.rejected);
            self.state.rejected = rejected;
            self.state.is_catching_up = false;
        }

        let resync = self.runtime().jitter(self.reconciler.resync(), 0.9..1.1);
        let requeue_after = self.remainder.requeue_after;
        let is_throttled = self.state.throttled.is_some();
        let report_at = self.state.transient.end_pass(tried_everything && !is_throttled, now);
        let timers = [
            (again && !is_throttled).then_some((now, Cause::OwnWrite)),
            retry.map(|delay| (now + delay, Cause::Retry)),
            report_at.map(|at| (at, Cause::Retry)),
            // A guest that always asks for 0 must not spin a core.
            requeue_after.map(|delay| (now + delay.max(Duration::from_millis(10)), Cause::Requeue)),
            self.state.loops.lapses().map(|at| (at, Cause::Lapse)),
            Some((now + resync, Cause::Resync)),
        ];
        let result = match (consequences.is_error, retry, requeue_after) {
            (true, ..) => ReconcileResult::Error,
            (_, Some(_), _) => ReconcileResult::Requeue,
            (.., Some(_)) => ReconcileResult::RequeueAfter,
            _ => ReconcileResult::Success,
        };

        let own_versions = self.done.iter().filter(|done| done.changed()).flat_map(|done| match &done.effect {
            Effect::Stored(object) => [object.version, 0],
            Effect::Deleted(object) => {
                [object, done.write.before.as_ref().unwrap_or(object)].map(|last| deletion_of(last.version))
            }
            _ => [0, 0],
        });
        // Or a child that keeps changing would keep a runaway running.
        let runaway =
            self.reconciler.program.as_ref().filter(|_| self.state.has_overrun && self.reconciler.is_throttled());
        let slowdown = slowdown.max(runaway.map(|program| RUNAWAY_PAUSE.min(3 * program.limits.timeout)));
        let next = Next {
            timer: timers.into_iter().flatten().min_by_key(|(at, _)| *at),
            hold: slowdown.map(|delay| now + delay),
            own_versions: own_versions.filter(|version| *version != 0).collect(),
        };
        (next, result)
    }
}
