//! One store, its subscribers, and whether it can be trusted yet.

use super::{
    budget::Charge,
    store::{Change, Store},
    subscribers::{Origin, Subscribers},
};
use crate::{
    api::request::Selection,
    k8s::{key::Key, kind::KindName, object::Object},
    runtime::Signal,
    spec::contract::Problem,
};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use std::{
    any::Any,
    collections::BTreeMap,
    sync::{Arc, OnceLock, Weak, atomic::AtomicBool},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum SyncState {
    #[default]
    Loading,
    Synced,
    Failed(Problem),
}

/// A restore of etcd takes the cluster back in time, and no watch says so.
#[derive(Clone, Copy, Default, PartialEq)]
enum Trust {
    #[default]
    Trusted,
    /// It was cut off, and the server has yet to show that it is no further back.
    Unchecked,
    /// Until a list with a later number than this.
    Outdated(u64),
}

#[derive(Default)]
struct Progress {
    state: SyncState,
    /// The number of the last complete list.
    listed: u64,
    trust: Trust,
}

impl Progress {
    /// One that has failed serves nothing anyway.
    fn is_suspect(&self) -> bool {
        self.trust != Trust::Trusted && self.state == SyncState::Synced
    }
}

pub struct Watch {
    pub selection: Selection,
    pub store: RwLock<Store>,
    pub(super) subscribers: RwLock<Subscribers>,
    progress: Signal<Progress>,
    /// Set while only guests' reads use it: what it costs the plugin that started it.
    pub(super) charge: Mutex<Option<Charge>>,
    /// Its last few requests failed.
    pub is_failing: AtomicBool,
    /// Stops the feed when it is dropped.
    pub(super) feed: OnceLock<Box<dyn Any + Send + Sync>>,
    /// Asks the feed to list again.
    pub relist: Arc<Signal<bool>>,
    /// All watches of its cache.
    peers: Weak<Registry>,
}

impl Watch {
    pub(super) fn new(selection: Selection, charge: Option<Charge>, peers: &Arc<Registry>) -> Self {
        Self {
            store: RwLock::new(Store::new(selection.kind.name.clone())),
            selection,
            subscribers: RwLock::default(),
            progress: Signal::default(),
            charge: Mutex::new(charge),
            is_failing: AtomicBool::new(false),
            feed: OnceLock::new(),
            relist: Arc::default(),
            peers: Arc::downgrade(peers),
        }
    }

    pub fn state(&self) -> SyncState {
        self.progress.read(|progress| progress.state.clone())
    }

    /// Changes the store and tells the subscribers. Until the first list is in, nobody has read anything.
    pub fn update<C: IntoIterator<Item = Change>>(&self, origin: Origin, update: impl FnOnce(&mut Store) -> C) {
        let changes = update(&mut self.store.write());
        if self.state() == SyncState::Loading {
            return;
        }
        for change in changes {
            let listeners = self.subscribers.read().interested_in(&change);
            for listener in listeners {
                listener.changed(&self.selection.kind.name, &change, origin);
            }
        }
    }

    /// Whoever relies on it must look again when it fails or recovers, since no change will say so.
    pub fn set_state(&self, state: SyncState) {
        let was = self.progress.update(|progress| std::mem::replace(&mut progress.state, state.clone()));
        let is_news = match (was, state) {
            // The plugin is bound again for that.
            (_, SyncState::Failed(problem)) if problem.reason == "KindNotServed" => false,
            (SyncState::Synced, SyncState::Failed(_)) | (SyncState::Failed(_), SyncState::Synced) => true,
            _ => false,
        };
        if is_news {
            let listeners = self.subscribers.read().all();
            listeners.iter().for_each(|listener| listener.interrupted());
        }
    }

    /// Notes how much it holds. Returns whether its plugin can afford that.
    pub fn weigh(&self, objects: usize, bytes: usize) -> bool {
        self.charge.lock().as_mut().is_none_or(|charge| charge.set(objects, bytes))
    }

    /// Takes a list that was requested after [`Store::begin_list`].
    pub fn finish_list(&self, listed: BTreeMap<Key, Arc<Object>>, version: u64) {
        // Two watches of an API whose versions do not rise must not outdate each other for ever.
        let is_news = |now: &Progress| now.state == SyncState::Synced && !matches!(now.trust, Trust::Outdated(_));
        let has_gone_back = self.progress.read(is_news) && self.store.read().is_contradicted_by(&listed, version);
        if let Some(peers) = self.peers.upgrade().filter(|_| has_gone_back) {
            outdate_all(&peers, |peer| !std::ptr::eq(peer, self));
        }
        self.update(Origin::List, |store| store.replace(listed, version));
        self.set_state(SyncState::Synced);
        let number = self.store.read().lists();
        self.progress.update(|progress| {
            progress.listed = number;
            if !matches!(progress.trust, Trust::Outdated(begun) if begun >= number) {
                progress.trust = Trust::Trusted;
            }
        });
    }

    /// Nothing is written on its word until it is checked, or has listed again.
    pub fn set_checked(&self, is_checked: bool) {
        self.progress.update(|progress| match progress.trust {
            Trust::Outdated(_) => {}
            _ => progress.trust = if is_checked { Trust::Trusted } else { Trust::Unchecked },
        });
    }

    pub(super) fn outdate(&self) {
        let begun = self.store.read().lists();
        self.progress.update(|progress| progress.trust = Trust::Outdated(begun));
        self.relist.raise();
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.progress.read(Progress::is_suspect)
    }

    pub(super) async fn trusted(&self) {
        self.progress.wait_for(|progress| (!progress.is_suspect()).then_some(())).await;
    }

    /// Waits for a list that begins after now. A watch that has failed serves nothing, and will list anyway.
    pub(super) async fn list_again(&self) {
        let begun = self.store.read().lists();
        self.relist.raise();
        let is_done = |now: &mut Progress| now.listed > begun || matches!(now.state, SyncState::Failed(_));
        self.progress.wait_for(|now| is_done(now).then_some(())).await;
    }

    pub async fn synced(&self) -> Result<(), Problem> {
        let result = |now: &mut Progress| match &now.state {
            SyncState::Loading => None,
            SyncState::Synced => Some(Ok(())),
            SyncState::Failed(problem) => Some(Err(problem.clone())),
        };
        self.progress.wait_for(result).await
    }
}

pub(super) type Registry = Mutex<HashMap<KindName, Vec<Weak<Watch>>>>;

pub(super) fn outdate_all(watches: &Registry, chosen: impl Fn(&Watch) -> bool) {
    tracing::warn!("the cluster has gone back in time, as after a restore of etcd; listing everything again");
    let watches: Vec<_> = watches.lock().values().flatten().filter_map(Weak::upgrade).collect();
    watches.iter().filter(|watch| chosen(watch)).for_each(|watch| watch.outdate());
}
