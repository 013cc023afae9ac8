//! Runs the three jobs of a plugin's webhooks: answering, wiring and migrating.

use super::{answering, migration, wiring};
use crate::{
    plugin::{slot::Slot, upkeep::is_same, version::Version},
    services::Services,
};
use std::{future::pending, sync::Arc, time::Duration};
use tokio::{sync::watch, time::sleep};
use windlass_core::api::error::ApiError;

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
