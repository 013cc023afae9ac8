//! Who wants to hear of changes in one watch.

use super::store::Change;
use crate::{
    access::{grants::NamespaceScope, lookup::Lookup},
    k8s::kind::KindName,
};
use foldhash::{HashMap, fast::FixedState};
use std::{hash::BuildHasher, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Watch,
    /// A list after a gap, so an object that is gone may have changed before it went.
    List,
    /// The host's own write, or a live read.
    Host,
}

/// Called with the watch's lock released. It must not block.
pub trait Listener: Send + Sync {
    fn changed(&self, kind: &KindName, change: &Change, origin: Origin);

    /// The watch has failed, or has recovered.
    fn interrupted(&self) {}
}

/// `None` hears of everything.
pub type Interest = Option<Arc<Lookup>>;

type Listeners = HashMap<u64, Arc<dyn Listener>>;

/// Interests are filed under something that any match must have, so that a change visits few of them.
#[derive(Default)]
pub struct Subscribers(HashMap<u64, HashMap<Interest, Listeners>>);

#[derive(Clone, Copy, Hash)]
enum Trait<'a> {
    Name(&'a str),
    Label(&'a str, &'a str),
    Any,
}

fn slot(namespace: &str, required: Trait) -> u64 {
    FixedState::default().hash_one((namespace, required))
}

fn slot_of(interest: &Interest) -> u64 {
    let Some(lookup) = interest else { return slot("", Trait::Any) };
    let namespace = match &lookup.scope {
        NamespaceScope::Only(namespaces) if namespaces.len() == 1 => &namespaces[0],
        _ => "",
    };
    let label =
        || lookup.labels.match_labels.first_key_value().map_or(Trait::Any, |(key, value)| Trait::Label(key, value));
    slot(namespace, lookup.name.as_deref().map_or_else(label, Trait::Name))
}

impl Subscribers {
    pub fn add(&mut self, interest: &Interest, id: u64, listener: Arc<dyn Listener>) {
        self.0.entry(slot_of(interest)).or_default().entry(interest.clone()).or_default().insert(id, listener);
    }

    pub fn remove(&mut self, interest: &Interest, id: u64) -> Option<Arc<dyn Listener>> {
        let slot = slot_of(interest);
        let interests = self.0.get_mut(&slot)?;
        let listeners = interests.get_mut(interest)?;
        let removed = listeners.remove(&id);
        if listeners.is_empty() {
            interests.remove(interest);
        }
        if interests.is_empty() {
            self.0.remove(&slot);
        }
        removed
    }

    pub fn all(&self) -> Vec<Arc<dyn Listener>> {
        self.0.values().flat_map(HashMap::values).flat_map(HashMap::values).cloned().collect()
    }

    pub fn interested_in(&self, change: &Change) -> Vec<Arc<dyn Listener>> {
        let mut slots = vec![];
        for object in change.old.iter().chain(&change.new) {
            let labels = object.labels.iter().map(|(key, value)| Trait::Label(key, value));
            for required in labels.chain([Trait::Name(&object.key.name), Trait::Any]) {
                slots.extend([slot("", required), slot(&object.key.namespace, required)]);
            }
        }
        slots.sort_unstable();
        slots.dedup();
        let notices = |lookup: &Arc<Lookup>| lookup.notices(change.old.as_deref(), change.new.as_deref());
        let interests = slots.iter().filter_map(|slot| self.0.get(slot)).flatten();
        interests
            .filter(|(interest, _)| interest.as_ref().is_none_or(notices))
            .flat_map(|(_, listeners)| listeners.values().cloned())
            .collect()
    }
}
