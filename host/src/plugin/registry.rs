//! The host's plugins by name, and the source that each belongs to.

use super::{
    claims::StatusClaims,
    command::Command,
    driver::Driver,
    slot::Slot,
    version::{Offer, Version},
    webhooks,
};
use crate::{controller::Controller, oci::pull::Puller, services::Services};
use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;
use windlass_core::{k8s::key::is_dns_label, lifecycle::readiness::Readiness, spec::document::PluginSpec};

/// A file always has precedence over a Plugin resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    File,
    Resource,
}

struct Entry {
    commands: mpsc::UnboundedSender<Command>,
    slot: Arc<Slot>,
}

pub struct Plugins {
    pub services: Arc<Services>,
    entries: Mutex<BTreeMap<String, Entry>>,
    claims: Arc<StatusClaims>,
    origins: Mutex<BTreeMap<String, Origin>>,
    pub(super) sources_read: AtomicBool,
    pub(super) resources_pending: AtomicBool,
    /// Set when the host runs Plugin resources.
    pub(super) puller: OnceLock<Arc<Puller>>,
    /// The installed plugins that an empty folder should have supplied, and why that matters. Unset until known.
    pub(super) missing: Mutex<Option<BTreeMap<String, String>>>,
    pub(super) readiness: Mutex<Readiness>,
    pub(super) stopping: CancellationToken,
    drivers: TaskTracker,
}

impl Plugins {
    pub fn new(services: Arc<Services>) -> Arc<Self> {
        let (entries, origins, sources_read, resources_pending, puller, missing, readiness, stopping, drivers) =
            Default::default();
        Arc::new(Self {
            claims: StatusClaims::new(services.clone()).into(),
            services,
            entries,
            origins,
            sources_read,
            resources_pending,
            puller,
            missing,
            readiness,
            stopping,
            drivers,
        })
    }

    pub fn origin(&self, name: &str) -> Option<Origin> {
        self.origins.lock().get(name).copied()
    }

    /// A new version from a source, or the reason why the source could not supply it.
    pub fn offer(self: &Arc<Self>, origin: Origin, name: &str, offer: Result<Offer>) {
        let mut origins = self.origins.lock();
        if origin == Origin::File || origins.get(name) != Some(&Origin::File) {
            origins.insert(name.into(), origin);
            let mut entries = self.entries.lock();
            let entry = entries.entry(name.into()).or_insert_with(|| self.start_driver(name));
            entry.slot.set_puller(self.puller.get().filter(|_| origin == Origin::Resource).cloned());
            // Fails only during shutdown.
            let _ = entry.commands.send(Command::Offer(offer));
        }
    }

    /// A document whose code could not be had still says what the versions that are there may do.
    pub fn regrant(self: &Arc<Self>, origin: Origin, name: &str, document: &PluginSpec) {
        let origins = self.origins.lock();
        if origins.get(name) == Some(&origin) {
            self.send(name, Command::Regrant(document.clone()));
        }
    }

    pub fn withdraw(self: &Arc<Self>, origin: Origin, name: &str) {
        let mut origins = self.origins.lock();
        if origins.get(name) == Some(&origin) {
            origins.remove(name);
            self.send(name, Command::Withdraw);
        }
    }

    /// Waits until the plugin's status reflects every offer made so far.
    pub async fn settle(self: &Arc<Self>, name: &str) {
        let (reply, answer) = oneshot::channel();
        self.send(name, Command::Settle(reply));
        if answer.await.is_err() {
            // The host is shutting down, and the status will not catch up.
            std::future::pending::<()>().await;
        }
    }

    /// Works whether or not the plugin is running. If it is, its guest has a last word on each parent.
    pub async fn uninstall(self: &Arc<Self>, name: &str, patience: Duration, may_drop_versions: bool) -> Result<()> {
        ensure!(is_dns_label(name), "{name:?} is not a plugin's name");
        let (reply, answer) = oneshot::channel();
        self.send(name, Command::Uninstall { patience, may_drop_versions, reply });
        answer.await.context("the host is shutting down")?.map(drop)
    }

    pub async fn reconsider(&self, name: &str) -> Result<()> {
        self.ask(name, Command::Reconsider).await.map(drop)
    }

    /// By plugin, the newest version that loaded.
    pub fn offered(&self) -> Vec<(String, Arc<Version>)> {
        self.slots().into_iter().filter_map(|(name, slot)| Some((name, slot.offered.lock().clone()?))).collect()
    }

    pub async fn approve(&self, name: &str) -> Result<String> {
        self.ask(name, Command::Approve).await
    }

    pub async fn roll_back(&self, name: &str) -> Result<String> {
        self.ask(name, Command::RollBack).await
    }

    async fn ask(&self, name: &str, command: fn(oneshot::Sender<Result<String>>) -> Command) -> Result<String> {
        let commands = self.entries.lock().get(name).map(|entry| entry.commands.clone());
        let commands = commands.with_context(|| format!("this host has no plugin named {name}"))?;
        let (reply, answer) = oneshot::channel();
        // The answer tells if it was not received.
        let _ = commands.send(command(reply));
        answer.await.context("the plugin has stopped")?
    }

    fn send(self: &Arc<Self>, name: &str, command: Command) {
        let mut entries = self.entries.lock();
        // Fails only during shutdown.
        let _ = entries.entry(name.into()).or_insert_with(|| self.start_driver(name)).commands.send(command);
    }

    fn start_driver(self: &Arc<Self>, name: &str) -> Entry {
        let (commands, received) = mpsc::unbounded_channel();
        let slot = Arc::new(Slot::new(&self.services, name));
        let mut driver = Driver::new(self.services.clone(), self.claims.clone(), name, slot.clone());
        let (span, plugins, name) =
            (tracing::info_span!(parent: None, "plugin", plugin = name), self.clone(), name.to_owned());
        let (services, own_slot) = (self.services.clone(), slot.clone());
        let drive = async move {
            tokio::select! {
                () = driver.run(received, |commands| plugins.retire(&name, commands)) => {}
                () = webhooks::task::keep(&services, &name, &own_slot) => {}
                () = plugins.stopping.cancelled() => {}
            }
            driver.stop().await;
        };
        self.drivers.spawn(drive.instrument(span));
        Entry { commands, slot }
    }

    /// Removes a driver's entry, unless a command has arrived for it.
    fn retire(&self, name: &str, commands: &mpsc::UnboundedReceiver<Command>) -> bool {
        let mut entries = self.entries.lock();
        let is_retired = commands.is_empty() && entries.remove(name).is_some();
        if is_retired {
            webhooks::answering::keep_converting(&self.services, name);
        }
        is_retired
    }

    /// Whether this replica speaks for the plugin as a whole.
    pub fn leads(&self, name: &str) -> bool {
        self.services.shard_table.as_ref().is_none_or(|shard_table| shard_table.leads(name))
    }

    /// Like `leads`, but one replica also speaks for a plugin that none could load.
    pub fn speaks_for(&self, name: &str) -> bool {
        self.leads(name)
            || self.services.shard_table.as_ref().is_some_and(|shard_table| shard_table.stands_in_for(name))
    }

    pub fn mark_sources_read(&self) {
        self.sources_read.store(true, Ordering::SeqCst);
    }

    pub(super) fn slot(&self, name: &str) -> Option<Arc<Slot>> {
        self.entries.lock().get(name).map(|entry| entry.slot.clone())
    }

    pub(super) fn slots(&self) -> BTreeMap<String, Arc<Slot>> {
        self.entries.lock().iter().map(|(name, entry)| (name.clone(), entry.slot.clone())).collect()
    }

    pub fn controllers(&self) -> Vec<Arc<Controller>> {
        self.entries.lock().values().flat_map(|entry| entry.slot.controllers()).collect()
    }

    /// Starts no more passes, and waits for those in progress.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.drivers.close();
        self.drivers.wait().await;
    }
}
