//! The objects of one watch, with the host's own writes laid over them until the watch catches up.

use super::answers::Answers;
use crate::{
    access::ownership::{claimed_maker, index_key},
    k8s::{key::Key, kind::KindName, object::Object},
};
use foldhash::HashMap;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

#[derive(Debug)]
pub struct Change {
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

impl Change {
    /// Tells this change from any other to the object. See [`deletion_of`].
    pub fn version(&self) -> u64 {
        match (&self.old, &self.new) {
            (_, Some(new)) => new.version,
            (old, None) => old.as_ref().map_or(0, |old| deletion_of(old.version)),
        }
    }

    /// The newest state known: what the object became, or what it was when it went.
    pub fn latest(&self) -> Option<&Arc<Object>> {
        self.new.as_ref().or(self.old.as_ref())
    }
}

/// Stands for the deletion of an object at this version, which must not pass for the write that gave it the version.
pub fn deletion_of(version: u64) -> u64 {
    !version
}

/// What the host knows of a key and the watch has not yet reported.
struct Ahead {
    version: u64,
    /// A delete has no version of its own, so it lasts until the watch reports this UID gone.
    deleted: Option<Box<str>>,
    /// How many lists had begun when this was learned.
    lists: u64,
}

pub struct Store {
    kind: KindName,
    objects: BTreeMap<Key, Arc<Object>>,
    owners: BTreeSet<(Arc<str>, Key)>,
    ahead: HashMap<Key, Ahead>,
    /// How far the watch has come.
    version: u64,
    lists: u64,
    bytes: usize,
    pub(super) answers: Answers,
}

impl Store {
    pub fn new(kind: KindName) -> Self {
        let (objects, owners, ahead, answers) = Default::default();
        Self { kind, objects, owners, ahead, version: 0, lists: 0, bytes: 0, answers }
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// How many lists have begun.
    pub fn lists(&self) -> u64 {
        self.lists
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    /// An empty namespace means all of them.
    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        let from = self.objects.range(Key::new(namespace, "")..);
        from.take_while(move |(key, _)| namespace.is_empty() || &*key.namespace == namespace).map(|(_, object)| object)
    }

    /// See [`index_key`] for `owner`. An object is also found by the parent that it says it was made for.
    pub fn indexed<'a>(&'a self, owner: &'a str, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        let from = self.owners.range((Arc::from(owner), Key::new(namespace, ""))..);
        from.take_while(move |(found, key)| &**found == owner && (namespace.is_empty() || &*key.namespace == namespace))
            .filter_map(|(_, key)| self.objects.get(key))
    }

    fn set(&mut self, key: &Key, new: Option<Arc<Object>>) -> Option<Change> {
        let old = match &new {
            Some(new) if self.objects.get(key).is_some_and(|old| is_same(old, new)) => return None,
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => Some(self.objects.remove(key)?),
        };
        let owners = |object: &Arc<Object>| {
            [Some(index_key(&self.kind, object)), claimed_maker(object).map(|parent| parent.to_string().into())]
        };
        let [was, is] = [&old, &new].map(|side| side.as_ref().map(owners).unwrap_or_default());
        if was != is {
            for owner in was.into_iter().flatten() {
                self.owners.remove(&(owner, key.clone()));
            }
            self.owners.extend(is.into_iter().flatten().map(|owner| (owner, key.clone())));
        }
        self.bytes -= old.as_ref().map_or(0, |old| old.text.text_bytes());
        self.bytes += new.as_ref().map_or(0, |new| new.text.text_bytes());
        self.answers.outdate();
        Some(Change { old, new })
    }

    /// An event from the watch.
    pub fn observe(&mut self, object: Arc<Object>, deleted: bool) -> Option<Change> {
        self.version = self.version.max(object.version);
        if let Some(ahead) = self.ahead.get(&object.key) {
            let behind = match &ahead.deleted {
                Some(uid) if *uid == object.uid => !deleted,
                _ => object.version < ahead.version,
            };
            if behind {
                return None;
            }
            self.ahead.remove(&object.key);
        }
        self.set(&object.key.clone(), (!deleted).then_some(object))
    }

    /// The watch has reported everything up to here.
    pub fn advance(&mut self, version: u64) {
        self.version = self.version.max(version);
        self.ahead.retain(|_, ahead| ahead.deleted.is_some() || ahead.version > version);
        self.ahead.shrink_to_fit();
    }

    /// An object as a write or a live read returned it. `selected` says whether this watch would show it.
    pub fn learn(&mut self, object: &Arc<Object>, selected: bool) -> Option<Change> {
        let superseded = |ahead: &Ahead| ahead.version >= object.version || ahead.deleted.as_ref() == Some(&object.uid);
        if object.version <= self.version || self.ahead.get(&object.key).is_some_and(superseded) {
            return None;
        }
        self.ahead.insert(object.key.clone(), Ahead { version: object.version, deleted: None, lists: self.lists });
        self.set(&object.key, selected.then(|| object.clone()))
    }

    /// The object is known to be gone.
    pub fn learn_deleted(&mut self, object: &Object, selected: bool) -> Option<Change> {
        let current = self.objects.get(&object.key);
        let present = current.is_some_and(|current| current.uid == object.uid);
        // If it is not here, either the watch has already reported it gone or it has yet to report it at all.
        let yet_to_come =
            selected && object.version > self.version && current.is_none_or(|current| current.version < object.version);
        if !present && !yet_to_come {
            return None;
        }
        let ahead = Ahead { version: object.version, deleted: Some(object.uid.clone()), lists: self.lists };
        self.ahead.insert(object.key.clone(), ahead);
        self.set(&object.key, None)
    }

    /// Call before the first page is requested: the list will reflect everything learned until now.
    pub fn begin_list(&mut self) {
        self.lists += 1;
    }

    /// Whether a list shows a past that this store has already left behind, as after a restore of etcd.
    pub fn is_contradicted_by(&self, listed: &BTreeMap<Key, Arc<Object>>, version: u64) -> bool {
        let is_from_the_past = |(key, object): (&Key, &Arc<Object>)| {
            (1..=self.version).contains(&object.version)
                && !self.ahead.contains_key(key)
                && self.objects.get(key).is_none_or(|known| !is_same(known, object))
        };
        (1..self.version).contains(&version) || listed.iter().any(is_from_the_past)
    }

    /// Takes a complete list, and reports the differences, vanished objects included.
    pub fn replace(&mut self, listed: BTreeMap<Key, Arc<Object>>, version: u64) -> Vec<Change> {
        let lists = self.lists;
        self.version = version;
        self.ahead.retain(|key, ahead| {
            let still_listed = |uid: &str| listed.get(key).is_some_and(|object| &*object.uid == uid);
            ahead.lists == lists && (ahead.version > version || ahead.deleted.as_deref().is_some_and(still_listed))
        });
        let vanished: Vec<_> =
            self.objects.keys().filter(|key| !listed.contains_key(key)).map(|key| (key.clone(), None)).collect();
        let updates = vanished.into_iter().chain(listed.into_iter().map(|(key, object)| (key, Some(object))));
        updates
            .filter_map(|(key, new)| if self.ahead.contains_key(&key) { None } else { self.set(&key, new) })
            .collect()
    }
}

pub fn is_same(a: &Object, b: &Object) -> bool {
    a.uid == b.uid && a.version == b.version && (a.version != 0 || a.json() == b.json())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn store() -> Store {
        Store::new(KindName::new("v1", "Pod"))
    }

    fn pod(uid: &str, version: u64) -> Arc<Object> {
        let owner = json!({"kind": "Set", "name": "set", "uid": "parent", "controller": true});
        let metadata = json!({"namespace": "ns", "name": "a", "uid": uid, "resourceVersion": version.to_string(), "ownerReferences": [owner]});
        Object::parse(&json!({"metadata": metadata}).to_string(), &store().kind).unwrap().into()
    }

    fn versions(store: &Store) -> Vec<u64> {
        let listed: Vec<_> = store.within("ns").map(|pod| pod.version).collect();
        assert_eq!(listed, store.indexed("parent", "").map(|pod| pod.version).collect::<Vec<_>>());
        listed
    }

    #[test]
    fn a_lagging_event_does_not_undo_a_write() {
        let mut store = store();
        store.learn(&pod("u", 5), true);
        assert!(store.observe(pod("u", 4), false).is_none());
        assert!(store.observe(pod("u", 5), false).is_none());
        assert_eq!(versions(&store), [5]);
        assert!(store.observe(pod("u", 6), false).is_some());
        assert!(store.ahead.is_empty());
    }

    #[test]
    fn a_late_response_does_not_bring_back_a_deleted_object() {
        let mut store = store();
        store.observe(pod("u", 5), false);
        store.observe(pod("u", 6), true);
        store.learn(&pod("u", 5), true);
        assert!(versions(&store).is_empty());
    }

    #[test]
    fn a_delete_hides_the_object_until_the_watch_agrees() {
        let mut store = store();
        store.learn(&pod("u", 5), true);
        store.learn_deleted(&pod("u", 5), true);
        for (event, deleted) in [
            (pod("older", 3), false),
            (pod("older", 4), true),
            (pod("u", 5), false),
            (pod("u", 6), false),
            (pod("u", 7), true),
        ] {
            store.observe(event, deleted);
            assert!(versions(&store).is_empty());
        }
        store.observe(pod("next", 8), false);
        assert_eq!(versions(&store), [8]);
    }

    #[test]
    fn a_relist_reports_what_vanished() {
        let mut store = store();
        store.learn(&pod("u", 5), true);
        store.begin_list();
        let changes = store.replace(BTreeMap::new(), 3);
        assert!(matches!(&changes[..], [Change { old: Some(_), new: None }]));
    }

    #[test]
    fn a_list_from_the_past_is_noticed_with_or_without_a_revision_bump() {
        let list = |version| BTreeMap::from([(Key::new("ns", "a"), pod("u", version))]);
        let mut store = store();
        store.observe(pod("u", 5), false);
        assert!(!store.is_contradicted_by(&list(5), 9) && !store.is_contradicted_by(&list(7), 9));
        assert!(store.is_contradicted_by(&BTreeMap::new(), 4) && store.is_contradicted_by(&list(3), 1000));
        store.observe(pod("u", 6), true);
        assert!(store.is_contradicted_by(&list(5), 1000));
    }

    #[test]
    fn a_write_during_a_list_survives_it() {
        let mut store = store();
        store.begin_list();
        store.learn(&pod("u", 5), true);
        assert!(store.replace(BTreeMap::new(), 4).is_empty());
        assert_eq!(versions(&store), [5]);
    }
}
