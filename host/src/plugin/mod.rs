//! Plugins: where they come from, and which version of each is running.

mod approval;
mod assessing;
mod command;
pub mod crds;
pub mod document;
pub mod folder;
mod origins;
pub mod record;
pub mod resolved;
pub mod resource;
pub mod roles;
mod runner;
mod secrets;
mod sharing;
pub mod summary;
mod uninstall;
mod upgrading;
pub mod version;

use crate::{cache::SyncState, controller::Controller, host::Host};
use anyhow::{Context, Result, bail, ensure};
use command::Command;
use parking_lot::Mutex;
use runner::Runner;
use serde::Serialize;
use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;
use windlass_core::k8s::{key::is_dns_label, kind::KindName};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Loading,
    Running,
    /// Other replicas run it.
    Standby,
    Failed,
    Uninstalled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PluginStatus {
    pub name: String,
    /// Of the version that is running.
    pub version: Option<String>,
    pub digest: Option<String>,
    pub state: State,
    /// Among replicas: the shards that this one has, as in "0,2 of 3".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<String>,
    /// Why the newest version is not running, or what keeps the running one from working.
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<upgrading::Hold>,
    /// Set while a new version is on its way in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<upgrading::Progress>,
}

/// What a plugin's runner shows to the rest of the host.
pub struct Slot {
    commands: mpsc::UnboundedSender<Command>,
    status: Mutex<PluginStatus>,
    controllers: Mutex<Vec<Arc<Controller>>>,
}

impl Slot {
    fn current_status(&self) -> PluginStatus {
        let mut status = self.status.lock().clone();
        let failure =
            self.controllers.lock().iter().find_map(|controller| match controller.reconciler().sync_state() {
                SyncState::Failed(problem) => Some(problem.message),
                _ => controller.denial(),
            });
        status.error = status.error.or(failure);
        status
    }
}

pub struct Plugins {
    pub host: Arc<Host>,
    slots: Mutex<BTreeMap<String, Arc<Slot>>>,
    /// By plugin: the kinds whose status it writes.
    status_owners: Mutex<BTreeMap<String, Vec<KindName>>>,
    origins: Mutex<BTreeMap<String, origins::Origin>>,
    sources_read: AtomicBool,
    resources_pending: AtomicBool,
    was_ready: AtomicBool,
    stopping: CancellationToken,
    runners: TaskTracker,
}

impl Plugins {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        let (slots, status_owners, origins, sources_read, resources_pending, was_ready, stopping, runners) =
            Default::default();
        Arc::new(Self {
            host,
            slots,
            status_owners,
            origins,
            sources_read,
            resources_pending,
            was_ready,
            stopping,
            runners,
        })
    }

    /// Works whether or not the plugin is running. If it is, its guest has a last word on each parent.
    pub async fn uninstall(self: &Arc<Self>, name: &str, patience: Duration) -> Result<()> {
        ensure!(is_dns_label(name), "{name:?} is not a plugin's name");
        let (reply, answer) = oneshot::channel();
        self.send(name, Command::Uninstall { patience, reply });
        answer.await.context("the host is shutting down")?
    }

    pub async fn approve(&self, name: &str) -> Result<String> {
        self.ask(name, Command::Approve).await
    }

    pub async fn roll_back(&self, name: &str) -> Result<String> {
        self.ask(name, Command::RollBack).await
    }

    async fn ask(&self, name: &str, command: fn(oneshot::Sender<Result<String>>) -> Command) -> Result<String> {
        let slot =
            self.slots.lock().get(name).cloned().with_context(|| format!("this host has no plugin named {name}"))?;
        let (reply, answer) = oneshot::channel();
        // The answer tells if it was not received.
        let _ = slot.commands.send(command(reply));
        answer.await.context("the plugin has stopped")?
    }

    fn send(self: &Arc<Self>, name: &str, command: Command) {
        let mut slots = self.slots.lock();
        let slot = slots.entry(name.into()).or_insert_with(|| {
            let (commands, received) = mpsc::unbounded_channel();
            let status = PluginStatus { name: name.into(), ..PluginStatus::default() }.into();
            let slot = Arc::new(Slot { commands, status, controllers: Mutex::default() });
            let runner = Runner::new(self.clone(), name.into(), slot.clone());
            self.runners
                .spawn(runner.run(received).instrument(tracing::info_span!(parent: None, "plugin", plugin = name)));
            slot
        });
        // Fails only during shutdown.
        let _ = slot.commands.send(command);
    }

    /// Removes a runner's slot, unless a command has arrived for it.
    fn retire(&self, name: &str, commands: &mpsc::UnboundedReceiver<Command>) -> bool {
        let mut slots = self.slots.lock();
        commands.is_empty() && slots.remove(name).is_some()
    }

    /// Replaces a plugin's claims. Two writers of one status would undo each other for ever.
    fn claim_statuses(&self, name: &str, kinds: Vec<KindName>) -> Result<()> {
        let mut owners = self.status_owners.lock();
        for (other, owned) in owners.iter().filter(|(other, _)| *other != name) {
            if let Some(kind) = kinds.iter().find(|kind| owned.iter().any(|owned| owned.same_objects(kind))) {
                bail!("the plugin {other} already owns the status of {kind}");
            }
        }
        owners.insert(name.into(), kinds);
        owners.retain(|_, kinds| !kinds.is_empty());
        Ok(())
    }

    /// Whether this replica speaks for the plugin as a whole.
    pub fn leads(&self, name: &str) -> bool {
        self.host.shard_table.as_ref().is_none_or(|shard_table| shard_table.leads(name))
    }

    /// Like `leads`, but one replica also speaks for a plugin that none could load.
    pub fn speaks_for(&self, name: &str) -> bool {
        self.leads(name) || self.host.shard_table.as_ref().is_some_and(|shard_table| shard_table.stands_in_for(name))
    }

    pub fn mark_sources_read(&self) {
        self.sources_read.store(true, Ordering::SeqCst);
    }

    /// True from when the first plugins have loaded or failed until shutdown: one bad plugin must not
    /// take the others' host out of service.
    pub fn is_ready(&self) -> bool {
        if self.sources_read.load(Ordering::SeqCst)
            && !self.resources_pending.load(Ordering::SeqCst)
            && self.statuses().iter().all(|status| status.state != State::Loading)
            && !self.controllers().iter().any(|controller| controller.is_loading())
        {
            self.was_ready.store(true, Ordering::SeqCst);
        }
        self.was_ready.load(Ordering::SeqCst) && !self.stopping.is_cancelled()
    }

    pub fn statuses(&self) -> Vec<PluginStatus> {
        self.slots.lock().values().map(|slot| slot.current_status()).collect()
    }

    pub fn controllers(&self) -> Vec<Arc<Controller>> {
        self.slots.lock().values().flat_map(|slot| slot.controllers.lock().clone()).collect()
    }

    /// Starts no more passes, and waits for those in progress.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.runners.close();
        self.runners.wait().await;
    }
}
