//! Fits a version to the cluster: which CRDs are its own, which kinds are served, and whether it may run.

use super::{crds, secrets::CachedSecrets, version::Version};
use crate::{
    runtime::System,
    sandbox::{Connected, Outbound},
    services::Services,
};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    k8s::kind::{Discovery, KindName, Kinds},
    lifecycle::{
        record::Record,
        resolved::{Resolved, confine},
        version::PluginVersion,
    },
    pass::reconciler::{Program, Reconciler},
    spec::crd,
};

const CRD_PATIENCE: Duration = Duration::from_secs(30);

pub type ResolvedPlugin = Resolved<Version>;

/// Writes nothing. Fails if the version asks for more than it is granted.
pub async fn survey(
    services: &Services,
    plugin: &str,
    version: &Arc<Version>,
    record: &Record,
) -> Result<ResolvedPlugin> {
    let definitions = crds::survey(&services.api, plugin, &version.manifest).await?;
    let mut record = record.clone();
    record.declare(&version.manifest);
    let wanted: Vec<_> = version.manifest.kinds().into_iter().chain(record.retired_kinds()).collect();
    let Discovery { kinds, unanswered } =
        services.api.discover(&wanted, &Kinds::new()).await.context("cannot discover the cluster's kinds")?;
    for kind in &unanswered {
        tracing::warn!("the API of {kind} is down, so it counts as not served");
    }

    // A CRD that is yet to be installed cannot stand for a kind that something else already serves.
    let taken = |own: &KindName| kinds.keys().any(|served| served.same_objects(own));
    let own = definitions
        .iter()
        .filter_map(|definition| definition.own_kind().filter(|own| definition.live.is_some() || !taken(own)));
    let access = PluginAccess {
        plugin: plugin.into(),
        grants: confine(version.spec.grants.clone(), services.cache.namespaces()),
        own_kinds: own.collect(),
    };

    version.check_access(&access, &kinds)?;
    Ok(Resolved { version: version.clone(), access, kinds, unanswered, wanted, record, buckets: None })
}

/// Installs the plugin's own CRDs and waits until they are served.
pub async fn install(
    services: &Services,
    resolved: &mut ResolvedPlugin,
    conversion: &Value,
    may_break: bool,
) -> Result<()> {
    let is_last_good = resolved.record.releases.is_last_good(&resolved.version.release_id());
    for definition in crds::survey(&services.api, &resolved.access.plugin, &resolved.version.manifest).await? {
        let kind = crd::defined_kind(definition.wanted);
        if resolved.access.own_kinds.iter().any(|own| own.same_objects(&kind)) {
            ensure!(definition.is_own(), "someone else created the CRD of {kind} meanwhile");
            match definition.breakage().filter(|_| !may_break) {
                Some(how) => tracing::warn!("a CRD is left as it is, since in this version {how}"),
                None => definition.install(&services.api, conversion, is_last_good).await?,
            }
        }
    }
    let deadline = Instant::now() + CRD_PATIENCE;
    let wanted: Vec<_> = resolved.wanted.iter().filter(|name| !resolved.unanswered.contains(name)).cloned().collect();
    loop {
        resolved.kinds = services.api.discover(&wanted, &resolved.kinds).await?.kinds;
        let Some(awaited) = resolved.awaited().first().copied() else { return Ok(()) };
        ensure!(Instant::now() < deadline, "{awaited} is not served; see the status of its CRD");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// One for each controller whose parent kind is served. This starts their watches.
pub fn bind(services: &Services, resolved: &ResolvedPlugin) -> Result<Vec<Arc<Reconciler>>> {
    let Version { guest, spec, config, manifest } = &*resolved.version;
    // Only origins that it both asked for and was granted.
    let mut origins = spec.grants.http.clone();
    origins.retain(|grant| manifest.http.iter().any(|origin| grant.covers(origin)));
    let children = (manifest.child_http && spec.grants.child_http).then_some(services.child_network);
    let outbound = (!origins.is_empty() || children.is_some())
        .then(|| Outbound::new(&origins, children, CachedSecrets::new(&services.cache)));
    let guest = Arc::new(Connected(guest.clone(), outbound.transpose()?));
    let program = Program {
        service_account: spec.service_account.clone(),
        ..Program::new(guest, config.clone(), spec.limits.clone())
    };
    let controllers = manifest.controllers.iter().filter_map(|spec| {
        ResolvedController::new(&resolved.access, spec, resolved.record.retired_of(&spec.name), &resolved.kinds)
    });
    let bind = |mut controller: ResolvedController| {
        controller.buckets = resolved.buckets;
        controller.sealing_key.clone_from(&resolved.record.uid);
        controller.unanswered.clone_from(&resolved.unanswered);
        Reconciler::new(controller, Some(program.clone()), &services.cache, Arc::new(System))
    };
    Ok(controllers.map(bind).collect())
}
