//! Releases the parents of a plugin that is being uninstalled.

use super::{finalizers, slot::Slot, traces, version::Version};
use crate::{runtime::System, services::Services};
use anyhow::{Result, anyhow, bail};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    cache::watch::SyncState,
    k8s::kind::Kinds,
    lifecycle::{protocol::Answer, record::Record, resolved::confine, traces::ControllerParents},
    pass::reconciler::Reconciler,
    spec::{
        document::{Grants, Rule},
        manifest::{ControllerSpec, StatusOwner},
    },
};

/// Has every controller let go of its parents. One that is running has a last word on each.
pub async fn run(
    services: &Services,
    plugin: &str,
    slot: &Slot,
    record: &Record,
    patience: Duration,
) -> Result<Answer<Version>> {
    let traces = traces::search(services, plugin, record).await?;
    let mut reconcilers: Vec<_> = slot.controllers().iter().map(|controller| controller.reconciler()).collect();
    let mut unserved = vec![];
    for spec in record.controllers.values().cloned().chain(traces.controllers()).collect::<Vec<_>>() {
        let parents = ControllerParents::of(&spec);
        if !reconcilers.iter().any(|reconciler| parents.are_served_by(&reconciler.controller.spec)) {
            match stand_in(services, plugin, record, spec).await? {
                Some(reconciler) => reconcilers.push(reconciler),
                None => unserved.push(parents),
            }
        }
    }
    // Parents behind an API that is down may still be held, so the record must stay.
    let mut outage = Ok(Answer::Done);
    for parents in unserved {
        if let Err(error) = services.api.discover_one(&parents.kind).await {
            outage = Err(anyhow!("the plugin is stopped, but {error}. Then uninstall again"));
        }
    }
    if reconcilers.is_empty() && outage.is_ok() {
        return Ok(Answer::NothingFound);
    }
    slot.swap(services, reconcilers).await;
    slot.controllers().iter().for_each(|controller| controller.begin_uninstall());
    let release = async {
        released(slot, patience).await?;
        // A running controller that needs no finalizer does not watch the parents that it no longer selects.
        for parents in &traces.held {
            finalizers::remove(services, plugin, parents, None).await?;
        }
        outage
    };
    Ok(release.await.unwrap_or_else(Answer::Refused))
}

/// A reconciler with no guest, for a controller that once ran and now does not. It only lets go.
async fn stand_in(
    services: &Services,
    plugin: &str,
    record: &Record,
    mut spec: ControllerSpec,
) -> Result<Option<Arc<Reconciler>>> {
    let any = || vec!["*".to_owned()];
    let grants = Grants {
        rules: vec![Rule { api_groups: any(), resources: any(), verbs: any() }],
        namespaces: any(),
        ..Grants::default()
    };
    let access =
        PluginAccess { plugin: plugin.into(), grants: confine(grants, services.cache.namespaces()), own_kinds: vec![] };
    let names: Vec<_> = spec.kinds().chain(record.retired_kinds()).collect();
    let kinds = services.api.discover(&names, &Kinds::new()).await?.kinds;
    spec.status = Some(StatusOwner::None);
    // An earlier version may have set a finalizer, so parents that opted out must be seen too.
    spec.finalizer = true;
    let controller = ResolvedController::new(&access, &spec, record.retired_of(&spec.name), &kinds);
    Ok(controller.map(|controller| Reconciler::new(controller, None, &services.cache, Arc::new(System))))
}

async fn released(slot: &Slot, patience: Duration) -> Result<()> {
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
