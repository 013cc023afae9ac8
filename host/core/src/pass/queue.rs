//! Which parent runs next: each at most once at a time, changes ahead of resyncs.
//!
//! Time is passed in, so the rules are tested without a clock.

use crate::{k8s::key::Key, runtime::Instant};
use foldhash::HashMap;
use std::{
    collections::{BTreeSet, VecDeque},
    fmt,
};

/// One turn in this many goes to a resync, so that a steady stream of changes cannot starve them.
const RESYNC_TURN: u32 = 16;
/// Triggers remembered during one pass. Past this, the parent simply runs again.
const MAX_PENDING: usize = 64;

/// Why a parent runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// The host started, or the plugin changed.
    Load,
    /// A roll-out gave it to the new version.
    Upgrade,
    Resync,
    Parent,
    Child {
        kind: String,
        key: Key,
    },
    Read {
        kind: String,
        key: Key,
    },
    /// The guest has yet to see what its last pass wrote.
    OwnWrite,
    Requeue,
    Retry,
    /// A watch failed or recovered.
    Watch,
    /// A loop that was slowed down seems to have ended.
    Lapse,
}

impl Cause {
    fn is_urgent(&self) -> bool {
        !matches!(self, Self::Load | Self::Resync | Self::Watch)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Load => write!(f, "the plugin was loaded"),
            Self::Upgrade => write!(f, "its turn came in a roll-out"),
            Self::Resync => write!(f, "periodic resync"),
            Self::Parent => write!(f, "the parent changed"),
            Self::Child { kind, key } => write!(f, "child {kind} {key} changed"),
            Self::Read { kind, key } => write!(f, "{kind} {key}, which it read, changed"),
            Self::OwnWrite => write!(f, "the previous pass's writes"),
            Self::Requeue => write!(f, "the guest asked to run again"),
            Self::Retry => write!(f, "retry after a failure"),
            Self::Watch => write!(f, "a watch failed or recovered"),
            Self::Lapse => write!(f, "a slow-down ran out"),
        }
    }
}

/// What a finished pass asks for.
#[derive(Debug, Default)]
pub struct Next {
    pub timer: Option<(Instant, Cause)>,
    /// Changes before this moment wait for it.
    pub hold: Option<Instant>,
    /// Object versions that the pass itself wrote. Their echoes are not news.
    pub own_versions: Vec<u64>,
}

#[derive(Debug, PartialEq)]
pub struct Turn {
    pub key: Key,
    pub cause: Cause,
    pub since: Instant,
}

enum Entry {
    Waiting { until: Instant, cause: Cause, hold: Option<Instant> },
    Queued { since: Instant, cause: Cause },
    Running(Vec<(Cause, u64)>),
}

#[derive(Default)]
pub struct Queue {
    entries: HashMap<Key, Entry>,
    changes: VecDeque<Key>,
    /// May hold keys that have since moved to `changes`.
    resyncs: VecDeque<Key>,
    timers: BTreeSet<(Instant, Key)>,
    queued: usize,
    running: usize,
    turns: u32,
}

impl Queue {
    pub fn queued(&self) -> usize {
        self.queued
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// `version` is that of the object that changed, or 0.
    pub fn add(&mut self, key: &Key, cause: Cause, version: u64, now: Instant) {
        match self.entries.get_mut(key) {
            Some(Entry::Running(pending)) if pending.len() < MAX_PENDING => pending.push((cause, version)),
            Some(Entry::Running(pending)) => pending[0] = (cause, 0),
            Some(Entry::Queued { cause: earlier, .. }) => {
                if cause.is_urgent() && !earlier.is_urgent() {
                    *earlier = cause;
                    self.changes.push_back(key.clone());
                } else if cause.is_urgent() && *earlier == Cause::Retry {
                    // A mere retry may be put off.
                    *earlier = cause;
                }
            }
            Some(Entry::Waiting { until, hold, .. }) => {
                let hold = *hold;
                self.timers.remove(&(*until, key.clone()));
                self.schedule(key, cause, now, hold, now);
            }
            None => self.schedule(key, cause, now, None, now),
        }
    }

    fn schedule(&mut self, key: &Key, cause: Cause, at: Instant, hold: Option<Instant>, now: Instant) {
        let until = hold.map_or(at, |hold| hold.max(at));
        let entry = if until > now {
            self.timers.insert((until, key.clone()));
            Entry::Waiting { until, cause, hold }
        } else {
            if cause.is_urgent() { &mut self.changes } else { &mut self.resyncs }.push_back(key.clone());
            self.queued += 1;
            Entry::Queued { since: now, cause }
        };
        self.entries.insert(key.clone(), entry);
    }

    /// Moves parents whose time has come into the queue.
    pub fn tick(&mut self, now: Instant) {
        while self.next_timer().is_some_and(|at| at <= now) {
            let Some((_, key)) = self.timers.pop_first() else { break };
            if let Some(Entry::Waiting { cause, .. }) = self.entries.remove(&key) {
                self.schedule(&key, cause, now, None, now);
            }
        }
    }

    pub fn take(&mut self) -> Option<Turn> {
        self.turns = self.turns.wrapping_add(1);
        loop {
            let resync_first = self.turns.is_multiple_of(RESYNC_TURN) && !self.resyncs.is_empty();
            let key =
                if resync_first { None } else { self.changes.pop_front() }.or_else(|| self.resyncs.pop_front())?;
            let Some(entry @ Entry::Queued { .. }) = self.entries.get_mut(&key) else { continue };
            let Entry::Queued { since, cause } = std::mem::replace(entry, Entry::Running(vec![])) else { continue };
            self.queued -= 1;
            self.running += 1;
            return Some(Turn { key, cause, since });
        }
    }

    pub fn finish(&mut self, key: &Key, next: Next, now: Instant) {
        let Some(Entry::Running(pending)) = self.entries.remove(key) else { return };
        self.running -= 1;
        let news = pending.into_iter().filter(|(_, version)| *version == 0 || !next.own_versions.contains(version));
        let news = news.map(|(cause, _)| cause).min_by_key(|cause| !cause.is_urgent());
        if let Some((at, cause)) = news.map(|cause| (now, cause)).or(next.timer) {
            self.schedule(key, cause, at, next.hold, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn key(name: &str) -> Key {
        Key::new("ns", name)
    }

    fn drain(queue: &mut Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.take()).map(|turn| turn.key.name.to_string()).collect()
    }

    fn running(now: Instant) -> Queue {
        let mut queue = Queue::default();
        queue.add(&key("a"), Cause::Parent, 1, now);
        assert_eq!(drain(&mut queue), ["a"]);
        queue
    }

    #[test]
    fn a_change_overtakes_resyncs_and_runs_once() {
        let (mut queue, now) = (Queue::default(), Instant::default());
        for name in ["a", "b", "c"] {
            queue.add(&key(name), Cause::Load, 0, now);
        }
        queue.add(&key("c"), Cause::Parent, 1, now);
        queue.add(&key("c"), Cause::Parent, 2, now);
        assert_eq!(drain(&mut queue), ["c", "a", "b"]);
        assert_eq!((queue.queued(), queue.running()), (0, 3));
    }

    #[test]
    fn changes_do_not_starve_a_resync() {
        let (mut queue, now) = (Queue::default(), Instant::default());
        queue.add(&key("resync"), Cause::Resync, 0, now);
        (0..100).for_each(|n| queue.add(&key(&n.to_string()), Cause::Parent, 1, now));
        assert_eq!(drain(&mut queue).iter().position(|name| name == "resync"), Some(15));
    }

    #[test]
    fn a_change_during_a_pass_runs_after_it() {
        let now = Instant::default();
        let mut queue = running(now);
        queue.add(&key("a"), Cause::Parent, 2, now);
        assert!(queue.take().is_none());
        queue.finish(&key("a"), Next { own_versions: vec![3], ..Next::default() }, now);
        assert_eq!(drain(&mut queue), ["a"]);
    }

    #[test]
    fn the_echo_of_its_own_write_does_not_run_a_parent() {
        let now = Instant::default();
        let mut queue = running(now);
        queue.add(&key("a"), Cause::Parent, 2, now);
        queue.finish(&key("a"), Next { own_versions: vec![2], ..Next::default() }, now);
        assert!(queue.take().is_none() && queue.entries.is_empty());
    }

    #[test]
    fn a_change_cuts_a_back_off_short() {
        let now = Instant::default();
        let mut queue = running(now);
        queue.finish(
            &key("a"),
            Next { timer: Some((now + Duration::from_secs(60), Cause::Retry)), ..Next::default() },
            now,
        );
        assert!(queue.take().is_none());
        queue.add(&key("a"), Cause::Parent, 2, now);
        assert_eq!((drain(&mut queue).len(), queue.next_timer()), (1, None));
    }

    #[test]
    fn a_hold_delays_a_change_and_does_not_lose_it() {
        let now = Instant::default();
        let (mut queue, hold) = (running(now), now + Duration::from_secs(5));
        let timer = Some((now + Duration::from_secs(60), Cause::Resync));
        queue.finish(&key("a"), Next { timer, hold: Some(hold), ..Next::default() }, now);
        queue.add(&key("a"), Cause::Parent, 2, now);
        queue.tick(now + Duration::from_millis(4999));
        assert!(queue.take().is_none());
        queue.tick(hold);
        assert_eq!(queue.take().map(|turn| turn.cause), Some(Cause::Parent));
    }
}
