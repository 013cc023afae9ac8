//! Chooses the versions with which this replica answers, whether or not it runs the plugin.

use crate::{
    plugin::{
        archive, crds, loader, record, resolved,
        slot::Slot,
        upkeep::REVIEW,
        version::{Offer, Version},
    },
    services::Services,
    webhook::Answerer,
};
use anyhow::{Context, Result};
use futures::future::OptionFuture;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use windlass_core::{
    api::error::ApiError,
    lifecycle::{reason, record::Record, version::PluginVersion},
    webhook::configuration,
};

/// `loaded` are the versions of the last time.
pub async fn refresh(
    services: &Services,
    plugin: &str,
    slot: &Slot,
    offered: Option<&Arc<Version>>,
    loaded: &mut Vec<Arc<Version>>,
) -> Result<()> {
    let Some((webhooks, offered)) = services.webhooks().zip(offered) else { return Ok(()) };
    loaded.retain(|version| version.release_id() != offered.release_id());
    loaded.push(offered.clone());

    let record = record::load(services, plugin).await?;
    let mut converters = BTreeSet::new();
    for definition in crds::survey(&services.api, plugin, &offered.manifest).await? {
        converters.extend(definition.live.and_then(|live| configuration::converter(&live.value(), plugin)));
    }
    let releases = &record.releases;
    let mut lacking = Ok(());
    if let Some(release) = releases.last_good.as_ref().filter(|release| !has(loaded, |id, _| id == release.id)) {
        // Without it, the version on offer stands in.
        let restored = loader::restore(services, slot, release, &offered.spec, loaded).await;
        loaded.extend(restored.ok().map(Arc::new));
    }
    let loses_fields = |id: &str| releases.objections(id).iter().any(|one| one.reason == reason::LOSES_FIELDS);
    for digest in &converters {
        archive::touch(digest);
        if !has(loaded, |_, code| code == digest) {
            match restore_converter(services, slot, digest, offered).await {
                Ok(version) => loaded.push(version.into()),
                Err(_) if !offered.manifest.conversions.is_empty() && !loses_fields(&offered.release_id()) => {}
                Err(error) => lacking = Err(error),
            }
        }
    }

    let rank = |version: &Arc<Version>| match version.release_id() {
        id if releases.is_last_good(&id) => Some(0),
        id if loses_fields(&id) => None,
        id if id == offered.release_id() => Some(1),
        _ if !version.manifest.has_webhooks() => None,
        id if releases.previous.as_ref().is_some_and(|previous| previous.id == id) => Some(2),
        id => (releases.rolling_out == Some(id) || converters.contains(version.digest())).then_some(3),
    };
    loaded.retain(|version| rank(version).is_some());
    loaded.sort_by_cached_key(rank);
    let mut answerers = vec![];
    for version in &*loaded {
        answerers.push(Arc::new(answerer(services, plugin, version.under(&offered.spec), &record).await?));
    }
    if answerers.iter().any(|answerer| answerer.manifest.has_webhooks()) {
        webhooks.identity.need();
        // The identity says why, if it cannot get one.
        let _ = tokio::time::timeout(REVIEW, webhooks.identity.has_certificate()).await;
    }
    let ids = answerers.iter().filter(|one| one.manifest.has_webhooks()).map(|one| one.release.clone()).collect();
    webhooks.table.set(plugin, answerers);
    if let Some(table) = &services.shard_table {
        table.show_answers(plugin, ids);
    }
    lacking
}

fn has(loaded: &[Arc<Version>], test: impl Fn(&str, &str) -> bool) -> bool {
    loaded.iter().any(|version| test(&version.release_id(), version.digest()))
}

/// A CRD keeps the versions that a rolled-back plugin added, and so goes on needing its code.
async fn restore_converter(services: &Services, slot: &Slot, digest: &str, offered: &Version) -> Result<Version> {
    let restore = async {
        loader::check_kept(slot, digest).await?;
        Version::load(&services.sandbox, Offer { wasm: archive::fetch(digest).await?, spec: offered.spec.clone() })
            .await
    };
    let advice = "offer a version that converts all of the CRD's versions";
    restore.await.with_context(|| format!("its objects cannot be converted without the code {digest:.19}; {advice}"))
}

async fn answerer(services: &Services, plugin: &str, version: Version, record: &Record) -> Result<Answerer> {
    let version = Arc::new(version);
    let survey = (!version.manifest.webhooks.is_empty()).then(|| resolved::survey(services, plugin, &version, record));
    let readers = match OptionFuture::from(survey).await {
        None => Some(BTreeMap::new()),
        Some(Ok(resolved)) => Some(version.readers(&resolved.access, &resolved.kinds)),
        Some(Err(error)) if error.is::<ApiError>() => return Err(error),
        // The plugin's status says what it lacks.
        Some(Err(_)) => None,
    };
    let release = version.release_id();
    let Version { guest, spec, manifest, .. } = Arc::unwrap_or_clone(version);
    Ok(Answerer { release, guest, config: spec.config, limits: spec.limits, manifest, readers })
}

/// For a plugin whose source is gone. Its objects stay readable for as long as the host runs.
pub fn keep_converting(services: &Services, plugin: &str) {
    let Some(webhooks) = services.webhooks() else { return };
    let converters = webhooks.table.of(plugin).into_iter().filter(|one| !one.manifest.conversions.is_empty());
    let converters = converters.map(|one| Arc::new(Answerer { readers: None, ..(*one).clone() }));
    webhooks.table.set(plugin, converters.collect());
    services.shard_table.iter().for_each(|table| table.show_answers(plugin, BTreeSet::new()));
}
