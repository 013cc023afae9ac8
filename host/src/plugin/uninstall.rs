//! Releases the parents of a plugin that is being uninstalled.

use super::slot::Slot;
use crate::{runtime::System, services::Services};
use anyhow::{Result, bail};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    cache::watch::SyncState,
    k8s::kind::Kinds,
    lifecycle::{record::Record, resolved::confine},
    pass::reconciler::Reconciler,
    spec::{
        document::{Grants, Rule},
        manifest::StatusOwner,
    },
};

/// Has every controller in the record let go of its parents. One that is running has a last word on each.
pub async fn begin(services: &Services, plugin: &str, slot: &Slot, record: &Record) -> Result<()> {
    let mut reconcilers: Vec<_> = slot.controllers().iter().map(|controller| controller.reconciler()).collect();
    reconcilers.extend(stand_ins(services, plugin, record, &reconcilers).await?);
    slot.swap(services, reconcilers).await;
    slot.controllers().iter().for_each(|controller| controller.begin_uninstall());
    Ok(())
}

/// Reconcilers with no guest, for controllers that once ran and now do not. They only let go.
async fn stand_ins(
    services: &Services,
    plugin: &str,
    record: &Record,
    running: &[Arc<Reconciler>],
) -> Result<Vec<Arc<Reconciler>>> {
    let any = || vec!["*".to_owned()];
    let grants = Grants {
        rules: vec![Rule { api_groups: any(), resources: any(), verbs: any() }],
        namespaces: any(),
        http: vec![],
    };
    let access =
        PluginAccess { plugin: plugin.into(), grants: confine(grants, services.cache.namespaces()), own_kinds: vec![] };
    let mut reconcilers = vec![];
    for spec in record
        .controllers
        .values()
        .filter(|spec| !running.iter().any(|reconciler| reconciler.controller.spec.name == spec.name))
    {
        let names: Vec<_> = spec.kinds().chain(record.retired_kinds()).collect();
        let kinds = services.api.discover(names, &Kinds::new()).await?;
        let mut spec = spec.clone();
        spec.status = Some(StatusOwner::None);
        // An earlier version may have set a finalizer, so parents that opted out must be seen too.
        spec.finalizer = true;
        let controller = ResolvedController::new(&access, &spec, record.retired_of(&spec.name), &kinds);
        reconcilers
            .extend(controller.map(|controller| Reconciler::new(controller, None, &services.cache, Arc::new(System))));
    }
    Ok(reconcilers)
}

pub async fn released(slot: &Slot, patience: Duration) -> Result<()> {
    let deadline = Instant::now() + patience;
    loop {
        let mut obstacles = vec![];
        for controller in slot.controllers() {
            let reconciler = controller.reconciler();
            let idle = !controller.is_loading() && controller.load() == (0, 0);
            obstacles.extend(
                controller.still_held().iter().map(|key| format!("{} {key}", reconciler.controller.parent.name.kind)),
            );
            match reconciler.sync_state() {
                SyncState::Failed(problem) => obstacles.push(problem.message),
                _ if !idle => obstacles.push("passes in progress".into()),
                _ => {}
            }
        }
        if obstacles.is_empty() {
            return Ok(());
        }
        if Instant::now() > deadline {
            let count = obstacles.len();
            obstacles.truncate(10);
            bail!(
                "the plugin is stopped, but {count} not released in time: {}. See their Events; uninstall again to release them without the plugin",
                obstacles.join(", ")
            );
        }
        sleep(Duration::from_millis(100)).await;
    }
}
