//! While a version rolls out: which parents it has been given, and how they have fared since.

use super::{binding::Binding, inbox::Inbox, queue::Cause};
use crate::{
    cache::{Subscription, View},
    plan::{
        contract::Problem,
        failure::Class,
        object::{Key, Object},
    },
};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

/// Troubled passes in a row that make a parent count as failing.
const STRIKES: u32 = 3;

/// How a pass left a parent, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    Stalled,
    Troubled,
    Working,
    Ready,
}

pub struct Seat {
    pub key: Key,
    /// It runs on the new version.
    pub admitted: bool,
    /// The new version is not to blame for what becomes of it.
    pub excused: bool,
    /// A parent that is edited or replaced may fail for that reason.
    identity: (Box<str>, Option<i64>),
    before: Fitness,
    /// `before` comes from a real pass, which alone shows whether the server takes its writes.
    measured: bool,
    recovered: bool,
    strikes: u32,
    /// The server, rather than the new version, kept its last pass from succeeding.
    hindrance: Option<Class>,
    problem: Option<Problem>,
}

impl Seat {
    pub fn new(parent: &Object, before: Fitness, admitted: bool) -> Self {
        Self {
            key: parent.key.clone(),
            admitted,
            excused: false,
            identity: (parent.uid.clone(), parent.generation),
            before,
            measured: false,
            recovered: admitted,
            strikes: 0,
            hindrance: None,
            problem: None,
        }
    }

    fn can_regress(&self) -> bool {
        self.admitted && !self.excused && self.before >= Fitness::Working
    }
}

/// A binding's part in a trial.
pub enum Part {
    New(Arc<Trial>),
    Old(Weak<Trial>),
}

pub struct Trial(Mutex<Option<Ongoing>>);

struct Ongoing {
    old: Option<Arc<Binding>>,
    kind: String,
    parents: View,
    seats: HashMap<Key, Seat>,
    inbox: Option<Arc<Inbox>>,
    old_subscriptions: Vec<Subscription>,
    /// How many seats have been measured.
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

impl Trial {
    /// Without `old`, a parent waits for its turn unless it changes.
    pub fn new(new: &Binding, old: Option<Arc<Binding>>, seats: impl Iterator<Item = Seat>) -> Arc<Self> {
        Arc::new_cyclic(|trial| {
            if let Some(old) = &old {
                old.part.get_or_init(|| Part::Old(trial.clone()));
            }
            Self(Mutex::new(Some(Ongoing {
                old,
                kind: new.charter.parent.name.kind.clone(),
                parents: new.parents.clone(),
                seats: seats.map(|seat| (seat.key.clone(), seat)).collect(),
                inbox: None,
                old_subscriptions: vec![],
                measured: 0,
            })))
        })
    }

    fn with<T: Default>(&self, act: impl FnOnce(&mut Ongoing) -> T) -> T {
        self.0.lock().as_mut().map(act).unwrap_or_default()
    }

    /// `subscribe` makes the old version's watches feed the controller too. Returns that version's parents.
    pub(super) fn attach(
        &self,
        inbox: &Arc<Inbox>,
        subscribe: impl FnOnce(&Binding) -> Vec<Subscription>,
    ) -> Option<View> {
        self.with(|trial| {
            trial.inbox = Some(inbox.clone());
            let old = trial.old.as_deref()?;
            trial.old_subscriptions = subscribe(old);
            Some(old.parents.clone())
        })
    }

    pub async fn synced(&self) {
        if let Some(parents) = self.with(|trial| Some(trial.parents.clone())) {
            // Passes report a watch that has failed.
            let _ = parents.synced().await;
        }
    }

    /// Whether it is known how the parent does on the old version.
    pub fn is_measured(&self, key: &Key) -> bool {
        self.with(|trial| {
            let exists = trial.old.as_ref().is_some_and(|old| old.parents.get(key).is_some());
            Some(!exists || trial.seats.get(key)?.measured)
        })
        .unwrap_or(true)
    }

    pub fn measured(&self) -> usize {
        self.with(|trial| trial.measured)
    }

    /// A parent that could not be measured may have been failing all along.
    pub fn admit(&self, key: &Key) {
        let is_measured = self.is_measured(key);
        self.with(|trial| {
            let seat = trial.seats.get_mut(key)?;
            (seat.admitted, seat.excused) = (true, seat.excused || !is_measured);
            trial.inbox.as_ref().map(|inbox| inbox.add(key, Cause::Upgrade, 0))
        });
    }

    pub fn casualties(&self, found: &mut Casualties) {
        self.with(|trial| {
            for seat in trial.seats.values().filter(|seat| seat.can_regress()) {
                let list = match seat.hindrance {
                    _ if seat.recovered && seat.strikes < STRIKES => {
                        found.recovered += 1;
                        continue;
                    }
                    _ if trial.parents.get(&seat.key).is_none() => continue,
                    _ if seat.strikes >= STRIKES => &mut found.failing,
                    Some(Class::Throttled) => {
                        found.throttled += 1;
                        continue;
                    }
                    Some(_) => &mut found.hindered,
                    None => &mut found.unsettled,
                };
                let why = seat.problem.as_ref().map_or("it has had no pass".into(), ToString::to_string);
                list.push(format!("{} {}: {why}", trial.kind, seat.key));
            }
        });
    }

    /// From here on every parent is the new version's, and the old one is let go.
    pub fn finish(&self) {
        let _ongoing = self.0.lock().take();
    }
}

impl Binding {
    pub(super) fn trial(&self) -> Option<&Arc<Trial>> {
        match self.part.get()? {
            Part::New(trial) => Some(trial),
            Part::Old(_) => None,
        }
    }

    /// The version that serves this parent now, if any does.
    pub fn serving(self: &Arc<Self>, key: &Key) -> Option<Arc<Self>> {
        let instead = |trial: &mut Ongoing| {
            let seat = trial.seats.get_mut(key).filter(|seat| !seat.admitted)?;
            let is_as_it_was = |parent: Arc<Object>| !parent.is_unseen() && parent.generation == seat.identity.1;
            seat.admitted = trial.old.is_none() && !trial.parents.get(key).is_some_and(is_as_it_was);
            (!seat.admitted).then(|| trial.old.clone())
        };
        self.trial().and_then(|trial| trial.with(instead)).unwrap_or_else(|| Some(self.clone()))
    }

    /// `note` is given the parent's seat, if this version has it, and whether this is the new version.
    fn report(&self, parent: &Object, note: impl FnOnce(&mut Seat, bool)) {
        let (trial, is_new) = match self.part.get() {
            Some(Part::New(trial)) => (Some(trial.clone()), true),
            Some(Part::Old(trial)) => (trial.upgrade(), false),
            None => return,
        };
        let note = |trial: &mut Ongoing| {
            let seat = trial.seats.get_mut(&parent.key).filter(|seat| seat.admitted == is_new)?;
            let (was_measured, identity) = (seat.measured, (parent.uid.clone(), parent.generation));
            seat.excused |= is_new && identity != seat.identity;
            seat.identity = identity;
            note(seat, is_new);
            trial.measured += usize::from(seat.measured && !was_measured);
            Some(())
        };
        trial.and_then(|trial| trial.with(note));
    }

    /// Tells the trial, if there is one, how a pass ended. With no fitness, the parent needs nothing.
    pub(super) fn report_fitness(&self, parent: &Object, ending: impl FnOnce() -> Option<(Fitness, Option<Problem>)>) {
        self.report(parent, |seat, is_new| match (ending(), is_new) {
            (ending, false) => (seat.before, seat.measured) = (ending.map_or(Fitness::Working, |(was, _)| was), true),
            (None, true) => seat.excused = true,
            (Some((fitness, problem)), true) => {
                (seat.problem, seat.hindrance) = (problem, None);
                seat.recovered |= fitness >= seat.before;
                seat.strikes = match fitness {
                    Fitness::Stalled => STRIKES,
                    Fitness::Troubled => seat.strikes.saturating_add(1),
                    Fitness::Working | Fitness::Ready => 0,
                };
            }
        });
    }

    /// The same for a pass that the server kept from succeeding.
    pub(super) fn report_hindrance(&self, parent: &Object, class: Class, problem: Option<&Problem>) {
        self.report(parent, |seat, is_new| {
            if is_new {
                let problem = problem.cloned().unwrap_or_else(|| class.problem("its writes do not get through"));
                (seat.hindrance, seat.problem) = (Some(class), Some(problem));
            }
        });
    }
}
