//! While a version rolls out: which parents it has been given, and how they have fared since.

use super::{
    queue::Cause,
    reconciler::{Finding, Fitness, Reconciler, RolloutPart},
    triggers::Triggers,
};
use crate::{
    api::failure::Class,
    cache::view::{Subscription, View},
    k8s::{key::Key, object::Object},
    spec::contract::Problem,
};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

/// Troubled passes in a row that make a parent count as failing.
const STRIKES: u32 = 3;

#[derive(Clone)]
pub struct CanaryParent {
    pub key: Key,
    /// It runs on the new version.
    pub admitted: bool,
    /// The new version is not to blame for what becomes of it.
    pub excused: bool,
    /// It has had a turn, in this roll-out or an interrupted one, so the old version would undo that.
    is_ahead: bool,
    /// A parent that is edited or replaced may fail for that reason.
    identity: (Box<str>, Option<i64>),
    before: Fitness,
    /// `before` comes from a real pass, which alone shows whether the server takes its writes.
    measured: bool,
    /// Some pass has left it as well as it was.
    recovered: bool,
    /// The last one has.
    is_well: bool,
    strikes: u32,
    /// The server, rather than the new version, kept its last pass from succeeding.
    hindrance: Option<Class>,
    problem: Option<Problem>,
}

impl CanaryParent {
    pub fn new(parent: &Object, before: Fitness, admitted: bool) -> Self {
        Self {
            key: parent.key.clone(),
            admitted,
            excused: false,
            is_ahead: false,
            identity: (parent.uid.clone(), parent.generation),
            before,
            measured: false,
            recovered: admitted,
            is_well: admitted,
            strikes: 0,
            hindrance: None,
            problem: None,
        }
    }

    fn note(&mut self, finding: Finding) {
        match (finding, self.admitted) {
            (Finding::NeedsNothing, false) => (self.before, self.measured) = (Fitness::Working, true),
            (Finding::Fitness(fitness, _), false) => (self.before, self.measured) = (fitness, true),
            (Finding::Hindered(..), false) => {}
            // One that was Ready counts again if it is resumed.
            (Finding::NeedsNothing, true) if self.before == Fitness::Ready => {
                (self.recovered, self.is_well, self.strikes) = (true, true, 0);
            }
            (Finding::NeedsNothing, true) => self.excused = true,
            (Finding::Fitness(fitness, problem), true) => {
                (self.problem, self.hindrance) = (problem, None);
                self.is_well = fitness >= self.before;
                self.recovered |= self.is_well;
                self.strikes = match fitness {
                    Fitness::Stalled => STRIKES,
                    Fitness::Troubled => self.strikes.saturating_add(1),
                    Fitness::Working | Fitness::Ready => 0,
                };
            }
            (Finding::Hindered(class, problem), true) => {
                self.hindrance = Some(class);
                self.problem = problem.or_else(|| Some(class.problem("its writes do not get through")));
            }
        }
    }

    fn can_regress(&self) -> bool {
        self.admitted && !self.excused && self.before >= Fitness::Working
    }

    fn has_relapsed(&self) -> bool {
        self.can_regress() && self.recovered && !self.is_well
    }

    /// Takes on what an interrupted roll-out knew of it. Returns whether it is to be watched from the start.
    fn continue_from(&mut self, earlier: &Self) -> bool {
        self.is_ahead = earlier.is_ahead || (earlier.admitted && earlier.excused);
        if !(self.is_ahead && earlier.measured && !earlier.excused && earlier.identity == self.identity) {
            return false;
        }
        if self.admitted {
            *self = Self { admitted: true, excused: self.excused, ..earlier.clone() };
        } else {
            (self.before, self.measured) = (earlier.before, true);
        }
        self.can_regress()
    }
}

/// A reconciler's part in a canary.
pub enum Part {
    New(Arc<Canary>),
    Old(Weak<Canary>),
}

pub struct Canary(Mutex<Option<Ongoing>>);

struct Ongoing {
    old: Option<Arc<Reconciler>>,
    kind: String,
    parents: View,
    members: HashMap<Key, CanaryParent>,
    triggers: Option<Arc<Triggers>>,
    old_subscriptions: Vec<Subscription>,
    /// How many members have been measured.
    measured: usize,
}

/// The admitted parents that were healthy and are not, each described.
#[derive(Default)]
pub struct Casualties {
    pub failing: Vec<String>,
    /// Not yet as well as they were.
    pub unsettled: Vec<String>,
    /// The same, but through the server's errors, or because it asks for a pause.
    pub hindered: Vec<String>,
    pub throttled: usize,
    /// How many are as well as they were.
    pub recovered: usize,
}

impl Canary {
    /// Without `old`, or if it is ahead of that, a parent waits for its turn unless it changes.
    pub fn new(
        new: &Reconciler,
        old: Option<Arc<Reconciler>>,
        members: impl Iterator<Item = CanaryParent>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|canary| {
            if let Some(old) = &old {
                old.part.get_or_init(|| Box::new(Part::Old(canary.clone())));
            }
            Self(Mutex::new(Some(Ongoing {
                old,
                kind: new.controller.parent.name.kind.clone(),
                parents: new.parents.clone(),
                members: members.map(|member| (member.key.clone(), member)).collect(),
                triggers: None,
                old_subscriptions: vec![],
                measured: 0,
            })))
        })
    }

    fn with<T: Default>(&self, act: impl FnOnce(&mut Ongoing) -> T) -> T {
        self.0.lock().as_mut().map(act).unwrap_or_default()
    }

    /// A parent that an interrupted roll-out has changed does not go back to the old version, and has yet to show that
    /// it is as well as before. Returns whether there are any that need no turn.
    pub fn take_over(&self, interrupted: &Self) -> bool {
        let Some(interrupted) = &*interrupted.0.lock() else { return false };
        self.with(|canary| {
            let mut has_any = false;
            for (key, member) in &mut canary.members {
                match interrupted.members.get(key) {
                    Some(earlier) => has_any |= member.continue_from(earlier),
                    // It was made meanwhile, unless it was another replica's.
                    None => {
                        member.is_ahead = interrupted.old.as_ref().is_some_and(|old| old.controller.is_in_shard(key))
                    }
                }
            }
            has_any
        })
    }

    pub fn is_ahead(&self, key: &Key) -> bool {
        self.with(|canary| canary.members.get(key).is_some_and(|member| member.is_ahead))
    }

    /// Parents that had settled and did not stay well have to settle again. Returns how many.
    pub fn unsettle_relapsed(&self) -> usize {
        self.with(|canary| {
            let mut relapsed = 0;
            for member in canary.members.values_mut().filter(|member| member.has_relapsed()) {
                member.recovered = false;
                relapsed += 1;
            }
            relapsed
        })
    }

    pub async fn synced(&self) {
        if let Some(parents) = self.with(|canary| Some(canary.parents.clone())) {
            // Passes report a watch that has failed.
            let _ = parents.synced().await;
        }
    }

    /// Whether the old version has nothing more to show of how the parent does.
    pub fn is_measured(&self, key: &Key) -> bool {
        self.with(|canary| {
            let exists = canary.old.as_ref().is_some_and(|old| old.parents.get(key).is_some());
            canary.members.get(key).map(|member| !exists || member.measured || member.is_ahead)
        })
        .unwrap_or(true)
    }

    pub fn measured(&self) -> usize {
        self.with(|canary| canary.measured)
    }

    /// A parent that could not be measured may have been failing all along.
    pub fn admit(&self, key: &Key) {
        let is_measured = self.is_measured(key);
        self.with(|canary| {
            let member = canary.members.get_mut(key)?;
            (member.admitted, member.is_ahead, member.excused) = (true, true, member.excused || !is_measured);
            canary.triggers.as_ref().map(|triggers| triggers.add(key, Cause::Upgrade, 0))
        });
    }

    pub fn casualties(&self, found: &mut Casualties) {
        self.with(|canary| {
            for member in canary.members.values().filter(|member| member.can_regress()) {
                let list = match member.hindrance {
                    _ if member.recovered && member.strikes < STRIKES => {
                        found.recovered += 1;
                        continue;
                    }
                    _ if canary.parents.get(&member.key).is_none() => continue,
                    _ if member.strikes >= STRIKES => &mut found.failing,
                    Some(Class::Throttled) => {
                        found.throttled += 1;
                        continue;
                    }
                    Some(_) => &mut found.hindered,
                    None => &mut found.unsettled,
                };
                let why = member.problem.as_ref().map_or("it has had no pass".into(), ToString::to_string);
                list.push(format!("{} {}: {why}", canary.kind, member.key));
            }
        });
    }

    /// From here on every parent is the new version's, and the old one is let go.
    pub fn finish(&self) {
        let _ongoing = self.0.lock().take();
    }
}

impl Part {
    fn new_canary(&self) -> Option<&Canary> {
        if let Self::New(canary) = self { Some(canary) } else { None }
    }
}

impl RolloutPart for Part {
    fn instead(&self, key: &Key) -> Option<Option<Arc<Reconciler>>> {
        self.new_canary()?.with(|canary| {
            let member = canary.members.get_mut(key).filter(|member| !member.admitted)?;
            let is_as_it_was = |parent: Arc<Object>| !parent.is_unseen() && parent.generation == member.identity.1;
            let old = canary.old.clone().filter(|_| !member.is_ahead);
            member.admitted = old.is_none() && !canary.parents.get(key).is_some_and(is_as_it_was);
            (!member.admitted).then_some(old)
        })
    }

    fn attach(&self, triggers: &Arc<Triggers>) -> Option<View> {
        self.new_canary()?.with(|canary| {
            canary.triggers = Some(triggers.clone());
            let old = canary.old.as_deref()?;
            canary.old_subscriptions = old.subscribe(triggers);
            Some(old.parents.clone())
        })
    }

    fn note(&self, parent: &Object, finding: Finding) {
        let (canary, is_new) = match self {
            Self::New(canary) => (Some(canary.clone()), true),
            Self::Old(canary) => (canary.upgrade(), false),
        };
        let note = |canary: &mut Ongoing| {
            let member = canary.members.get_mut(&parent.key).filter(|member| member.admitted == is_new)?;
            let (was_measured, identity) = (member.measured, (parent.uid.clone(), parent.generation));
            member.excused |= is_new && identity != member.identity;
            member.identity = identity;
            member.note(finding);
            canary.measured += usize::from(member.measured && !was_measured);
            Some(())
        };
        canary.and_then(|canary| canary.with(note));
    }
}
