//! A handle on the watches behind one set of objects. They run for as long as a view holds them.

use super::{
    subscribers::{Interest, Listener},
    watch::{SyncState, Watch},
};
use crate::{
    access::{grants::NamespaceScope, lookup::Lookup},
    k8s::{key::Key, object::Object, projection::LONG_LIST},
    spec::contract::Problem,
};
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

#[derive(Clone)]
pub struct View(pub(super) Vec<Arc<Watch>>);

impl View {
    pub async fn synced(&self) -> Result<(), Problem> {
        for watch in &self.0 {
            watch.synced().await?;
        }
        Ok(())
    }

    pub fn state(&self) -> SyncState {
        let unsynced = self.0.iter().map(|watch| watch.state()).find(|state| *state != SyncState::Synced);
        unsynced.unwrap_or(SyncState::Synced)
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.0.iter().find_map(|watch| watch.store.read().get(key).cloned())
    }

    pub fn all(&self) -> Vec<Arc<Object>> {
        self.gather(|watch, found| found.extend(watch.store.read().within("").cloned()))
    }

    /// Everything that names this parent as its owner, by reference or by annotation.
    pub fn claiming(&self, parent: &Object) -> Vec<Arc<Object>> {
        self.gather(|watch, found| {
            let store = watch.store.read();
            found.extend(store.indexed(&parent.uid, "").chain(store.indexed(&parent.key.to_string(), "")).cloned());
        })
    }

    /// Everything with no controller that names a parent of this name.
    pub fn naming(&self, parent: &Key) -> Vec<Arc<Object>> {
        self.gather(|watch, found| found.extend(watch.store.read().indexed(&parent.to_string(), "").cloned()))
    }

    /// Whether the cluster may have gone back in time since a watch last heard from it.
    pub fn is_suspect(&self) -> bool {
        self.0.iter().any(|watch| watch.is_suspect())
    }

    pub async fn trusted(&self) {
        for watch in &self.0 {
            watch.trusted().await;
        }
    }

    pub fn find(&self, lookup: &Lookup) -> Vec<Arc<Object>> {
        let everywhere = [Arc::default()];
        let namespaces = match &lookup.scope {
            NamespaceScope::Everywhere => &everywhere[..],
            NamespaceScope::Only(namespaces) => namespaces,
        };
        let mut found = self.gather(|watch, found| {
            let store = watch.store.read();
            for namespace in namespaces {
                match &lookup.name {
                    Some(name) if !namespace.is_empty() || !lookup.kind.namespaced => {
                        found.extend(store.get(&Key { namespace: namespace.clone(), name: name.clone() }).cloned());
                    }
                    _ if lookup.orphans => found.extend(store.indexed("", namespace).cloned()),
                    _ => found.extend(store.within(namespace).filter(|object| lookup.labels.selects(object)).cloned()),
                }
            }
        });
        found.retain(|object| lookup.matches(object));
        found
    }

    /// What a guest is given. A long list from one watch is worked out once for all the parents that read it.
    pub fn answer(&self, lookup: &Arc<Lookup>) -> Vec<Arc<str>> {
        let work_out = || lookup.projection.of_all(&self.find(lookup));
        let [watch] = &self.0[..] else { return work_out() };
        let kept = watch.store.read().answers.get(lookup);
        kept.unwrap_or_else(|edition| {
            let answer = work_out();
            if answer.len() >= LONG_LIST {
                let mut store = watch.store.write();
                // As much as its plugin is charged for the watch.
                let max_bytes = store.bytes();
                store.answers.put(edition, lookup, &answer, max_bytes);
            }
            answer
        })
    }

    /// Sorted by key. Where watches overlap, the newer copy wins.
    fn gather(&self, collect: impl Fn(&Watch, &mut Vec<Arc<Object>>)) -> Vec<Arc<Object>> {
        let mut found = vec![];
        self.0.iter().for_each(|watch| collect(watch, &mut found));
        found.sort_by(|a, b| a.key.cmp(&b.key).then(b.version.cmp(&a.version)));
        found.dedup_by(|a, b| a.key == b.key);
        found
    }

    /// Subscribe before reading, or a change between the two is lost.
    pub fn subscribe(&self, interest: Interest, listener: &Arc<dyn Listener>) -> Subscription {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let id = IDS.fetch_add(1, Ordering::Relaxed);
        for watch in &self.0 {
            watch.subscribers.write().add(&interest, id, listener.clone());
        }
        Subscription { view: self.clone(), filed: Some((interest, id)) }
    }

    /// Keeps the watches running and hears nothing.
    pub fn hold(&self) -> Subscription {
        Subscription { view: self.clone(), filed: None }
    }
}

#[must_use]
pub struct Subscription {
    view: View,
    filed: Option<(Interest, u64)>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Some((interest, id)) = &self.filed else { return };
        for watch in &self.view.0 {
            // Dropped after the lock is released, since a listener may own subscriptions of its own.
            let _listener = watch.subscribers.write().remove(interest, *id);
        }
    }
}
