//! Where changes become work: a controller's queue, and the listeners that fill it.

use super::{
    jobs,
    queue::{Cause, Queue},
    refreshes::{PendingRefreshes, Refresh},
};
use crate::{
    access::controller::ResolvedController,
    cache::{
        store::Change,
        subscribers::{Listener, Origin},
    },
    k8s::{key::Key, kind::KindName, marks::PLUGIN_LABEL, object::Object},
    runtime::{Runtime, Signal},
};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

pub const FOREGROUND_DELETION: &str = "foregroundDeletion";

pub struct Triggers {
    runtime: Arc<dyn Runtime>,
    pub queue: Mutex<Queue>,
    pub refreshes: PendingRefreshes,
    /// By parent, the Jobs and Pods with a recorded run that were seen to be deleted, as they were then.
    pub departed: Mutex<HashMap<Key, Vec<Arc<Object>>>>,
    /// The UIDs of parents that were seen in a foreground delete, whose finalizer may be gone before their pass.
    pub in_foreground: Mutex<HashMap<Key, Box<str>>>,
    /// Every parent is to run.
    pub is_interrupted: AtomicBool,
    /// Wakes the dispatcher.
    pub bell: Signal<bool>,
}

impl Triggers {
    pub fn new(runtime: Arc<dyn Runtime>) -> Arc<Self> {
        let (queue, refreshes, departed, in_foreground, is_interrupted, bell) = Default::default();
        Arc::new(Self { runtime, queue, refreshes, departed, in_foreground, is_interrupted, bell })
    }

    pub fn add(&self, key: &Key, cause: Cause, version: u64) {
        self.queue.lock().add(key, cause, version, self.runtime.now());
        self.bell.raise();
    }

    fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::SeqCst);
        self.bell.raise();
    }
}

pub struct ParentListener(pub Arc<Triggers>, pub Arc<ResolvedController>);

impl Listener for ParentListener {
    fn interrupted(&self) {
        self.0.interrupt();
    }

    fn changed(&self, _: &KindName, change: &Change, _: Origin) {
        let Self(triggers, controller) = self;
        // A pause may have kept one that opted out from being cleaned up.
        let is_ours = |parent: &Arc<Object>| {
            controller.selects(parent) || parent.has_finalizer(&controller.identity.finalizer) || parent.marks.paused
        };
        if let Some(parent) = change.latest()
            && change.old.iter().chain(&change.new).any(is_ours)
        {
            if parent.has_finalizer(FOREGROUND_DELETION) {
                triggers.in_foreground.lock().insert(parent.key.clone(), parent.uid.clone());
            }
            // Even when its own write removed it, a parent that is gone gets the pass that forgets it.
            triggers.add(&parent.key, Cause::Parent, change.new.as_ref().map_or(0, |parent| parent.version));
        }
    }
}

/// Listens to the controller's child kind at this index.
pub struct ChildListener(pub Arc<Triggers>, pub Arc<ResolvedController>, pub usize);

impl Listener for ChildListener {
    fn interrupted(&self) {
        self.0.interrupt();
    }

    fn changed(&self, kind: &KindName, change: &Change, origin: Origin) {
        let Self(triggers, controller, index) = self;
        let (child_kind, Some(child)) = (&controller.children[*index], change.latest()) else { return };
        let filtered = !child_kind.spec.takes_over();
        let ours = change
            .old
            .iter()
            .chain(&change.new)
            .filter(|child| !filtered || child.label(PLUGIN_LABEL) == Some(&controller.identity.plugin));
        let mut parents: Vec<_> = ours.filter_map(|child| controller.parent_of(kind, child)).collect();
        parents.dedup();
        for parent in parents {
            // A filtered watch reports a removed label just as it does a delete.
            if filtered && origin != Origin::Host && change.new.is_none() && !child.terminating {
                triggers.refreshes.add(
                    Some(&parent),
                    Refresh::Object { kind: child_kind.kind.clone(), key: child.key.clone(), last: None },
                );
            }
            if origin == Origin::Watch && change.new.is_none() && jobs::is_recorded(kind, child) {
                triggers.departed.lock().entry(parent.clone()).or_default().push(child.clone());
            }
            triggers.add(&parent, Cause::Child { kind: kind.kind.clone(), key: child.key.clone() }, change.version());
        }
    }
}

/// Wakes one parent for something that it read.
pub struct ReadListener(pub Arc<Triggers>, pub Key);

impl Listener for ReadListener {
    fn interrupted(&self) {
        self.0.add(&self.1, Cause::Watch, 0);
    }

    fn changed(&self, kind: &KindName, change: &Change, _: Origin) {
        if let Some(object) = change.latest() {
            self.0.add(&self.1, Cause::Read { kind: kind.kind.clone(), key: object.key.clone() }, change.version());
        }
    }
}

/// The same, only when the object goes.
pub struct DeletionListener(pub ReadListener);

impl Listener for DeletionListener {
    fn changed(&self, kind: &KindName, change: &Change, origin: Origin) {
        if change.new.is_none() && origin != Origin::Host {
            self.0.changed(kind, change, origin);
        }
    }
}
