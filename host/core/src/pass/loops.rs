//! Notices a parent whose writes never come to rest, and says how long to slow it down. Nothing is dropped.

use super::{
    evaluate::Moment,
    queue::Cause,
    result::{Effect, WriteResult},
    write::{Action, Write, changed_fields},
};
use crate::{
    api::request::Method,
    k8s::{json, key::Key, kind::KindName, marks::HASH, object::Object},
    runtime::{Backoff, Instant},
    spec::contract::Problem,
};
use foldhash::{HashMap, HashSet};
use std::time::Duration;

/// Writes that are further apart have nothing to do with each other.
pub const WINDOW: Duration = Duration::from_secs(60);
const SLOWDOWN: Backoff = Backoff::from_millis(1_000, 30_000);
/// How often a write may be undone, and a whole batch of generated children deleted.
const UNDONE: u32 = 5;
const BATCHES_LOST: u32 = 10;
/// Passes in a row in which only the time or chance made the guest change an object.
const VOLATILE: u32 = 3;
/// Changes in a row to one object, each in answer to the last.
const CHASED: u32 = 20;
/// Passes in quick succession that a timer or something read called for, and that changed only the status.
const RESTAMPED: u32 = 20;
const QUICK: Duration = Duration::from_secs(1);
/// Passes in a row that only the previous pass's writes called for.
const SELF_DRIVEN: u32 = 50;

/// What is known of the recent writes to one object.
struct Target {
    fingerprint: String,
    undone: u32,
    chased: u32,
    last: Instant,
}

/// Passes in a row that changed something, though the parent did not change.
struct Streak {
    passes: u32,
    volatile: u32,
    moment: Moment,
    last: Instant,
}

#[derive(Default)]
pub struct Loops {
    targets: HashMap<(KindName, Key, Option<String>, Action), Target>,
    streak: Option<Streak>,
    /// Parents that read each other and put the time in their status wake each other for ever.
    status_streak: Option<Streak>,
    /// The UIDs of the last generated children, and how many batches before them were lost.
    generated: Option<(HashSet<Box<str>>, u32, Instant)>,
    self_driven: u32,
    generation: Option<i64>,
    /// The finding stands until this moment, so that Ready does not flap between two rounds.
    found: Option<(Problem, Instant)>,
    /// How long the rival took over its last round.
    round: Duration,
    /// A child that was deleted to be replaced gets its successor first.
    owed: Option<Duration>,
}

pub struct Observation<'a> {
    pub cause: &'a Cause,
    pub moment: Moment,
    pub parent: &'a Object,
    /// What the guest changes only because of the time or chance, as in "spec.x of Deployment ns/a".
    pub volatile: Option<String>,
    /// Whether a created child had been there before.
    pub has_vanished: &'a dyn Fn(&Write) -> bool,
    pub now: Instant,
}

/// How many rounds past its threshold a loop is.
type Finding = (u32, Problem);

fn name(write: &Write) -> String {
    format!("{} {}", write.kind.name.kind, write.key)
}

fn finding(rounds: u32, threshold: u32, reason: &str, message: impl FnOnce() -> String) -> Option<Finding> {
    Some((rounds.checked_sub(threshold)?, Problem::new(reason, message())))
}

fn volatile_finding(rounds: u32, what: &str) -> Option<Finding> {
    finding(rounds, VOLATILE, "NeverSettles", || {
        format!("{what} is different on every pass. The plugin must not take it from the time or a random value")
    })
}

/// The same for writes that ask for the same.
fn fingerprint(write: &Write) -> String {
    match write.body["metadata"]["annotations"][HASH].as_str() {
        Some(hash) if !write.kind.name.is_secret() && write.method != Method::MergePatch => hash.into(),
        _ if write.action == Action::Status => json::hash(write.body[1].clone()),
        _ => {
            let mut body = write.body.clone();
            json::remove(&mut body, "/metadata/resourceVersion");
            json::hash(body)
        }
    }
}

impl Loops {
    pub fn is_idle(&self, now: Instant) -> bool {
        let streaks = self.streak.iter().chain(&self.status_streak).map(|streak| streak.last);
        let last = self.targets.values().map(|target| target.last).chain(streaks);
        let mut last = last.chain(self.generated.as_ref().map(|(.., last)| *last));
        self.self_driven == 0 && self.found.is_none() && last.all(|last| now - last >= WINDOW)
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.found.as_ref().map(|(problem, _)| problem)
    }

    /// When the finding lapses, if nothing renews it.
    pub fn lapses(&self) -> Option<Instant> {
        self.found.as_ref().map(|(_, until)| *until)
    }

    /// Forgets what is too old, or was before the parent changed.
    pub fn begin_pass(&mut self, parent: &Object, now: Instant) {
        self.targets.retain(|_, target| now - target.last < WINDOW);
        let is_edited = std::mem::replace(&mut self.generation, parent.generation) != parent.generation;
        self.streak.take_if(|streak| is_edited || now - streak.last >= WINDOW);
        self.status_streak.take_if(|streak| now - streak.last >= if streak.volatile > 0 { WINDOW } else { QUICK });
        self.generated.take_if(|(.., last)| is_edited || now - *last >= WINDOW);
        self.found.take_if(|(_, until)| is_edited || now >= *until);
    }

    /// The time and seed of the last pass that wrote, if it is worth calling the guest again with those.
    /// A long streak is often honest work, so most of its passes are spared the call.
    pub fn moment_to_retry(&self) -> Option<Moment> {
        let streak = self.streak.as_ref().filter(|streak| streak.volatile > 0 || matches!(streak.passes % 16, 2 | 3));
        let streak = streak.or(self.status_streak.as_ref().filter(|streak| streak.passes >= RESTAMPED))?;
        Some(streak.moment)
    }

    pub fn note_children<'a>(&mut self, children: impl Iterator<Item = &'a Object>) {
        let mut children = children.filter(|child| !child.terminating);
        if let Some((uids, lost, _)) = &mut self.generated
            && !children.any(|child| uids.contains(&child.uid))
            && !uids.is_empty()
        {
            uids.clear();
            *lost += 1;
        }
    }

    /// For the writes to children and other objects. Returns how long the next pass must wait.
    pub fn observe(&mut self, done: &[WriteResult], seen: &Observation) -> Option<Duration> {
        let changes: Vec<_> = done.iter().filter(|done| done.changed()).collect();
        let is_self_driven = *seen.cause == Cause::OwnWrite && !changes.is_empty();
        self.self_driven = if is_self_driven { self.self_driven + 1 } else { 0 };
        let first = &changes.first()?.write;
        let restless = finding(self.self_driven, SELF_DRIVEN, "NeverSettles", || {
            format!("the plugin changes its answer after each of its own writes, such as to {}", name(first))
        });
        let findings = [
            restless,
            self.lost_batches(&changes, seen.now),
            self.each_target(&changes, seen),
            self.volatility(&changes, seen),
        ];
        let delay =
            self.slow_down(findings.into_iter().flatten().max_by_key(|(over, _)| *over), seen).or(self.owed.take());
        if changes.iter().any(|done| done.write.action == Action::Recreate) {
            self.owed = delay;
            return None;
        }
        delay
    }

    /// For the writes to the parent at the end of a pass, which are those from this index on.
    pub fn observe_last(&mut self, done: &[WriteResult], from: usize, seen: &Observation) -> Option<Duration> {
        let changes: Vec<_> = done[from..].iter().filter(|done| done.changed()).collect();
        let found = self.each_target(&changes, seen);
        let is_restamp = !changes.is_empty() && !done[..from].iter().any(WriteResult::changed);
        let found = found.or(if is_restamp { self.restamping(seen) } else { None });
        self.slow_down(found, seen)
    }

    fn restamping(&mut self, &Observation { cause, moment, now, ref volatile, .. }: &Observation) -> Option<Finding> {
        let last = self.status_streak.take().filter(|last| last.passes < RESTAMPED || volatile.is_some());
        matches!(cause, Cause::Read { .. } | Cause::Requeue).then_some(())?;
        let (passes, rounds) = last.map_or((0, 0), |last| (last.passes, last.volatile));
        let rounds = rounds + u32::from(volatile.is_some());
        self.status_streak = Some(Streak { passes: passes + 1, volatile: rounds, moment, last: now });
        volatile_finding(rounds, volatile.as_ref()?)
    }

    fn slow_down(&mut self, found: Option<Finding>, seen: &Observation) -> Option<Duration> {
        // A write to the parent can raise its generation, and that is no edit.
        self.generation = seen.parent.generation;
        let (over, mut problem) = found?;
        let delay = SLOWDOWN.delay(over);
        problem.message += "; passes are slowed down";
        self.found = Some((
            problem,
            seen.now + (2 * delay.max(std::mem::take(&mut self.round)) + Duration::from_secs(1)).min(WINDOW * 3 / 4),
        ));
        Some(delay)
    }

    fn each_target(&mut self, changes: &[&WriteResult], seen: &Observation) -> Option<Finding> {
        let is_written = |kind: &str, key: &Key| {
            changes.iter().any(|done| done.write.kind.name.kind == kind && done.write.key == *key)
                || self.targets.keys().any(|(known, name, ..)| known.kind == kind && name == key)
        };
        let is_answer = match seen.cause {
            Cause::OwnWrite => true,
            Cause::Child { kind, key } => is_written(kind, key),
            _ => false,
        };
        let findings = changes.iter().filter_map(|done| self.note(&done.write, is_answer, seen));
        findings.max_by_key(|(over, _)| *over)
    }

    /// The same write twice in a row means that the first was undone.
    fn note(&mut self, write: &Write, is_answer: bool, seen: &Observation) -> Option<Finding> {
        let (role, may_repeat) = match write.action {
            Action::Generate => return None,
            // A request, such as for an eviction, rather than a state.
            Action::Write if write.method == Method::Post && write.subresource.is_some() => return None,
            Action::Create => (Action::Update, (seen.has_vanished)(write)),
            Action::Update => (Action::Update, write.contested || write.method == Method::MergePatch),
            Action::Repair => (Action::Update, true),
            Action::Delete | Action::Recreate => (Action::Update, false),
            Action::Status => (Action::Status, write.rival.is_some()),
            Action::Finalizer => (Action::Finalizer, *seen.cause == Cause::Parent && !seen.parent.is_unseen()),
            action => (action, true),
        };
        let id = (write.kind.name.clone(), write.key.clone(), write.subresource.clone(), role);
        let is_chase = is_answer && write.action == Action::Update;
        let last = self.targets.remove(&id);
        if !may_repeat && !is_chase {
            return None;
        }
        let fingerprint = fingerprint(write);
        self.round = last.as_ref().map_or(Duration::ZERO, |last| seen.now - last.last);
        let (undone, chased) = last.map_or((0, 0), |last| {
            (if last.fingerprint == fingerprint || write.contested { last.undone } else { 0 }, last.chased)
        });
        // Counting up or down in steps, as a roll-out does, comes to an end.
        let field = (is_chase && chased >= UNDONE)
            .then(|| changed_fields(write).into_iter().find(|one| !one.found.is_number()));
        let chased = if is_chase && !matches!(field, Some(None)) { chased + 1 } else { 0 };
        let undone = undone + u32::from(may_repeat);
        self.targets.insert(id, Target { fingerprint, undone, chased, last: seen.now });

        let fight = finding(undone, UNDONE, "WriteFight", || {
            let rival = write.rival.as_ref().map_or("another writer".into(), |rival| format!("{rival:?}"));
            let field = changed_fields(write).first().map(|one| format!("{} of ", one.path)).unwrap_or_default();
            format!("{field}{} keeps being changed back by {rival}. Stop that writer, or yield the field", name(write))
        });
        fight.or_else(|| {
            let path = field??.path;
            finding(chased, CHASED, "NeverSettles", || {
                format!("the plugin answers each change to {} by changing {path} again", name(write))
            })
        })
    }

    fn volatility(&mut self, changes: &[&WriteResult], seen: &Observation) -> Option<Finding> {
        let edits = |done: &&WriteResult| {
            matches!(done.write.action, Action::Update | Action::Recreate | Action::Delete | Action::Write)
        };
        let (edits, moment, now) = (changes.iter().any(edits), seen.moment, seen.now);
        if edits && self.streak.is_none() && *seen.cause != Cause::Load {
            self.streak = Some(Streak { passes: 0, volatile: 0, moment, last: now });
        }
        let streak = self.streak.as_mut()?;
        (streak.moment, streak.last) = (moment, now);
        // The pass that sees whether a finding has lapsed must not renew it by itself.
        if !edits || (*seen.cause == Cause::Lapse && seen.volatile.is_some()) {
            return None;
        }
        streak.passes += 1;
        streak.volatile = if seen.volatile.is_some() { streak.volatile + 1 } else { 0 };
        volatile_finding(streak.volatile, seen.volatile.as_ref()?)
    }

    fn lost_batches(&mut self, changes: &[&WriteResult], now: Instant) -> Option<Finding> {
        let generated = || changes.iter().filter(|done| done.write.action == Action::Generate);
        let first = &generated().next()?.write;
        let uid =
            |done: &&WriteResult| if let Effect::Stored(child) = &done.effect { Some(child.uid.clone()) } else { None };
        let lost = self.generated.take().filter(|(uids, ..)| uids.is_empty()).map_or(0, |(_, lost, _)| lost);
        self.generated = Some((generated().filter_map(uid).collect(), lost, now));
        finding(lost, BATCHES_LOST, "WriteFight", || {
            format!("each new {}* is deleted as soon as it is made", name(first))
        })
    }
}
