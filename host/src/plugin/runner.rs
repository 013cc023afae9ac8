//! The task that looks after one plugin: loads what its source offers, swaps it in, and follows the cluster's kinds.

use super::{
    Plugins, Slot, State,
    command::{Command, without_superseded},
    record::Record,
    resolved::ResolvedPlugin,
    sharing::grant_changed,
    upgrading::Upgrading,
    version::Version,
};
use crate::{
    controller::{Controller, Share, reconciler::Reconciler},
    replicas::{Shards, Ticket},
};
use anyhow::Result;
use futures::future::join_all;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use windlass_core::{k8s::kind::Kinds, spec::manifest::StatusOwner};

const SOON: Duration = Duration::from_secs(2);
const SELDOM: Duration = Duration::from_secs(30);

pub struct Runner {
    pub plugins: Arc<Plugins>,
    pub name: String,
    pub slot: Arc<Slot>,
    pub share: Share,
    /// What is serving.
    pub running: Option<ResolvedPlugin>,
    /// A version that loaded but is not serving yet. It is tried again, since the cluster may change.
    pub waiting: Option<Arc<Version>>,
    /// Whether a source has the plugin at all.
    pub offered: bool,
    /// The newest version that loaded, whatever became of it.
    pub latest: Option<Arc<Version>>,
    /// Set when the host is one of several replicas.
    pub ticket: Option<Ticket>,
    pub shards: Shards,
    pub upgrading: Upgrading,
    /// Kinds as last discovered, when that lacked one that is in use.
    doubtful_kinds: Option<Kinds>,
    attempts: u32,
    /// Why the newest offer did not load. It stays in the status when an older version is started again.
    pub unloadable: Option<String>,
}

impl Runner {
    pub fn new(plugins: Arc<Plugins>, name: String, slot: Arc<Slot>) -> Self {
        let share = plugins.host.share.for_another_plugin();
        let ticket = plugins.host.shard_table.as_ref().map(|shard_table| shard_table.enrol(&name));
        Self {
            plugins,
            name,
            slot,
            share,
            latest: None,
            ticket,
            shards: Shards::default(),
            upgrading: Upgrading::default(),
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
                let mut received = vec![];
                tokio::select! {
                    1.. = commands.recv_many(&mut received, usize::MAX) => {
                        for command in without_superseded(received) {
                            self.obey(command).await;
                        }
                    }
                    () = grant_changed(&mut self.ticket) => self.follow_grant().await,
                    news = self.upgrading.news() => self.hear(news).await,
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
                (self.offered, self.attempts, self.unloadable) = (true, 0, None);
                self.waiting.take_if(|_| !self.upgrading.is_unfinished());
                match offer {
                    Ok(offer) => {
                        self.follow_access(&offer.spec).await;
                        if let Some(version) = self.load(offer).await {
                            self.latest = Some(version);
                            self.waiting = self.latest.clone();
                            self.volunteer();
                            self.try_waiting().await;
                        }
                    }
                    Err(error) => self.unloadable = Some(format!("{error:#}")),
                }
                if self.unloadable.is_some() {
                    // An earlier version that lost a grant may have it back.
                    if self.running.is_none() {
                        self.waiting = self.latest.clone();
                        self.try_waiting().await;
                    }
                    self.report(None);
                }
            }
            Command::Regrant(document) => self.follow_access(&document).await,
            Command::Approve(reply) => drop(reply.send(self.approve().await)),
            Command::RollBack(reply) => drop(reply.send(self.roll_back().await)),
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

    async fn review(&mut self) {
        self.upgrading.keep_components();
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

    /// Claims the statuses of this version's parents, and keeps those of the running one until it stops.
    pub fn claim_statuses(&self, version: &Version) -> Result<()> {
        let versions = [Some(version), self.running.as_ref().map(|running| &*running.version)];
        let controllers = versions.into_iter().flatten().flat_map(|version| &version.manifest.controllers);
        let kinds =
            controllers.filter(|spec| spec.status_owner() != StatusOwner::None).map(|spec| spec.parent.kind_name());
        self.plugins.claim_statuses(&self.name, kinds.collect())
    }

    pub async fn serve(&mut self, mut resolved: ResolvedPlugin) -> Result<()> {
        resolved.buckets = self.shards.buckets();
        let reconcilers = resolved.bind(&self.plugins.host)?;
        self.upgrading.govern(&reconcilers);
        self.swap(reconcilers).await;
        for kind in resolved.unserved_parents() {
            tracing::warn!("waiting for the cluster to serve {kind}");
        }
        let version = resolved.version.clone();
        self.running = Some(resolved);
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
        match ResolvedPlugin::survey(&host, &self.name, &version, &running.record).await {
            Ok(resolved) => self.serve(resolved).await,
            Err(error) if error.is::<crate::api::ApiError>() => Err(error),
            Err(error) => {
                self.stop().await;
                self.waiting = self.latest.clone();
                self.report(Some(error));
                Ok(())
            }
        }
    }

    pub async fn stop(&mut self) {
        self.swap(vec![]).await;
        self.running = None;
        self.forget_upgrade();
        // Claiming nothing cannot conflict.
        let _ = self.plugins.claim_statuses(&self.name, vec![]);
    }

    /// Makes these the plugin's controllers. One that goes on keeps its queue.
    pub async fn swap(&mut self, reconcilers: Vec<Arc<Reconciler>>) {
        let continues =
            |controller: &Controller, reconciler: &Reconciler| controller.reconciler().continues(reconciler);
        let current = self.slot.controllers.lock().clone();
        let (kept, ended): (Vec<_>, Vec<_>) = current
            .into_iter()
            .partition(|controller| reconcilers.iter().any(|reconciler| continues(controller, reconciler)));
        join_all(ended.iter().map(|controller| controller.stop())).await;
        let host = &self.plugins.host;
        let bind = |reconciler: Arc<Reconciler>| match kept.iter().find(|controller| continues(controller, &reconciler))
        {
            Some(controller) => {
                controller.rebind(reconciler);
                controller.clone()
            }
            None => {
                let metrics = host.metrics.for_controller(&reconciler.controller.identity);
                Controller::start(host.api.clone(), reconciler, metrics, host.history.clone(), self.share.clone())
            }
        };
        let controllers = reconcilers.into_iter().map(bind).collect();
        *self.slot.controllers.lock() = controllers;
    }

    /// Publishes what is running, and why a newer version is not.
    pub fn report(&self, error: Option<anyhow::Error>) {
        let mut status = self.slot.status.lock();
        let error = self.unloadable.clone().or(error.map(|error| format!("{error:#}")));
        if let Some(error) = error.as_ref().filter(|_| error != status.error) {
            let meanwhile = if self.running.is_some() {
                "the last good version keeps serving"
            } else {
                "the plugin is not running"
            };
            let is_held = status.hold.is_some() && self.unloadable.is_none();
            let what = if is_held { "a version needs approval" } else { "cannot load the plugin" };
            tracing::error!("{what}, and {meanwhile}: {error}");
        }
        let version = self.running.as_ref().map(|running| &running.version);
        status.version = version.map(|version| version.manifest.version.clone());
        status.digest = version.map(|version| version.guest.digest().into());
        status.state = if version.is_some() { State::Running } else { State::Failed };
        status.error = error;
    }
}
