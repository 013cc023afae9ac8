//! While a version rolls out: which parents it has been given, and how they have fared since.

use super::{inbox::Inbox, queue::Cause, reconciler::Reconciler};
use crate::cache::{Subscription, View};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use windlass_core::{
    api::failure::Class,
    k8s::{key::Key, object::Object},
    spec::contract::Problem,
};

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

pub struct CanaryParent {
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

impl CanaryParent {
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
    inbox: Option<Arc<Inbox>>,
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
    /// Without `old`, a parent waits for its turn unless it changes.
    pub fn new(
        new: &Reconciler,
        old: Option<Arc<Reconciler>>,
        members: impl Iterator<Item = CanaryParent>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|canary| {
            if let Some(old) = &old {
                old.part.get_or_init(|| Part::Old(canary.clone()));
            }
            Self(Mutex::new(Some(Ongoing {
                old,
                kind: new.controller.parent.name.kind.clone(),
                parents: new.parents.clone(),
                members: members.map(|member| (member.key.clone(), member)).collect(),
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
        subscribe: impl FnOnce(&Reconciler) -> Vec<Subscription>,
    ) -> Option<View> {
        self.with(|canary| {
            canary.inbox = Some(inbox.clone());
            let old = canary.old.as_deref()?;
            canary.old_subscriptions = subscribe(old);
            Some(old.parents.clone())
        })
    }

    pub async fn synced(&self) {
        if let Some(parents) = self.with(|canary| Some(canary.parents.clone())) {
            // Passes report a watch that has failed.
            let _ = parents.synced().await;
        }
    }

    /// Whether it is known how the parent does on the old version.
    pub fn is_measured(&self, key: &Key) -> bool {
        self.with(|canary| {
            let exists = canary.old.as_ref().is_some_and(|old| old.parents.get(key).is_some());
            Some(!exists || canary.members.get(key)?.measured)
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
            (member.admitted, member.excused) = (true, member.excused || !is_measured);
            canary.inbox.as_ref().map(|inbox| inbox.add(key, Cause::Upgrade, 0))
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

impl Reconciler {
    pub(super) fn canary(&self) -> Option<&Arc<Canary>> {
        match self.part.get()? {
            Part::New(canary) => Some(canary),
            Part::Old(_) => None,
        }
    }

    /// The version that serves this parent now, if any does.
    pub fn serving(self: &Arc<Self>, key: &Key) -> Option<Arc<Self>> {
        let instead = |canary: &mut Ongoing| {
            let member = canary.members.get_mut(key).filter(|member| !member.admitted)?;
            let is_as_it_was = |parent: Arc<Object>| !parent.is_unseen() && parent.generation == member.identity.1;
            member.admitted = canary.old.is_none() && !canary.parents.get(key).is_some_and(is_as_it_was);
            (!member.admitted).then(|| canary.old.clone())
        };
        self.canary().and_then(|canary| canary.with(instead)).unwrap_or_else(|| Some(self.clone()))
    }

    /// `note` is given the parent's member, if this version has it, and whether this is the new version.
    fn report(&self, parent: &Object, note: impl FnOnce(&mut CanaryParent, bool)) {
        let (canary, is_new) = match self.part.get() {
            Some(Part::New(canary)) => (Some(canary.clone()), true),
            Some(Part::Old(canary)) => (canary.upgrade(), false),
            None => return,
        };
        let note = |canary: &mut Ongoing| {
            let member = canary.members.get_mut(&parent.key).filter(|member| member.admitted == is_new)?;
            let (was_measured, identity) = (member.measured, (parent.uid.clone(), parent.generation));
            member.excused |= is_new && identity != member.identity;
            member.identity = identity;
            note(member, is_new);
            canary.measured += usize::from(member.measured && !was_measured);
            Some(())
        };
        canary.and_then(|canary| canary.with(note));
    }

    /// Tells the canary, if there is one, how a pass ended. With no fitness, the parent needs nothing.
    pub(super) fn report_fitness(&self, parent: &Object, ending: impl FnOnce() -> Option<(Fitness, Option<Problem>)>) {
        self.report(parent, |member, is_new| match (ending(), is_new) {
            (ending, false) => {
                (member.before, member.measured) = (ending.map_or(Fitness::Working, |(was, _)| was), true)
            }
            (None, true) => member.excused = true,
            (Some((fitness, problem)), true) => {
                (member.problem, member.hindrance) = (problem, None);
                member.recovered |= fitness >= member.before;
                member.strikes = match fitness {
                    Fitness::Stalled => STRIKES,
                    Fitness::Troubled => member.strikes.saturating_add(1),
                    Fitness::Working | Fitness::Ready => 0,
                };
            }
        });
    }

    /// The same for a pass that the server kept from succeeding.
    pub(super) fn report_hindrance(&self, parent: &Object, class: Class, problem: Option<&Problem>) {
        self.report(parent, |member, is_new| {
            if is_new {
                let problem = problem.cloned().unwrap_or_else(|| class.problem("its writes do not get through"));
                (member.hindrance, member.problem) = (Some(class), Some(problem));
            }
        });
    }
}
