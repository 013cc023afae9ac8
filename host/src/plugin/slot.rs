//! What a plugin's driver shows to the rest of the host: its status and its controllers.

use super::{upkeep::Upkeep, version::Version};
use crate::{
    controller::{Controller, Share},
    oci::pull::Puller,
    services::Services,
};
use futures::future::join_all;
use parking_lot::Mutex;
use std::sync::Arc;
use windlass_core::{cache::watch::SyncState, lifecycle::status::PluginStatus, pass::reconciler::Reconciler};

pub struct Slot {
    status: Mutex<PluginStatus>,
    controllers: Mutex<Vec<Arc<Controller>>>,
    share: Share,
    /// The newest version that loaded, whether or not it may run.
    pub offered: Mutex<Option<Arc<Version>>>,
    /// Why the newest offer did not load, if the machine is to blame.
    machine_fault: Mutex<Option<String>>,
    /// Set while the code comes from a Plugin resource, and so is held to the trusted keys.
    puller: Mutex<Option<Arc<Puller>>>,
    pub webhooks: Upkeep,
}

impl Slot {
    pub fn new(services: &Services, name: &str) -> Self {
        let status = PluginStatus { name: name.into(), ..PluginStatus::default() }.into();
        let (controllers, offered, machine_fault, puller, webhooks) = Default::default();
        Self {
            status,
            controllers,
            share: services.share.for_another_plugin(),
            offered,
            machine_fault,
            puller,
            webhooks,
        }
    }

    pub fn set_machine_fault(&self, error: Option<&anyhow::Error>) {
        *self.machine_fault.lock() = error.map(|error| format!("{error:#}"));
    }

    pub fn machine_fault(&self) -> Option<String> {
        self.machine_fault.lock().clone()
    }

    pub fn set_puller(&self, puller: Option<Arc<Puller>>) {
        *self.puller.lock() = puller;
    }

    pub fn puller(&self) -> Option<Arc<Puller>> {
        self.puller.lock().clone()
    }

    pub fn publish(&self, status: PluginStatus) {
        *self.status.lock() = status;
    }

    /// As last published, with whatever keeps the controllers from working.
    pub fn status(&self) -> PluginStatus {
        let status = self.status.lock().clone();
        let failure = |controller: &Arc<Controller>| match controller.reconciler().sync_state() {
            SyncState::Failed(problem) => Some(problem.message),
            _ => controller.denial(),
        };
        let error = status.error.or_else(|| self.webhooks.error());
        let error = error.or_else(|| self.controllers().iter().find_map(failure));
        PluginStatus { error, migration: self.webhooks.migration(), ..status }
    }

    pub fn controllers(&self) -> Vec<Arc<Controller>> {
        self.controllers.lock().clone()
    }

    /// Makes these the plugin's controllers. One that goes on keeps its queue.
    pub async fn swap(&self, services: &Services, reconcilers: Vec<Arc<Reconciler>>) {
        let continues =
            |controller: &Controller, reconciler: &Reconciler| controller.reconciler().continues(reconciler);
        let (kept, ended): (Vec<_>, Vec<_>) = (self.controllers().into_iter())
            .partition(|controller| reconcilers.iter().any(|reconciler| continues(controller, reconciler)));
        join_all(ended.iter().map(|controller| controller.stop())).await;
        let bind = |reconciler: Arc<Reconciler>| match kept.iter().find(|controller| continues(controller, &reconciler))
        {
            Some(controller) => {
                controller.rebind(reconciler);
                controller.clone()
            }
            None => {
                let metrics = services.metrics.for_controller(&reconciler.controller.identity);
                let (api, history) = (services.api.clone(), services.history.clone());
                Controller::start(api, reconciler, metrics, history, self.share.clone())
            }
        };
        let controllers = reconcilers.into_iter().map(bind).collect();
        *self.controllers.lock() = controllers;
    }
}
