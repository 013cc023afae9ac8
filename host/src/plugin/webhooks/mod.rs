//! Keeps one plugin's webhooks working, beside its driver: the driver's own lists may need a conversion.
//!
//! Every replica keeps the versions that it may be asked for. The leader also keeps what tells the API server to ask,
//! and migrates stored objects.

mod answering;
mod migration;
pub mod removal;
pub mod stored;
pub mod wiring;

use super::{resolved::ResolvedPlugin, slot::Slot, version::Version};
use crate::services::Services;
use anyhow::Result;
use parking_lot::Mutex;
use std::{future::pending, sync::Arc, time::Duration};
use tokio::{sync::watch, time::sleep};
use windlass_core::{
    api::error::ApiError,
    lifecycle::{record::Record, status::Migration},
};

const REVIEW: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Upkeep {
    /// The newest version that loaded, under the current grants.
    offered: watch::Sender<Option<Arc<Version>>>,
    /// The version that runs here. It is locked while the cluster is being wired to it.
    wired: tokio::sync::Mutex<Option<ResolvedPlugin>>,
    /// The record's version. It is raised too when another version runs.
    moved: watch::Sender<u64>,
    /// The version on offer when the replica last caught up with it.
    answered: Mutex<Option<Arc<Version>>>,
    /// One each for answering, wiring and migrating.
    errors: Mutex<[Option<String>; 3]>,
    migration: Mutex<Option<Migration>>,
}

fn is_same(a: Option<&Arc<Version>>, b: Option<&Arc<Version>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}

impl Upkeep {
    pub fn offer(&self, version: Option<&Arc<Version>>) {
        self.offered
            .send_if_modified(|offered| !is_same(std::mem::replace(offered, version.cloned()).as_ref(), version));
    }

    /// `None` leaves the cluster as it is.
    pub async fn follow(&self, running: Option<&ResolvedPlugin>) {
        let before = std::mem::replace(&mut *self.wired.lock().await, running.cloned());
        let is_same_kinds = before.as_ref().map(|one| &one.kinds) == running.map(|one| &one.kinds);
        if !is_same(before.as_ref().map(|one| &one.version), running.map(|one| &one.version)) || !is_same_kinds {
            self.moved.send_modify(|_| {});
        }
    }

    pub fn note(&self, record: &Record) {
        self.moved.send_if_modified(|known| std::mem::replace(known, record.stored_as) != record.stored_as);
    }

    /// Whether a request for the version on offer might have to wait.
    pub fn is_behind(&self) -> bool {
        let offered = self.offered.borrow();
        offered.as_ref().is_some_and(|version| version.manifest.has_webhooks())
            && !is_same(offered.as_ref(), self.answered.lock().as_ref())
    }

    pub fn error(&self) -> Option<String> {
        self.errors.lock().iter().flatten().next().cloned()
    }

    pub fn migration(&self) -> Option<Migration> {
        self.migration.lock().clone()
    }

    /// Waits until a job is due again.
    async fn after(&self, job: usize, result: Result<()>, news: impl Future<Output = ()>) {
        let error = result.err().map(|error| format!("{error:#}"));
        if std::mem::replace(&mut self.errors.lock()[job], error.clone()) != error {
            error.iter().for_each(|error| tracing::warn!("{error}"));
        }
        let _ = tokio::time::timeout(if error.is_some() { RETRY } else { REVIEW }, news).await;
    }
}

async fn changed<T>(receiver: &mut watch::Receiver<T>) {
    if receiver.changed().await.is_err() {
        pending::<()>().await;
    }
}

/// Never returns.
pub async fn keep(services: &Services, plugin: &str, slot: &Slot) {
    let upkeep = &slot.webhooks;
    let leads = || services.shard_table.as_ref().is_none_or(|table| table.leads(plugin));
    let answer = async {
        let (mut offers, mut moves, mut loaded) = (upkeep.offered.subscribe(), upkeep.moved.subscribe(), vec![]);
        loop {
            let offered = offers.borrow_and_update().clone();
            let result = answering::refresh(services, plugin, slot, offered.as_ref(), &mut loaded).await;
            *upkeep.answered.lock() = offered;
            // For any other plugin, the driver has said the same.
            let result = result.or_else(|error| {
                match error.is::<ApiError>() && !loaded.iter().any(|one: &Arc<Version>| one.manifest.has_webhooks()) {
                    true => Ok(()),
                    false => Err(error),
                }
            });
            let news = async {
                tokio::select! { () = changed(&mut offers) => {} () = changed(&mut moves) => {} }
            };
            upkeep.after(0, result, news).await;
        }
    };
    let wire = async {
        let Some(webhooks) = services.webhooks() else { return };
        let (mut bundles, mut moves) = (webhooks.identity.ca_bundle.subscribe(), upkeep.moved.subscribe());
        loop {
            let result = if leads() { wiring::repair(services, plugin, upkeep).await } else { Ok(()) };
            let news = async {
                tokio::select! { () = changed(&mut bundles) => {} () = changed(&mut moves) => {} }
            };
            upkeep.after(1, result, news).await;
        }
    };
    let migrate = async {
        let mut moves = upkeep.moved.subscribe();
        loop {
            let running = upkeep.wired.lock().await.clone().filter(|_| leads());
            let is_superseded = async {
                while leads()
                    && upkeep.wired.lock().await.as_ref().is_some_and(|now| {
                        is_same(Some(&now.version), running.as_ref().map(|running| &running.version))
                    })
                {
                    sleep(Duration::from_secs(1)).await;
                }
            };
            let result = match &running {
                Some(running) => tokio::select! {
                    result = migration::run(services, running, upkeep) => result,
                    () = is_superseded => Ok(()),
                },
                None => Ok(()),
            };
            if result.is_ok() {
                *upkeep.migration.lock() = None;
            }
            upkeep.after(2, result, changed(&mut moves)).await;
        }
    };
    tokio::join!(answer, wire, migrate);
}

/// For a plugin whose source is gone. Its objects stay readable for as long as the host runs.
pub fn retire(services: &Services, plugin: &str) {
    answering::keep_converting(services, plugin);
}
