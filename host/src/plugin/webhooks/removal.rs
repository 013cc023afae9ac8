//! Takes a plugin's webhooks off the cluster, leaving no object that the API server cannot read.

use super::wiring;
use crate::{
    plugin::{crds, record},
    services::Services,
};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::{collections::BTreeSet, sync::Arc};
use windlass_core::{
    api::request::{Method, Selection, object_path},
    k8s::{
        json,
        key::Key,
        kind::Kind,
        marks::{HASH, PLUGIN_LABEL},
        object::Object,
        selector::LabelSelector,
    },
    spec::crd,
    webhook::configuration,
};

/// The CRDs whose objects the plugin converts.
async fn converted(services: &Services, plugin: &str) -> Result<Vec<Object>> {
    let answerers = services.webhooks().map(|webhooks| webhooks.table.of(plugin)).unwrap_or_default();
    let known = answerers.iter().flat_map(|one| &one.manifest.crds);
    let mut keys: BTreeSet<_> = known.map(|one| Key::new("", crd::name(one))).collect();
    // Its file may be gone.
    for controller in record::load(services, plugin).await.unwrap_or_default().controllers.values() {
        let name = controller.parent.kind_name();
        let kind = services.api.discover_one(&name).await.unwrap_or_default().filter(|_| !name.is_built_in());
        keys.extend(kind.map(|kind| Key::new("", &format!("{}.{}", kind.plural, name.group()))));
    }
    let labels = LabelSelector { match_labels: [(PLUGIN_LABEL.into(), plugin.into())].into(), ..Default::default() };
    let labelled = Selection::new(&crds::kind().into(), "", labels);
    // A host with the chart's roles reads them only by name.
    if services.api.may("list", &crds::kind(), "", "").await? {
        let listed = services.api.scan_metadata(&labelled, |one| keys.extend([one.key.clone()])).await;
        listed.context("cannot list the plugin's CRDs")?;
    }
    let mut found = vec![];
    for key in keys {
        let live = services.api.get_if_allowed(&crds::kind(), &key).await?;
        found.extend(live.filter(|live| configuration::converter(&live.value(), plugin).is_some()));
    }
    Ok(found)
}

/// Refuses an uninstall that would make objects unreadable, or, unless `may_drop_versions`, take a version from them.
pub async fn check(services: &Services, plugin: &str, may_drop_versions: bool) -> Result<()> {
    for live in converted(services, plugin).await? {
        let (definition, name) = (live.value(), &live.key);
        let Some(listed) = crd::listed_kinds(&definition).next() else { continue };
        let kind = Arc::new(Kind::assume(&listed, std::slice::from_ref(&definition)));
        let page = services.api.list(&Selection::new(&kind, "", LabelSelector::default()), None).await;
        if page.is_ok_and(|page| page.objects.is_empty() && page.next.is_none()) {
            continue;
        }
        let storage = crd::storage_name(&definition);
        let old = crd::old_stored_versions(&definition).join(", ");
        ensure!(
            old.is_empty(),
            "nothing was uninstalled: without the plugin's conversion, the objects of {name} that are still stored as \
             {old} would become unreadable. First let a host with the plugin migrate them to {storage}, or delete them"
        );
        let served = crd::versions(&definition).iter().filter(|one| one["served"] == true && one["name"] != storage);
        let others = Vec::from_iter(served.map(|version| json::text(&version["name"]))).join(", ");
        ensure!(
            others.is_empty() || may_drop_versions,
            "nothing was uninstalled: without the plugin's conversion, the objects of {name} would become unreadable \
             as {others}. First delete them, or move every client to {storage} and run `windlass uninstall {plugin} \
             --drop-versions`, which stops serving {others}"
        );
    }
    Ok(())
}

pub async fn remove_configurations(services: &Services, plugin: &str) -> Result<()> {
    for export in wiring::ADMISSION {
        wiring::put(&services.api, &services.state_namespace, plugin, export, None).await?;
    }
    Ok(())
}

/// Leaves each CRD serving its storage version alone. With no hash, the next install makes it whole again.
pub async fn remove_conversions(services: &Services, plugin: &str) -> Result<()> {
    for live in converted(services, plugin).await? {
        let mut versions = crd::versions(&live.value()).to_vec();
        versions.iter_mut().for_each(|version| version["served"] = (version["storage"] == true).into());
        let mut patch = json!({
            "metadata": live.pin(), "spec": {"versions": versions, "conversion": {"strategy": "None", "webhook": null}},
        });
        patch["metadata"]["annotations"] = json!({HASH: null});
        let (path, manager) = (object_path(&crds::kind(), &live.key), format!("windlass/{plugin}"));
        let written = services.api.write(Method::MergePatch, &path, &manager, &patch).await;
        written.with_context(|| format!("cannot take the conversion off the CRD {}", live.key))?;
    }
    Ok(())
}
