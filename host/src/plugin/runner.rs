//! The task that looks after one plugin: loads what its source offers, swaps it in, and follows the cluster's kinds.

use super::{
    Plugins, Slot, State,
    placement::Placement,
    record::Record,
    sharing::grant_changed,
    version::{Offer, Version},
};
use crate::{
    controller::{Controller, Share, binding::Binding},
    plan::{document::PluginSpec, kind::Kinds, manifest::StatusOwner},
    replicas::{Shards, Ticket},
};
use anyhow::Result;
use futures::future::join_all;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

const SOON: Duration = Duration::from_secs(2);
const SELDOM: Duration = Duration::from_secs(30);

pub enum Command {
    Offer(Result<Offer>),
    /// The source no longer has it. It stops, and nothing is deleted.
    Withdraw,
    /// Answered once the earlier commands are done.
    Settle(oneshot::Sender<()>),
    Uninstall {
        patience: Duration,
        reply: oneshot::Sender<Result<()>>,
    },
}

pub struct Runner {
    pub plugins: Arc<Plugins>,
    pub name: String,
    pub slot: Arc<Slot>,
    pub share: Share,
    /// What is serving.
    pub running: Option<Placement>,
    /// A version that loaded but is not serving yet. It is tried again, since the cluster may change.
    pub waiting: Option<Arc<Version>>,
    /// Whether a source has the plugin at all.
    pub offered: bool,
    /// The newest version that loaded, whatever became of it.
    pub latest: Option<Arc<Version>>,
    /// Set when the host is one of several replicas.
    pub ticket: Option<Ticket>,
    pub shards: Shards,
    /// Kinds as last discovered, when that lacked one that is in use.
    doubtful_kinds: Option<Kinds>,
    attempts: u32,
    /// Why the newest offer did not load. It stays in the status when an older version is started again.
    unloadable: Option<String>,
}

impl Runner {
    pub fn new(plugins: Arc<Plugins>, name: String, slot: Arc<Slot>) -> Self {
        let share = plugins.host.share.for_another_plugin();
        let ticket = plugins.host.roster.as_ref().map(|roster| roster.enrol(&name));
        Self {
            plugins,
            name,
            slot,
            share,
            latest: None,
            ticket,
            shards: Shards::default(),
            running: None,
            waiting: None,
            offered: false,
            doubtful_kinds: None,
            attempts: 0,
            unloadable: None,
        }
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let mut vanishings = self.plugins.host.cache.vanishings();
        let stopping = self.plugins.stopping.clone();
        let serve = async {
            loop {
                let review_at = Instant::now() + self.review_interval();
                tokio::select! {
                    Some(command) = commands.recv() => self.obey(command).await,
                    () = grant_changed(&mut self.ticket) => self.follow_grant().await,
                    () = sleep_until(review_at) => self.review().await,
                    _ = vanishings.changed(), if self.doubtful_kinds.is_none() => self.review().await,
                }
                if !self.offered && self.plugins.retire(&self.name, &commands) {
                    return;
                }
            }
        };
        stopping.run_until_cancelled(serve).await;
        self.swap(vec![]).await;
    }

    fn review_interval(&self) -> Duration {
        let lacks_kinds = self
            .running
            .as_ref()
            .is_some_and(|running| running.wanted.iter().any(|name| !running.kinds.contains_key(name)));
        if lacks_kinds || self.doubtful_kinds.is_some() {
            SOON
        } else if self.waiting.is_some() {
            SELDOM.min(Duration::from_millis(500 << self.attempts.min(6)))
        } else {
            SELDOM
        }
    }

    async fn obey(&mut self, command: Command) {
        match command {
            Command::Offer(offer) => {
                (self.offered, self.waiting, self.attempts, self.unloadable) = (true, None, 0, None);
                let document = offer.as_ref().ok().map(|offer| offer.spec.clone());
                match async { Version::load(&self.plugins.host.sandbox, offer?).await }.await {
                    Ok(version) => {
                        self.latest = Some(version.into());
                        self.waiting = self.latest.clone();
                        self.volunteer();
                        self.try_waiting().await;
                    }
                    Err(error) => {
                        self.unloadable = Some(format!("{error:#}"));
                        self.report(None);
                    }
                }
                if let Some(document) = document {
                    self.follow_access(&document).await;
                }
            }
            Command::Settle(reply) => drop(reply.send(())),
            Command::Withdraw => {
                (self.offered, self.waiting, self.latest) = (false, None, None);
                self.stop().await;
                tracing::info!("stopped, since its source is gone; nothing was deleted");
                // Offering it again is then a new install.
                let host = &self.plugins.host;
                let forget = async {
                    Record::load(host, &self.name)
                        .await?
                        .update(host, &self.name, |record| record.uninstalled = None)
                        .await
                };
                if self.plugins.leads(&self.name)
                    && let Err(error) = forget.await
                {
                    tracing::warn!("{error:#}");
                }
            }
            Command::Uninstall { patience, reply } => {
                let result = async {
                    self.gather_shards(patience).await?;
                    self.uninstall(patience).await
                }
                .await;
                self.volunteer();
                let _ = reply.send(result);
            }
        }
    }

    /// A version that serves on in place of a refused one must not keep access that the operator took away.
    async fn follow_access(&mut self, document: &PluginSpec) {
        let is_behind = |version: &Version| {
            version.spec.grants != document.grants || version.spec.service_account != document.service_account
        };
        if let Some(latest) = self.latest.as_mut().filter(|latest| is_behind(latest)) {
            *latest = latest.with_access_of(document).into();
        }
        let Some(running) = self.running.as_ref().filter(|running| is_behind(&running.version)) else { return };
        let regranted = running.regranted(&self.plugins.host, running.version.with_access_of(document));
        if let Err(error) = async { self.serve(regranted?).await }.await {
            self.stop().await;
            let why_refused = self.slot.status.lock().error.take();
            self.report(Some(why_refused.map_or(error, anyhow::Error::msg)));
        }
    }

    async fn review(&mut self) {
        self.try_waiting().await;
        if let Err(error) = self.follow_kinds().await {
            tracing::warn!("cannot follow the cluster's kinds: {error:#}");
        }
    }

    pub async fn try_waiting(&mut self) {
        let Some(version) = self.waiting.clone().filter(|_| !self.stands_by()) else { return };
        self.attempts += 1;
        match self.activate(&version).await {
            Ok(()) => self.waiting = None,
            Err(error) => self.report(Some(error)),
        }
    }

    async fn activate(&mut self, version: &Arc<Version>) -> Result<()> {
        let host = self.plugins.host.clone();
        if self.running.as_ref().is_some_and(|running| running.version.fingerprint() == version.fingerprint()) {
            self.report(None);
            return Ok(());
        }
        let mut record = Record::load(&host, &self.name).await?;
        if record.uninstalled == Some(version.fingerprint()) {
            self.slot.status.lock().state = State::Uninstalled;
            tracing::info!("not started, since this version was uninstalled; remove its file or replace it");
            return Ok(());
        }
        let mut placement = Placement::survey(&host, &self.name, version, &record).await?;
        self.claim_statuses(version)?;
        placement.install(&host).await?;
        // While another version runs, it may still be creating children of a kind that this one drops.
        if self.running.is_none() {
            let spent = placement.record.spent_kinds(&host, &self.name, &placement.kinds).await;
            placement.record.forget_kinds(&spent);
        }
        placement.record.uninstalled = None;
        // Before the first child of a new kind exists, so that no later version can overlook it.
        record.update(&host, &self.name, |record| *record = placement.record.clone()).await?;
        placement.record = record;
        self.serve(placement).await?;
        tracing::info!(version = version.manifest.version, digest = version.guest.digest(), "plugin loaded");
        Ok(())
    }

    /// Claims the statuses of this version's parents, and keeps those of the running one until it stops.
    fn claim_statuses(&self, version: &Version) -> Result<()> {
        let versions = [Some(version), self.running.as_ref().map(|running| &*running.version)];
        let controllers = versions.into_iter().flatten().flat_map(|version| &version.manifest.controllers);
        let kinds =
            controllers.filter(|spec| spec.status_owner() != StatusOwner::None).map(|spec| spec.parent.kind_name());
        self.plugins.claim_statuses(&self.name, kinds.collect())
    }

    async fn serve(&mut self, mut placement: Placement) -> Result<()> {
        placement.buckets = self.shards.buckets();
        self.swap(placement.bind(&self.plugins.host)?).await;
        for kind in placement.unserved_parents() {
            tracing::warn!("waiting for the cluster to serve {kind}");
        }
        let version = placement.version.clone();
        self.running = Some(placement);
        self.claim_statuses(&version)?;
        if self.waiting.as_ref().is_some_and(|waiting| Arc::ptr_eq(waiting, &version)) {
            self.report(None);
        }
        Ok(())
    }

    /// Binds the running version afresh when one of its kinds appears, changes or vanishes.
    async fn follow_kinds(&mut self) -> Result<()> {
        let host = self.plugins.host.clone();
        let doubtful = self.doubtful_kinds.take();
        let Some(running) = &self.running else { return Ok(()) };
        let kinds = host.api.discover(running.wanted.clone(), &running.kinds).await?;
        if kinds == running.kinds {
            return Ok(());
        }
        // A restarting API server can briefly deny a kind, and an optional kind would then read as empty.
        if running.kinds.keys().any(|name| !kinds.contains_key(name)) && doubtful.as_ref() != Some(&kinds) {
            self.doubtful_kinds = Some(kinds);
            return Ok(());
        }
        tracing::info!("the cluster's kinds changed");
        let version = running.version.clone();
        match Placement::survey(&host, &self.name, &version, &running.record).await {
            Ok(placement) => self.serve(placement).await,
            Err(error) if error.is::<crate::api::ApiError>() => Err(error),
            Err(error) => {
                self.stop().await;
                self.waiting.get_or_insert(version);
                self.report(Some(error));
                Ok(())
            }
        }
    }

    pub async fn stop(&mut self) {
        self.swap(vec![]).await;
        self.running = None;
        // Claiming nothing cannot conflict.
        let _ = self.plugins.claim_statuses(&self.name, vec![]);
    }

    /// Makes these the plugin's controllers. One that goes on keeps its queue.
    pub async fn swap(&mut self, bindings: Vec<Arc<Binding>>) {
        let continues = |controller: &Controller, binding: &Binding| {
            let old = &controller.binding().charter;
            old.identity == binding.charter.identity && old.parent.name.same_objects(&binding.charter.parent.name)
        };
        let current = self.slot.controllers.lock().clone();
        let (kept, ended): (Vec<_>, Vec<_>) =
            current.into_iter().partition(|controller| bindings.iter().any(|binding| continues(controller, binding)));
        join_all(ended.iter().map(|controller| controller.stop())).await;
        let host = &self.plugins.host;
        let bind = |binding: Arc<Binding>| match kept.iter().find(|controller| continues(controller, &binding)) {
            Some(controller) => {
                controller.rebind(binding);
                controller.clone()
            }
            None => {
                let metrics = host.metrics.for_controller(&binding.charter.identity);
                Controller::start(host.api.clone(), binding, metrics, self.share.clone())
            }
        };
        let controllers = bindings.into_iter().map(bind).collect();
        *self.slot.controllers.lock() = controllers;
    }

    /// Publishes what is running, and why a newer version is not.
    fn report(&self, error: Option<anyhow::Error>) {
        let mut status = self.slot.status.lock();
        let error = self.unloadable.clone().or(error.map(|error| format!("{error:#}")));
        if let Some(error) = error.as_ref().filter(|_| error != status.error) {
            let meanwhile = if self.running.is_some() {
                "the last good version keeps serving"
            } else {
                "the plugin is not running"
            };
            tracing::error!("cannot load the plugin, and {meanwhile}: {error}");
        }
        let version = self.running.as_ref().map(|running| &running.version);
        status.version = version.map(|version| version.manifest.version.clone());
        status.digest = version.map(|version| version.guest.digest().into());
        status.state = if version.is_some() { State::Running } else { State::Failed };
        status.error = error;
    }
}
