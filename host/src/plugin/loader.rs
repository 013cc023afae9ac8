//! Loads one plugin's versions, and tries again whatever failed for a reason that may pass.

use super::{
    archive,
    slot::Slot,
    version::{Offer, Version, is_machine_fault},
};
use crate::{sandbox::OutOfMemory, services::Services};
use anyhow::{Error, Result};
use bytes::Bytes;
use std::{future::pending, sync::Arc};
use tokio::time::{Instant, sleep_until};
use windlass_core::{
    lifecycle::{protocol::Event, releases::Release, state::State},
    runtime::Backoff,
    spec::{contract::Problem, document::PluginSpec},
};

/// It ends above the review interval, which starts again at each event.
const RETRY: Backoff = Backoff::from_millis(500, 32_000);

pub struct Loader {
    services: Arc<Services>,
    slot: Arc<Slot>,
    /// The newest offer, if it is to be loaded again.
    unloaded: Option<Offer>,
    /// The newest code that loaded, by digest, if the archive could not take it.
    unarchived: Option<(String, Bytes)>,
    failures: u32,
    retry_at: Option<Instant>,
}

impl Loader {
    pub fn new(services: Arc<Services>, slot: Arc<Slot>) -> Self {
        Self { services, slot, unloaded: None, unarchived: None, failures: 0, retry_at: None }
    }

    pub async fn load(&mut self, offer: Offer) -> Result<Version> {
        let loaded = Version::load(&self.services.sandbox, offer.clone()).await;
        self.slot.set_machine_fault(loaded.as_ref().err().filter(|error| is_machine_fault(error)));
        match &loaded {
            Ok(version) => {
                if let Err(error) = self.archive(version.guest.digest().into(), offer.wasm).await {
                    tracing::warn!("for now there is no going back to this version after a restart: {error:#}");
                }
            }
            Err(error) if may_pass(error) => {
                self.unloaded = Some(offer);
                self.schedule_retry();
            }
            Err(_) => {}
        }
        loaded
    }

    pub async fn restore(
        &mut self,
        release: &Release,
        document: &PluginSpec,
        loaded: &[Arc<Version>],
    ) -> Result<Version> {
        let restored = restore(&self.services, &self.slot, release, document, loaded).await;
        if restored.as_ref().is_err_and(may_pass) {
            self.schedule_retry();
        }
        restored
    }

    /// For an offer that no longer stands.
    pub fn forget_offer(&mut self) {
        (self.unloaded, self.failures) = (None, 0);
        self.slot.set_machine_fault(None);
    }

    /// Resolves when it is time for [`Self::retry`].
    pub async fn retry_is_due(&self) {
        match self.retry_at {
            Some(at) => sleep_until(at).await,
            None => pending().await,
        }
    }

    /// Returns the event that makes the lifecycle ask again for what failed.
    pub async fn retry(&mut self, state: &State<Version>) -> Option<Event<Version>> {
        self.retry_at = None;
        if let Some((digest, wasm)) = self.unarchived.take() {
            // It was reported the first time.
            let _ = self.archive(digest, wasm).await;
        }
        match self.unloaded.take() {
            Some(offer) => Some(Event::Offered(Ok((offer.wasm, offer.spec)))),
            None => matches!(state, State::Held { meanwhile: None, .. }).then_some(Event::Overruled),
        }
    }

    async fn archive(&mut self, digest: String, wasm: Bytes) -> Result<()> {
        archive::store(&digest, wasm.clone()).await.inspect_err(|_| {
            self.unarchived = Some((digest, wasm));
            self.schedule_retry();
        })
    }

    fn schedule_retry(&mut self) {
        self.failures = self.failures.saturating_add(1);
        self.retry_at = Some(Instant::now() + RETRY.delay(self.failures));
    }
}

pub async fn restore(
    services: &Services,
    slot: &Slot,
    release: &Release,
    document: &PluginSpec,
    loaded: &[Arc<Version>],
) -> Result<Version> {
    // What is loaded has been checked, and the keys change only with a restart.
    if !loaded.iter().any(|version| version.guest.digest() == release.digest) {
        check_kept(slot, &release.digest).await?;
    }
    archive::restore(&services.sandbox, release, document, loaded).await
}

/// Holds archived code to the trusted keys.
pub async fn check_kept(slot: &Slot, digest: &str) -> Result<()> {
    match slot.puller().filter(|puller| puller.keys.are_required()) {
        Some(puller) => puller.check_kept_signature(&archive::fetch(digest).await?).await,
        None => Ok(()),
    }
}

/// A machine that is starved of time makes `describe` overrun too.
fn may_pass(error: &Error) -> bool {
    is_machine_fault(error)
        || error.is::<OutOfMemory>()
        || error.downcast_ref().is_some_and(|problem: &Problem| problem.reason == "GuestTimeout")
}
