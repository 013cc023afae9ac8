//! Tells the API server where a plugin's webhooks are: in its two configurations, and in its CRDs.

use crate::{
    api::Api,
    plugin::{
        crds,
        resolved::{self, ResolvedPlugin},
        upkeep::Upkeep,
    },
    services::Services,
};
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};
use windlass_core::{
    api::request::{Method, object_path},
    k8s::{key::Key, marks::PLUGIN_LABEL},
    lifecycle::version::PluginVersion,
    spec::webhooks::Export,
    webhook::configuration::{self, Endpoint},
};

/// For the other replicas to compile a new version. Past it, they answer with the version that they have.
const PEER_PATIENCE: Duration = Duration::from_secs(60);
const CERTIFICATE_PATIENCE: Duration = Duration::from_secs(10);
pub(super) const ADMISSION: [Export; 2] = [Export::Default, Export::Validate];

/// Waits until this replica has a certificate, and returns the authorities to trust. Empty for a plugin that needs none.
async fn ca_bundle(services: &Services, resolved: &ResolvedPlugin) -> Result<String> {
    let Some(webhooks) = services.webhooks().filter(|_| resolved.version.manifest.has_webhooks()) else {
        return Ok(String::new());
    };
    webhooks.identity.need();
    if timeout(CERTIFICATE_PATIENCE, webhooks.identity.has_certificate()).await.is_err() {
        bail!(webhooks.identity.error().unwrap_or_else(|| "the webhooks have no certificate yet".into()));
    }
    Ok(webhooks.identity.ca_bundle.borrow().clone().unwrap_or_default())
}

fn endpoint<'a>(services: &'a Services, ca_bundle: &'a str) -> Option<Endpoint<'a>> {
    let (state_namespace, confined) = (&services.state_namespace, services.cache.namespaces());
    Some(Endpoint { address: &services.webhooks()?.address, state_namespace, confined, ca_bundle })
}

/// The `spec.conversion` for a version's CRDs, once every replica can answer for it.
pub async fn conversion(services: &Services, resolved: &ResolvedPlugin) -> Result<Value> {
    let (plugin, version) = (&resolved.access.plugin, &resolved.version);
    let (Some(webhooks), true) = (services.webhooks(), version.manifest.has_webhooks()) else { return Ok(Value::Null) };
    let (ca_bundle, release) = (ca_bundle(services, resolved).await?, version.release_id());
    let is_new = !resolved.record.releases.is_last_good(&release);
    let peers_lag = || services.shard_table.as_ref().is_some_and(|table| !table.all_answer(plugin, &release));
    let lags = || !webhooks.table.of(plugin).iter().any(|one| one.release == release) || peers_lag();
    let deadline = Instant::now() + PEER_PATIENCE;
    while is_new && lags() && Instant::now() < deadline {
        sleep(Duration::from_millis(50)).await;
    }
    Ok(endpoint(services, &ca_bundle).map_or(Value::Null, |endpoint| endpoint.conversion(plugin, version.digest())))
}

/// Installs a version's CRDs and its webhook configurations.
pub async fn install(
    services: &Services,
    upkeep: &Upkeep,
    resolved: &mut ResolvedPlugin,
    may_break: bool,
) -> Result<()> {
    let conversion = conversion(services, resolved).await?;
    let mut wired = upkeep.wired.lock().await;
    let had_webhooks = wired.as_ref().is_none_or(|before| !before.version.manifest.webhooks.is_empty());
    // First, so that no object of a new kind gets in unchecked.
    if had_webhooks || !resolved.version.manifest.webhooks.is_empty() {
        configure(services, resolved).await?;
    }
    resolved::install(services, resolved, &conversion, may_break).await?;
    *wired = Some(resolved.clone());
    upkeep.moved.send_modify(|_| {});
    Ok(())
}

/// Follows a new authority, and undoes edits.
pub(super) async fn repair(services: &Services, plugin: &str, upkeep: &Upkeep) -> Result<()> {
    let Some(webhooks) = services.webhooks() else { return Ok(()) };
    let wired = upkeep.wired.lock().await;
    let running = wired.as_ref().filter(|running| running.version.manifest.has_webhooks());
    if let Some(running) = running {
        configure(services, running).await?;
    }
    let ca_bundle = webhooks.identity.ca_bundle.borrow().clone();
    let Some(endpoint) = ca_bundle.as_deref().and_then(|bundle| endpoint(services, bundle)) else { return Ok(()) };
    // A CRD may name the code of a version that does not run.
    for answerer in webhooks.table.of(plugin).iter().filter(|one| !one.manifest.conversions.is_empty()) {
        for definition in crds::survey(&services.api, plugin, &answerer.manifest).await? {
            let Some(live) = definition.live.as_ref().filter(|_| definition.is_own()) else { continue };
            let is_running = running.is_some_and(|running| running.version.release_id() == answerer.release);
            let own =
                (is_running && definition.converts && !definition.is_due()).then(|| answerer.guest.digest().into());
            if let Some(digest) = configuration::converter(&live.value(), plugin).or(own) {
                crds::set_conversion(&services.api, plugin, live, &endpoint.conversion(plugin, &digest)).await?;
            }
        }
    }
    Ok(())
}

async fn configure(services: &Services, resolved: &ResolvedPlugin) -> Result<()> {
    let (version, access) = (&resolved.version, &resolved.access);
    let ca_bundle = ca_bundle(services, resolved).await?;
    let Some(endpoint) = endpoint(services, &ca_bundle) else { return Ok(()) };
    let kinds = version.expected_kinds(access, &resolved.kinds);
    for export in ADMISSION {
        let wanted = endpoint.configuration(export, &version.manifest, access, &kinds, &version.release_id());
        put(&services.api, &services.state_namespace, &access.plugin, export, wanted).await?;
    }
    Ok(())
}

/// With `None`, it is deleted.
pub(super) async fn put(api: &Api, namespace: &str, plugin: &str, export: Export, wanted: Option<Value>) -> Result<()> {
    let (kind, key) = (configuration::kind(export), Key::new("", &configuration::name(plugin, namespace)));
    let (path, manager) = (object_path(&kind, &key), format!("windlass/{plugin}"));
    let write = async {
        // A plugin with no webhook is given no such role.
        let live = if wanted.is_some() { api.get(&kind, &key).await? } else { api.get_if_allowed(&kind, &key).await? };
        match (live, &wanted) {
            (Some(live), None) if live.label(PLUGIN_LABEL) == Some(plugin) => {
                api.write(Method::Delete, &path, &manager, &json!({"preconditions": {"uid": live.uid}})).await?;
            }
            (_, None) => {}
            (None, Some(wanted)) => drop(api.write(Method::Apply, &path, &manager, wanted).await?),
            (Some(live), Some(wanted)) => {
                if !configuration::is_in_force(&live.tree_at("webhooks"), &wanted["webhooks"]) {
                    let patch = json!({"metadata": wanted["metadata"], "webhooks": wanted["webhooks"]});
                    api.write(Method::MergePatch, &path, &manager, &patch).await?;
                }
            }
        }
        anyhow::Ok(())
    };
    write.await.with_context(|| format!("cannot keep the {} {key}", kind.name.kind))
}
