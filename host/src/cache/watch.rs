//! One store, its subscribers, and whether it can be trusted yet.

use super::{
    budget::Charge,
    store::{Change, Store},
    subscribers::{Origin, Subscribers},
};
use crate::api::Selection;
use parking_lot::{Mutex, RwLock};
use std::{
    sync::{Arc, OnceLock, atomic::AtomicBool},
    time::Instant,
};
use tokio::{
    sync::{Notify, watch},
    task::AbortHandle,
};
use windlass_core::spec::contract::Problem;

#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    Loading,
    Synced,
    Failed(Problem),
}

pub struct Watch {
    pub selection: Selection,
    pub store: RwLock<Store>,
    pub subscribers: RwLock<Subscribers>,
    pub state: watch::Sender<SyncState>,
    /// Set while only guests' reads use it: what it costs the plugin that started it.
    pub charge: Mutex<Option<Charge>>,
    /// Its last few requests failed.
    pub is_failing: AtomicBool,
    pub feed: OnceLock<AbortHandle>,
    /// When the last complete list began.
    pub listed: watch::Sender<Option<Instant>>,
    /// Asks the feed to list again.
    pub relist: Arc<Notify>,
}

impl Watch {
    pub fn new(selection: Selection, charge: Option<Charge>) -> Self {
        Self {
            store: RwLock::new(Store::new(selection.kind.name.clone())),
            selection,
            subscribers: RwLock::default(),
            state: watch::Sender::new(SyncState::Loading),
            charge: Mutex::new(charge),
            is_failing: AtomicBool::new(false),
            feed: OnceLock::new(),
            listed: watch::Sender::new(None),
            relist: Arc::default(),
        }
    }

    /// Changes the store and tells the subscribers. Until the first list is in, nobody has read anything.
    pub fn update<C: IntoIterator<Item = Change>>(&self, origin: Origin, update: impl FnOnce(&mut Store) -> C) {
        let changes = update(&mut self.store.write());
        if *self.state.borrow() == SyncState::Loading {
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
        let is_news = match (self.state.send_replace(state.clone()), state) {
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

    /// Waits for a list that began after `since`. A watch that has failed serves nothing, and will list anyway.
    pub async fn listed_after(&self, since: Instant) {
        let (mut listed, mut state) = (self.listed.subscribe(), self.state.subscribe());
        self.relist.notify_one();
        tokio::select! {
            _ = listed.wait_for(|began| began.is_some_and(|began| began >= since)) => {}
            _ = state.wait_for(|state| matches!(state, SyncState::Failed(_))) => {}
        }
    }

    pub async fn synced(&self) -> Result<(), Problem> {
        let mut states = self.state.subscribe();
        match states.wait_for(|state| *state != SyncState::Loading).await.as_deref() {
            Ok(SyncState::Failed(problem)) => Err(problem.clone()),
            _ => Ok(()),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(feed) = self.feed.get() {
            feed.abort();
        }
    }
}
