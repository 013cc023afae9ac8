//! One store, its subscribers, and whether it can be trusted yet.

use super::{
    store::{Change, Store},
    subscribers::{Origin, Subscribers},
};
use crate::{api::Selection, plan::contract::Problem};
use parking_lot::RwLock;
use std::sync::{OnceLock, atomic::AtomicBool};
use tokio::{sync::watch, task::AbortHandle};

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
    /// Only guests' reads use it, so its size is limited.
    pub reads_only: AtomicBool,
    pub feed: OnceLock<AbortHandle>,
}

impl Watch {
    pub fn new(selection: Selection) -> Self {
        Self {
            store: RwLock::new(Store::new(selection.kind.name.clone())),
            selection,
            subscribers: RwLock::default(),
            state: watch::Sender::new(SyncState::Loading),
            reads_only: AtomicBool::new(true),
            feed: OnceLock::new(),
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
