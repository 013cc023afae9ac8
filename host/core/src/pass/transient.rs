//! Failures that are normal for a moment, and since when each has been going on. None stays silent past `GRACE`.

use crate::{
    api::failure::{Class, Failure},
    k8s::{key::Key, kind::KindName},
    runtime::Instant,
};
use foldhash::HashMap;
use std::time::Duration;

/// Short enough for the report to be in place within 15 s.
pub const GRACE: Duration = Duration::from_secs(13);

/// `None` is the pass as a whole.
type Subject = Option<(KindName, Key)>;

struct Spell {
    since: Instant,
    is_current: bool,
}

#[derive(Default)]
pub struct TransientFailures(HashMap<Subject, Spell>);

impl TransientFailures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes that it is happening now. `None` is a pass that was cut short.
    pub fn is_overdue(&mut self, failure: Option<&Failure>, now: Instant) -> bool {
        // Throttling hits whichever write comes first.
        let failure = failure.filter(|failure| failure.class != Class::Throttled);
        let subject = failure.map(|failure| (failure.kind.clone(), failure.key.clone()));
        let spell = self.0.entry(subject).or_insert(Spell { since: now, is_current: true });
        spell.is_current = true;
        now - spell.since >= GRACE
    }

    /// Returns when the next failure falls due. Only a pass that tried everything shows that one has ended.
    pub fn end_pass(&mut self, tried_everything: bool, now: Instant) -> Option<Instant> {
        self.0.retain(|_, spell| std::mem::take(&mut spell.is_current) || !tried_everything);
        self.0.values().map(|spell| spell.since + GRACE).filter(|due| *due > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::contract::Verb;

    fn stale(name: &str) -> Failure {
        let (kind, key) = (KindName::new("v1", "Pod"), Key::new("ns", name));
        Failure { class: Class::Stale, kind, key, verb: Verb::Apply, reason: String::new(), message: String::new() }
    }

    #[test]
    fn a_failure_falls_due_through_passes_that_are_cut_short() {
        let (mut transient, now) = (TransientFailures::default(), Instant::default());
        assert!(!transient.is_overdue(Some(&stale("a")), now));
        assert_eq!([transient.end_pass(true, now), transient.end_pass(false, now)], [Some(now + GRACE); 2]);
        assert!(transient.is_overdue(Some(&stale("a")), now + GRACE));
    }

    #[test]
    fn races_lost_on_one_object_after_another_are_no_failure() {
        let (mut transient, now) = (TransientFailures::default(), Instant::default());
        for (name, seconds) in ["a", "b"].iter().cycle().zip(0..30) {
            let now = now + Duration::from_secs(seconds);
            assert!(!transient.is_overdue(Some(&stale(name)), now));
            transient.end_pass(true, now);
        }
    }
}
