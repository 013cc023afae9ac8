//! When a parent runs again.

use super::{
    ending::Ending,
    pass::Pass,
    queue::{Cause, Next},
};
use crate::{
    cache::deletion_of,
    execute::{Done, Effect},
};
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};
use windlass_core::{
    api::failure::{Class, Failure},
    pass::{jobs, write::Action},
};

/// A guest sees at most this many rejected writes.
const MAX_REJECTED: usize = 100;

/// The first delay and the longest, by what went wrong.
fn back_off(class: Option<Class>, failures: u32) -> Duration {
    let (first_ms, longest_s) = match class {
        // Only a change to the cluster's rules can help, and nothing announces one.
        Some(Class::Invalid | Class::Irreversible) => (5_000, 600),
        Some(Class::InTheWay) => (5_000, 30),
        Some(Class::Conflict | Class::Stale) => (50, 30),
        Some(Class::Throttled) => (250, 30),
        _ => (100, 300),
    };
    Duration::from_millis(first_ms << failures.min(16)).min(Duration::from_secs(longest_s))
}

impl Pass<'_> {
    /// Whether the guest would see something new, or the planner has a next step, because of this write.
    fn calls_for_another_pass(&self, done: &Done) -> bool {
        let write = &done.write;
        let is_to_parent = || write.kind == self.reconciler.controller.parent && write.key == self.turn.key;
        done.changed()
            && match (write.action, &done.effect) {
                (Action::Status | Action::Finalizer, _) => false,
                (Action::Mark, _) => !is_to_parent(),
                (Action::Recreate | Action::Delete, _) => true,
                (Action::Write, _) if is_to_parent() => true,
                // Its run is yet to be recorded.
                (Action::Create | Action::Update, Effect::Stored(job)) if jobs::has_ttl(&write.kind.name, job) => true,
                _ => self.notes.reads.contains(&write.kind.name) || self.changes_children_seen(done),
            }
    }

    fn changes_children_seen(&self, Done { write, effect }: &Done) -> bool {
        let mut seen = self.notes.children.iter().map(|index| &self.reconciler.controller.children[*index]);
        seen.find(|seen| seen.kind == write.kind).is_some_and(|seen| match (&write.before, effect) {
            (Some(before), Effect::Stored(after)) if matches!(write.action, Action::Update | Action::Repair) => {
                seen.projection.of(before) != seen.projection.of(after)
            }
            _ => true,
        })
    }

    /// Returns the delay before another attempt, if one is called for.
    fn retry(&mut self, ending: Option<&Ending>, now: Instant) -> Option<Duration> {
        if let Some((until, _)) = self.memory.throttled.as_ref().filter(|_| self.traffic.retry_after().is_none()) {
            return Some(until.saturating_duration_since(now));
        }
        // A finalizer's going is a change like any other.
        let classes = self.failures.iter().map(|failure| failure.class).filter(|class| *class != Class::Held);
        let class = match ending {
            _ if self.traffic.retry_after().is_some() => Some(Class::Throttled),
            None => Some(Class::Stale),
            Some(ending) if ending.failed => classes.max().filter(|class| class.is_passing()),
            Some(_) if classes.clone().next().is_some() => classes.max(),
            Some(_) => {
                self.memory.failures = 0;
                return None;
            }
        };
        // What was in the way is gone, and the quota that it held will follow in a moment.
        let was_in_the_way = self.memory.rejected.iter().any(|failure| failure.class == Class::InTheWay);
        if was_in_the_way && class == Some(Class::Quota) {
            self.memory.failures = 0;
        }
        let delay = back_off(class, self.memory.failures);
        self.memory.failures = self.memory.failures.saturating_add(1);
        let pause = self.traffic.retry_after().map(|asked| asked.max(delay).mul_f64(rand::random_range(1.0..1.2)));
        let problem = || {
            let refused = self.failures.iter().find(|failure| failure.class >= Class::ServerError);
            Class::Throttled.problem(&refused.map_or("the API server asked for a pause".into(), ToString::to_string))
        };
        self.memory.throttled = pause.map(|pause| (now + pause, problem()));
        pause.or(Some(delay))
    }

    pub(super) fn schedule(
        mut self,
        ending: Option<Ending>,
        slowdown: Option<Duration>,
        tried_everything: bool,
    ) -> Next {
        let now = Instant::now();
        let retry = self.retry(ending.as_ref(), now);
        let failed = ending.as_ref().is_some_and(|ending| ending.failed || ending.is_overdue)
            || self.failures.iter().any(|failure| !failure.class.is_passing());
        let mut again = ending.as_ref().is_some_and(|ending| ending.more_to_do)
            || self.done.iter().any(|done| self.calls_for_another_pass(done));

        let subscriptions = std::mem::take(&mut self.notes.subscriptions);
        if tried_everything || !subscriptions.is_empty() {
            self.memory.subscriptions = subscriptions;
        }
        if tried_everything {
            let shown = |failure: &Failure| {
                !failure.class.is_passing()
                    || (failure.class == Class::Stale && ending.as_ref().is_some_and(|ending| ending.is_overdue))
            };
            let rejected: Vec<_> = self.failures.drain(..).filter(shown).take(MAX_REJECTED).collect();
            let identity = |failure: &Failure| (failure.key.clone(), failure.reason.clone());
            let set = |failures: &[Failure]| failures.iter().map(identity).collect::<BTreeSet<_>>();
            again |= self.notes.saw_rejected_writes && set(&rejected) != set(&self.memory.rejected);
            self.memory.rejected = rejected;
            self.memory.is_catching_up = false;
        }

        let resync = self.reconciler.resync().mul_f64(rand::random_range(0.9..1.1));
        let requeue_after = ending.as_ref().and_then(|ending| ending.requeue_after);
        let is_throttled = self.memory.throttled.is_some();
        let report_at = self.memory.lasting.end_pass(tried_everything && !is_throttled, now);
        let timers = [
            (again && !is_throttled).then_some((now, Cause::OwnWrite)),
            retry.map(|delay| (now + delay, Cause::Retry)),
            report_at.map(|at| (at, Cause::Retry)),
            // A guest that always asks for 0 must not spin a core.
            requeue_after.map(|delay| (now + delay.max(Duration::from_millis(10)), Cause::Requeue)),
            self.memory.loops.lapses().map(|at| (at, Cause::Lapse)),
            Some((now + resync, Cause::Resync)),
        ];
        self.controller.metrics.count_pass(failed, retry.is_some(), requeue_after.is_some());
        if failed {
            crate::traces::mark_pass_failed();
        }

        let own_versions = self.done.iter().filter(|done| done.changed()).flat_map(|done| match &done.effect {
            Effect::Stored(object) => [object.version, 0],
            Effect::Deleted(object) => {
                [object, done.write.before.as_ref().unwrap_or(object)].map(|last| deletion_of(last.version))
            }
            _ => [0, 0],
        });
        Next {
            timer: timers.into_iter().flatten().min_by_key(|(at, _)| *at),
            hold: slowdown.map(|delay| now + delay),
            own_versions: own_versions.filter(|version| *version != 0).collect(),
        }
    }
}
