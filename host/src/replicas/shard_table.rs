//! What this replica's plugins want, what they are granted, and what they are using.
//!
//! A shard is freed only when it is neither granted nor in use, and comes into use only while it is
//! granted. Both happen under one lock.

use super::{assignment::Wants, contact::Contact, leases::Duties};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use tokio::sync::{Notify, watch};
use windlass_core::lifecycle::{
    claims::Claims,
    shards::{Shards, Want},
};

struct Entry {
    want: Option<Want>,
    granted: watch::Sender<Shards>,
    in_use: Shards,
}

/// What the other replicas can do.
pub(super) struct Peers {
    /// The plugins that they offer to run.
    pub wanted: BTreeSet<String>,
    /// The plugins that they serve, during a hold, with code that this replica does not have.
    pub irreplaceable: BTreeSet<String>,
    /// For each of them, its [`Duties::answers`].
    pub answers: Vec<BTreeMap<String, BTreeSet<String>>>,
    /// By name. An earlier version publishes none.
    pub contacts: BTreeMap<String, Option<Contact>>,
    /// For each of them, its [`Duties::parents`].
    pub parents: Vec<BTreeMap<String, [usize; 2]>>,
}

#[derive(Default)]
pub struct ShardTable {
    /// This replica's, in its current term.
    pub(super) id: Mutex<String>,
    pub(super) duties: Mutex<Duties>,
    /// Unset until this replica has joined them.
    pub(super) peers: Mutex<Option<Peers>>,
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

    pub fn show_contact(&self, contact: Contact) {
        self.duties.lock().contact = Some(contact);
    }

    /// Those of the other replicas.
    pub fn contacts(&self) -> BTreeMap<String, Option<Contact>> {
        self.peers.lock().as_ref().map(|peers| peers.contacts.clone()).unwrap_or_default()
    }

    /// Takes this replica's counts of a sharded plugin's parents, and returns the sum over all replicas.
    pub fn share_parents(&self, plugin: &str, own: Option<[usize; 2]>) -> [usize; 2] {
        let shown = &mut self.duties.lock().parents;
        shown.remove(plugin);
        shown.extend(own.map(|own| (plugin.into(), own)));
        let peers = self.peers.lock();
        let parts = peers.iter().flat_map(|peers| &peers.parents).filter_map(|parents| parents.get(plugin));
        parts.fold(own.unwrap_or_default(), |sum, part| [0, 1].map(|at| sum[at].saturating_add(part[at])))
    }

    pub fn id(&self) -> String {
        self.id.lock().clone()
    }

    pub fn has_joined(&self) -> bool {
        self.peers.lock().is_some()
    }

    /// Whether another replica offers to run the plugin, and this one has no version of it.
    pub fn lags_in(&self, plugin: &str) -> bool {
        let has_version = self.entries.lock().get(plugin).is_some_and(|entry| entry.want.is_some());
        !has_version && self.peers.lock().as_ref().is_some_and(|peers| peers.wanted.contains(plugin))
    }

    /// Whether nothing would serve if this replica took the plugin over.
    pub fn lacks_stand_in_for(&self, plugin: &str) -> bool {
        self.peers.lock().as_ref().is_some_and(|peers| peers.irreplaceable.contains(plugin))
    }

    /// Whether every other replica can answer for a release's webhooks.
    pub fn all_answer(&self, plugin: &str, release: &str) -> bool {
        let peers = self.peers.lock();
        let mut answers = peers.iter().flat_map(|peers| &peers.answers);
        answers.all(|answers| answers.get(plugin).is_some_and(|releases| releases.contains(release)))
    }

    pub fn show_answers(&self, plugin: &str, releases: BTreeSet<String>) {
        let answers = &mut self.duties.lock().answers;
        answers.insert(plugin.into(), releases);
        answers.retain(|_, releases| !releases.is_empty());
        self.bell.notify_one();
    }

    pub fn set_claims(&self, claims: &Claims) {
        if std::mem::replace(&mut self.duties.lock().statuses, claims.clone()) != *claims {
            self.bell.notify_one();
        }
    }

    pub(super) fn wants(&self) -> Wants {
        let can_serve = |plugin: &str, entry: &Entry| {
            !entry.in_use.is_none() || (self.has_joined() && !self.lacks_stand_in_for(plugin))
        };
        let entries = self.entries.lock();
        let want = |(plugin, entry): (&String, &Entry)| {
            Some((plugin.clone(), entry.want.filter(|want| want.exclusive || can_serve(plugin, entry))?))
        };
        entries.iter().filter_map(want).collect()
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

    /// Tells the others which code serves while a version is held.
    pub fn show_stand_in(&self, digest: Option<&String>) {
        let stand_ins = &mut self.shard_table.duties.lock().stand_ins;
        match digest {
            Some(digest) => stand_ins.insert(self.plugin.clone(), digest.clone()),
            None => stand_ins.remove(&self.plugin),
        };
        self.shard_table.bell.notify_one();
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
