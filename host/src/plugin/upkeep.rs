//! What a plugin's driver tells the task that keeps its webhooks, and what that has to report.

use super::{resolved::ResolvedPlugin, version::Version};
use anyhow::Result;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::sync::watch;
use windlass_core::lifecycle::{record::Record, status::Migration};

pub(super) const REVIEW: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Upkeep {
    /// The newest version that loaded, under the current grants.
    pub(super) offered: watch::Sender<Option<Arc<Version>>>,
    /// The version that runs here. It is locked while the cluster is being wired to it.
    pub(super) wired: tokio::sync::Mutex<Option<ResolvedPlugin>>,
    /// The record's version. It is raised too when another version runs.
    pub(super) moved: watch::Sender<u64>,
    /// The version on offer when the replica last caught up with it.
    pub(super) answered: Mutex<Option<Arc<Version>>>,
    /// One each for answering, wiring and migrating.
    errors: Mutex<[Option<String>; 3]>,
    pub(super) migration: Mutex<Option<Migration>>,
}

pub(super) fn is_same(a: Option<&Arc<Version>>, b: Option<&Arc<Version>>) -> bool {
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
    pub(super) async fn after(&self, job: usize, result: Result<()>, news: impl Future<Output = ()>) {
        let error = result.err().map(|error| format!("{error:#}"));
        if std::mem::replace(&mut self.errors.lock()[job], error.clone()) != error {
            error.iter().for_each(|error| tracing::warn!("{error}"));
        }
        let _ = tokio::time::timeout(if error.is_some() { RETRY } else { REVIEW }, news).await;
    }
}
