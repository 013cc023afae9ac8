//! While a version rolls out: which parents it has been given, and how they have fared since.

use super::{binding::Binding, inbox::Inbox, queue::Cause};
use crate::{
    cache::{Subscription, View},
    plan::{
        contract::Problem,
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
}

/// The admitted parents that were healthy and are not, each described.
#[derive(Default)]
pub struct Casualties {
    pub failing: Vec<String>,
    /// Not yet as well as they were.
    pub unsettled: Vec<String>,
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

    pub fn admit(&self, key: &Key) {
        self.with(|trial| {
            trial.seats.get_mut(key)?.admitted = true;
            trial.inbox.as_ref().map(|inbox| inbox.add(key, Cause::Upgrade, 0))
        });
    }

    pub fn casualties(&self, found: &mut Casualties) {
        self.with(|trial| {
            let affected = |seat: &&Seat| seat.can_regress() && (seat.strikes >= STRIKES || !seat.recovered);
            for seat in trial.seats.values().filter(affected).filter(|seat| trial.parents.get(&seat.key).is_some()) {
                let why = seat.problem.as_ref().map_or("it has had no pass".into(), ToString::to_string);
                let list = if seat.strikes >= STRIKES { &mut found.failing } else { &mut found.unsettled };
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

    /// Tells the trial, if there is one, how a pass ended. With no fitness, the parent needs nothing.
    pub(super) fn report_fitness(&self, parent: &Object, ending: impl FnOnce() -> Option<(Fitness, Option<Problem>)>) {
        let (trial, is_new) = match self.part.get() {
            Some(Part::New(trial)) => (Some(trial.clone()), true),
            Some(Part::Old(trial)) => (trial.upgrade(), false),
            None => return,
        };
        let note = |trial: &mut Ongoing| {
            let seat = trial.seats.get_mut(&parent.key).filter(|seat| seat.admitted == is_new)?;
            let (identity, ending) = ((parent.uid.clone(), parent.generation), ending());
            if !is_new {
                (seat.identity, seat.measured) = (identity, true);
                seat.before = ending.map_or(Fitness::Working, |(fitness, _)| fitness);
                return None;
            }
            seat.excused |= identity != seat.identity || ending.is_none();
            let (fitness, problem) = ending?;
            seat.problem = problem;
            seat.recovered |= fitness >= seat.before;
            seat.strikes = match fitness {
                Fitness::Stalled => STRIKES,
                Fitness::Troubled => seat.strikes.saturating_add(1),
                Fitness::Working | Fitness::Ready => 0,
            };
            Some(())
        };
        trial.and_then(|trial| trial.with(note));
    }
}
