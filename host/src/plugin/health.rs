//! What the host says of itself: each plugin's status with the faults around it, and whether it is ready.

use super::{registry::Plugins, slot::Slot};
use std::{collections::BTreeMap, sync::atomic::Ordering};
use windlass_core::{
    lifecycle::{
        readiness::Vitals,
        status::{PluginState, PluginStatus},
    },
    webhook::configuration::Address,
};

const NO_STAND_IN: &str = "a version is held, and this replica lacks the code that serves meanwhile, so it cannot \
                           take the plugin over; approve that version, or offer the last good one again";

impl Plugins {
    pub fn statuses(&self) -> Vec<PluginStatus> {
        let mut statuses = BTreeMap::new();
        for (name, error) in self.still_missing() {
            let state = PluginState::Failed;
            statuses.insert(name.clone(), PluginStatus { name, state, error: Some(error), ..PluginStatus::default() });
        }
        for (name, slot) in self.slots() {
            let mut status = slot.status();
            status.error = status.error.or_else(|| self.lacks_stand_in_for(&name).then(|| NO_STAND_IN.into()));
            let has_webhooks = slot.offered.lock().as_ref().is_some_and(|version| version.manifest.has_webhooks());
            status.error = status.error.or_else(|| self.services.webhooks().filter(|_| has_webhooks)?.identity.error());
            statuses.entry(name).or_insert(status);
        }
        // It is the cause of any other error.
        let refusal = self.services.api.session().refusal();
        let blame = |status: PluginStatus| PluginStatus { error: refusal.clone().or(status.error), ..status };
        statuses.into_values().map(blame).collect()
    }

    /// The error is why the host is not ready.
    pub fn readiness(&self) -> Result<(), String> {
        let (api, shard_table) = (&self.services.api, &self.services.shard_table);
        // The API server turns only to a replica that is ready, and a list may need its conversion.
        let awaits_watches = !self.services.webhooks().is_some_and(|webhooks| {
            webhooks.table.converts_anything()
                && (shard_table.is_some() || matches!(webhooks.address, Address::Service(_)))
        });
        let is_starting = |slot: &Slot| {
            slot.status().state == PluginState::Loading && (awaits_watches || slot.offered.lock().is_none())
        };
        // In the order of a start-up, so that no plugin slips between two of these.
        let is_loading = !self.sources_read.load(Ordering::SeqCst)
            || self.resources_pending.load(Ordering::SeqCst)
            || self.missing.lock().is_none()
            || self.slots().values().any(|slot| is_starting(slot) || slot.webhooks.is_behind())
            || (awaits_watches && self.controllers().iter().any(|controller| controller.is_loading()));
        let vitals = Vitals {
            is_stopping: self.stopping.is_cancelled(),
            unauthorized: api.session().refusal(),
            lacks_lease: shard_table.as_ref().is_some_and(|table| !table.has_joined() || !api.fence().is_open()),
            shortfall: self.shortfall().map(|(name, why)| format!("the plugin {name}: {why}")),
            is_loading,
        };
        self.readiness.lock().judge(vitals)
    }

    /// A plugin that another replica could run and this one cannot, and why.
    fn shortfall(&self) -> Option<(String, String)> {
        let of_slots = self.slots().into_iter().filter_map(|(name, slot)| {
            let lags = self.services.shard_table.as_ref().is_some_and(|table| table.lags_in(&name));
            let why = match slot.status().error {
                Some(error) if lags => Some(format!("another replica has loaded it, and this one has not: {error}")),
                _ if self.lacks_stand_in_for(&name) => Some(NO_STAND_IN.into()),
                _ => slot.machine_fault(),
            };
            Some((name, why?))
        });
        self.still_missing().into_iter().chain(of_slots).next()
    }

    fn still_missing(&self) -> BTreeMap<String, String> {
        let mut missing = self.missing.lock().clone().unwrap_or_default();
        missing.retain(|name, _| self.origin(name).is_none());
        missing
    }

    fn lacks_stand_in_for(&self, name: &str) -> bool {
        self.services.shard_table.as_ref().is_some_and(|table| table.lacks_stand_in_for(name))
    }
}
