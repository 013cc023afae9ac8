//! What this replica's plugins want, what they are granted, and what they are using.
//!
//! A shard is freed only when it is neither granted nor in use, and comes into use only while it is
//! granted. Both happen under one lock.

use super::assignment::Wants;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use tokio::sync::{Notify, watch};
use windlass_core::lifecycle::shards::{Shards, Want};

struct Entry {
    want: Option<Want>,
    granted: watch::Sender<Shards>,
    in_use: Shards,
}

#[derive(Default)]
pub struct ShardTable {
    entries: Mutex<BTreeMap<String, Entry>>,
    /// Set on the first of the replicas only: the plugins that any of them offers to run.
    pub(super) offered: Mutex<Option<BTreeSet<String>>>,
    /// Rung when there is something new for the coordinator to act on.
    pub(super) bell: Notify,
}

impl ShardTable {
    pub fn enrol(self: &Arc<Self>, plugin: &str) -> Ticket {
        let (granted, changes) = watch::channel(Shards::default());
        self.entries.lock().insert(plugin.into(), Entry { want: None, granted, in_use: Shards::default() });
        Ticket { shard_table: self.clone(), plugin: plugin.into(), changes }
    }

    /// Whether this replica speaks for the plugin as a whole.
    pub fn leads(&self, plugin: &str) -> bool {
        self.entries.lock().get(plugin).is_some_and(|entry| entry.in_use.has(0))
    }

    /// Whether no replica can run the plugin, and this is the one to say so.
    pub fn stands_in_for(&self, plugin: &str) -> bool {
        self.offered.lock().as_ref().is_some_and(|offered| !offered.contains(plugin))
    }

    pub(super) fn wants(&self) -> Wants {
        self.entries.lock().iter().filter_map(|(plugin, entry)| Some((plugin.clone(), entry.want?))).collect()
    }

    /// Sets what a plugin may use, and returns what it still does.
    pub(super) fn grant(&self, plugin: &str, shards: Shards) -> Shards {
        let entries = self.entries.lock();
        let Some(entry) = entries.get(plugin) else { return Shards::default() };
        entry.granted.send_if_modified(|granted| std::mem::replace(granted, shards.clone()) != shards);
        entry.in_use.clone()
    }

    /// Takes everything back. Returns whether every plugin has stopped.
    pub(super) fn revoke_all(&self) -> bool {
        let plugins: Vec<_> = self.entries.lock().keys().cloned().collect();
        plugins.iter().filter(|plugin| !self.grant(plugin, Shards::default()).is_none()).count() == 0
    }
}

/// One plugin's place in the shard table.
pub struct Ticket {
    shard_table: Arc<ShardTable>,
    plugin: String,
    changes: watch::Receiver<Shards>,
}

impl Ticket {
    fn edit<T: Default>(&self, edit: impl FnOnce(&mut Entry) -> T) -> T {
        let result = self.shard_table.entries.lock().get_mut(&self.plugin).map(edit).unwrap_or_default();
        self.shard_table.bell.notify_one();
        result
    }

    pub fn want(&self, want: Option<Want>) {
        self.edit(|entry| entry.want = want);
    }

    /// Resolves when the grant changes.
    pub async fn changed(&mut self) {
        if self.changes.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Call with no pass in progress. From here on the plugin uses exactly what it is granted.
    pub fn accept(&mut self) -> Shards {
        self.changes.mark_unchanged();
        self.edit(|entry| {
            entry.in_use = entry.granted.borrow().clone();
            entry.in_use.clone()
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut entries = self.shard_table.entries.lock();
        // A successor may have enrolled under the same name already.
        if entries.get(&self.plugin).is_some_and(|entry| entry.granted.subscribe().same_channel(&self.changes)) {
            entries.remove(&self.plugin);
        }
        self.shard_table.bell.notify_one();
    }
}
