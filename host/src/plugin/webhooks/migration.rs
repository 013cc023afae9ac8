//! Moves a CRD to the storage version of the last good plugin, and rewrites the objects that are stored in another.

use crate::{
    api::Api,
    plugin::{crds, record, resolved::ResolvedPlugin, upkeep::Upkeep},
    services::Services,
};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio::time::{MissedTickBehavior, interval, sleep};
use windlass_core::{
    api::request::{Method, Selection, object_path},
    k8s::{json, key::Key, kind::Kind, object::Object, selector::LabelSelector},
    lifecycle::{status::Migration, version::PluginVersion},
    spec::crd,
};

const WRITES_A_SECOND: u32 = 50;
/// Each API server hears of a new storage version by a watch of its own.
const SETTLE: Duration = Duration::from_secs(5);

pub async fn run(services: &Services, running: &ResolvedPlugin, upkeep: &Upkeep) -> Result<()> {
    let (api, plugin, manifest) = (&services.api, &running.access.plugin, &running.version.manifest);
    // A component from before there were webhooks was never given the roles for this.
    let has_versions = running.version.guest.exports_webhooks() && manifest.has_versions();
    if !has_versions || !record::load(services, plugin).await?.releases.is_last_good(&running.version.release_id()) {
        return Ok(());
    }
    let wired = upkeep.wired.lock().await;
    if wired.as_ref().is_some_and(|wired| Arc::ptr_eq(&wired.version, &running.version)) {
        for definition in crds::survey(api, plugin, manifest).await? {
            definition.switch_storage(api).await?;
        }
    }
    drop(wired);
    for definition in crds::survey(api, plugin, manifest).await? {
        let Some(live) = definition.live.as_ref().filter(|_| definition.is_own()) else { continue };
        if !crd::old_stored_versions(&live.value()).is_empty() {
            let is_confined = !services.cache.namespaces().is_empty() && live.value()["spec"]["scope"] != "Cluster";
            let migrate = async {
                ensure!(
                    !is_confined,
                    "this host is confined to some namespaces; rewrite the objects, and trim status.storedVersions"
                );
                migrate(api, &format!("windlass/{plugin}"), live, upkeep).await
            };
            migrate.await.with_context(|| format!("cannot migrate the objects of {}", live.key))?;
        }
    }
    Ok(())
}

/// A resourceVersion after which every write was in the CRD's storage version.
fn checkpoint_of(definition: &Value) -> Option<u64> {
    let (storage, version) = definition["metadata"]["annotations"][crds::MIGRATING].as_str()?.split_once(' ')?;
    version.parse().ok().filter(|_| crd::storage_version(definition).is_some_and(|now| now["name"] == storage))
}

async fn migrate(api: &Api, manager: &str, live: &Object, upkeep: &Upkeep) -> Result<()> {
    let (definition, path) = (live.value(), object_path(&crds::kind(), &live.key));
    let storage = crd::storage_name(&definition);
    let name = crd::listed_kinds(&definition).next().context("no version is served")?;
    let kind = Arc::new(Kind::assume(&name, std::slice::from_ref(&definition)));
    let noted = checkpoint_of(&definition);
    if noted.is_none() {
        sleep(SETTLE).await;
    }
    let (all, mut objects) = (Selection::new(&kind, "", LabelSelector::default()), vec![]);
    api.scan_metadata(&all, |object| objects.push((object.version, object.key.clone()))).await?;
    let checkpoint = noted.or(objects.iter().map(|(version, _)| *version).max()).unwrap_or_default();
    let note = |text: Value| json!({"metadata": {"uid": live.uid, "annotations": {crds::MIGRATING: text}}});
    if noted.is_none() {
        api.write(Method::MergePatch, &path, manager, &note(format!("{storage} {checkpoint}").into())).await?;
    }

    let total = objects.len();
    objects.retain(|(version, _)| *version <= checkpoint);
    let mut progress =
        Migration { crd: live.key.to_string(), to: storage.into(), migrated: total - objects.len(), objects: total };
    tracing::info!(crd = progress.crd, to = storage, left = objects.len(), "migrating stored objects");
    let (mut pace, mut refused) = (interval(Duration::from_secs(1) / WRITES_A_SECOND), Vec::<(Key, String)>::new());
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for (_, key) in objects {
        *upkeep.migration.lock() = Some(progress.clone());
        pace.tick().await;
        // It changes nothing, and the server stores the object anew if it is stored in another version.
        match api.write(Method::MergePatch, &object_path(&kind, &key), manager, &json!({})).await {
            Err(error) if matches!(error.code(), None | Some(401 | 429)) => return Err(error.into()),
            Err(error) if error.code() != Some(404) => refused.push((key, error.to_string())),
            _ => progress.migrated += 1,
        }
    }
    *upkeep.migration.lock() = Some(progress);
    if let Some((key, why)) = refused.first() {
        bail!("{} could not be rewritten, such as {key}: {}", refused.len(), json::clip(why, 512));
    }

    let now = api.get(&crds::kind(), &live.key).await?.context("it has been deleted")?;
    // Otherwise some may have been stored in another version meanwhile, and the next round starts over.
    if now.uid == live.uid && checkpoint_of(&now.value()) == Some(checkpoint) {
        let trim = json!({"metadata": now.pin(), "status": {"storedVersions": [storage]}});
        api.write(Method::MergePatch, &format!("{path}/status"), manager, &trim).await?;
        api.write(Method::MergePatch, &path, manager, &note(Value::Null)).await?;
        tracing::info!(crd = %live.key, to = storage, "migrated every stored object");
    }
    Ok(())
}
