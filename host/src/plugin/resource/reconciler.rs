//! Looks after one Plugin resource: its finalizer, its offer, its status and its deletion.

use super::{
    context::Context,
    source::{self, Followed, Resolved, Wanted},
    status::{Census, Report},
};
use crate::{
    oci::Digest,
    plugin::{record, registry::Origin, version::Offer},
};
use anyhow::{Context as _, Result, anyhow};
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};
use windlass_core::{
    api::{
        error::ApiError,
        reply::parse_object,
        request::{Method, object_path},
    },
    cache::watch::SyncState,
    k8s::{
        json,
        key::{Key, is_dns_label},
        object::Object,
    },
    lifecycle::{
        NotInstalled,
        record::{Edit, Unreadable},
    },
    runtime::Backoff,
    spec::{
        contract::Problem,
        document::{InvalidDocument, Source},
    },
};

const FINALIZER: &str = "windlass.dev/uninstall";
/// How often the status is compared with the plugin, and so the most often that counts alone rewrite it.
const TICK: Duration = Duration::from_secs(2);
const REFETCH: Backoff = Backoff::from_millis(500, 64_000);
const UNINSTALL_PATIENCE: Duration = Duration::from_secs(120);

/// The last offer, and what it was made from.
#[derive(Default)]
struct Attempt {
    uid: Box<str>,
    generation: Option<i64>,
    source: Source,
    map: Option<Followed>,
    map_version: Option<u64>,
    resolved: Option<Resolved>,
    error: Option<String>,
    failures: u32,
    retry_at: Option<Instant>,
}

pub struct PluginReconciler {
    context: Arc<Context>,
    key: Key,
    attempt: Attempt,
    census: Census,
    last_complaint: Option<String>,
    published_at: Option<Instant>,
}

impl PluginReconciler {
    pub fn new(context: Arc<Context>, name: &str) -> Self {
        let (attempt, census, last_complaint, published_at) = Default::default();
        Self { context, key: Key::new("", name), attempt, census, last_complaint, published_at }
    }

    /// Ends when the resource is gone or belongs to another host.
    pub async fn run(mut self) {
        let context = self.context.clone();
        let mut rings = context.bell.0.subscribe();
        while let Some(plugin) = context.view.get(&self.key) {
            // A watch that is shut out shows the past.
            if context.view.state() == SyncState::Synced {
                let result = self.step(plugin).await;
                self.complain(result);
            }
            let _ = timeout(TICK, rings.changed()).await;
        }
        context.plugins.withdraw(Origin::Resource, &self.key.name);
        context.fetched.lock().remove(&self.key.name);
        context.plugins.services.shard_table.as_ref().map(|table| table.share_parents(&self.key.name, None));
        context.mark_started(&self.key.name);
    }

    fn complain(&mut self, result: Result<()>) {
        let is_race = |error: &ApiError| matches!(error, ApiError::Fenced) || matches!(error.code(), Some(404 | 409));
        let error = result.err().filter(|error| !error.downcast_ref().is_some_and(is_race));
        let complaint = error.map(|error| format!("{error:#}"));
        if let Some(complaint) = complaint.as_ref().filter(|_| complaint != self.last_complaint) {
            tracing::warn!("{complaint}");
            self.context.mark_started(&self.key.name);
        }
        self.last_complaint = complaint;
    }

    async fn step(&mut self, mut plugin: Arc<Object>) -> Result<()> {
        let (context, name) = (self.context.clone(), self.key.name.clone());
        let plugins = &context.plugins;
        if self.attempt.uid != plugin.uid {
            plugins.withdraw(Origin::Resource, &name);
            self.attempt = Attempt { uid: plugin.uid.clone(), ..Attempt::default() };
        }
        if let Some(problem) = self.disqualification() {
            context.mark_started(&name);
            // Deleting this resource must not uninstall the file's plugin.
            if plugin.terminating {
                return self.set_finalizer(&plugin, false).await.map(drop);
            }
            return self.publish(&plugin, Report::refusal(problem)).await;
        }
        if !plugin.has_finalizer(FINALIZER) {
            if plugin.terminating {
                plugins.withdraw(Origin::Resource, &name);
                context.mark_started(&name);
                return Ok(());
            }
            plugin = match self.adopt(&plugin).await {
                Ok(plugin) => plugin,
                Err(error) if error.downcast_ref().and_then(ApiError::code) == Some(403) => {
                    self.publish(&plugin, Report::refusal(Problem::new("Forbidden", format!("{error:#}")))).await?;
                    return Err(error);
                }
                Err(error) if error.is::<Unreadable>() => {
                    self.publish(&plugin, Report::refusal(Problem::new("LoadFailed", format!("{error:#}")))).await?;
                    return Err(error);
                }
                Err(error) => return Err(error),
            };
        }
        // A terminating one is offered too: after a restart, its guest should still have the last word.
        self.offer(&plugin).await;
        context.mark_started(&name);
        let parents = self.census.take(plugins, &name);
        if !plugins.speaks_for(&name) {
            return Ok(());
        }
        if plugin.terminating {
            return self.uninstall(&plugin).await;
        }
        let Some(mut report) = Report::of(plugins, &name, parents) else { return Ok(()) };
        if let Some(error) = &self.attempt.error {
            // The plugin's own account adds what stays in force meanwhile.
            let fuller = report.problem.map(|problem| problem.message).filter(|message| message.starts_with(error));
            report.problem = Some(Problem::new("SourceFailed", fuller.unwrap_or_else(|| error.clone())));
        }
        report.artifact = self.attempt.resolved.clone();
        self.publish(&plugin, report).await
    }

    fn disqualification(&self) -> Option<Problem> {
        let name = &self.key.name;
        if !is_dns_label(name) {
            return Some(Problem::new("InvalidName", "a plugin's name must be a DNS label"));
        }
        let clash = format!("a file in the host's plugin folder is also named {name}, and runs instead");
        (self.context.plugins.origin(name) == Some(Origin::File)).then(|| Problem::new("NameClash", clash))
    }

    /// A new resource is a new install, even of a version that was uninstalled before.
    async fn adopt(&self, plugin: &Arc<Object>) -> Result<Arc<Object>> {
        let (services, name) = (&self.context.plugins.services, &self.key.name);
        record::update(services, name, None, &[Edit::Uninstalled(None)]).await?;
        self.set_finalizer(plugin, true).await
    }

    /// Offers the plugin, unless nothing has changed since the last time.
    async fn offer(&mut self, plugin: &Object) {
        let (context, attempt, name) = (&self.context, &mut self.attempt, &self.key.name);
        let wanted = Wanted::read(plugin);
        if let Ok(Wanted { source, .. }) = &wanted
            && *source != attempt.source
        {
            attempt.map = source.config_map.as_ref().map(|map| Followed::open(context, map));
            (attempt.source, attempt.failures) = (source.clone(), 0);
        }
        let map_version = match &attempt.map {
            Some(map) => map.get().await.ok().map(|map| map.version),
            None => None,
        };
        let changed = (attempt.generation, attempt.map_version) != (plugin.generation, map_version)
            || wanted.as_ref().is_ok_and(|wanted| wanted.disagrees_with(attempt.resolved.as_ref()))
            || context.plugins.origin(name) != Some(Origin::Resource);
        if !changed && attempt.retry_at.is_none_or(|due| Instant::now() < due) {
            return;
        }
        (attempt.generation, attempt.map_version, attempt.resolved) = (plugin.generation, map_version, None);
        let offer = async {
            let wanted = wanted.context(InvalidDocument)?;
            let fetched = source::fetch(context, &wanted, attempt.map.as_ref()).await;
            let (wasm, resolved) =
                fetched.inspect_err(|_| context.plugins.regrant(Origin::Resource, name, &wanted.spec))?;
            attempt.resolved = resolved;
            context.fetched.lock().insert(name.clone(), Digest::of(&wasm));
            anyhow::Ok(Offer { wasm, spec: wanted.spec })
        }
        .await;
        attempt.error = offer.as_ref().err().map(|error| format!("{error:#}"));
        attempt.failures = if offer.is_ok() { 0 } else { attempt.failures.saturating_add(1) };
        attempt.retry_at = offer.is_err().then(|| Instant::now() + REFETCH.delay(attempt.failures));
        context.plugins.offer(Origin::Resource, name, offer);
        context.plugins.settle(name).await;
    }

    async fn uninstall(&mut self, plugin: &Arc<Object>) -> Result<()> {
        let (plugins, name) = (&self.context.plugins.clone(), &self.key.name.clone());
        if plugins.origin(name) != Some(Origin::Resource) {
            return Ok(());
        }
        if let Err(error) = plugins.uninstall(name, UNINSTALL_PATIENCE, false).await
            && !error.is::<NotInstalled>()
        {
            let problem = Problem::new("UninstallFailed", format!("{error:#}"));
            self.publish(plugin, Report::refusal(problem)).await?;
            return Err(anyhow!("cannot uninstall: {error:#}"));
        }
        let newest = self.context.view.get(&self.key).filter(|newest| newest.uid == plugin.uid);
        self.set_finalizer(newest.as_ref().unwrap_or(plugin), false).await.map(drop)
    }

    async fn set_finalizer(&self, plugin: &Arc<Object>, present: bool) -> Result<Arc<Object>> {
        if plugin.has_finalizer(FINALIZER) == present {
            return Ok(plugin.clone());
        }
        let others = plugin.finalizers.iter().map(|name| &**name).filter(|name| *name != FINALIZER);
        let mut metadata = plugin.pin();
        metadata["finalizers"] = others.chain(present.then_some(FINALIZER)).collect();
        self.write(Method::MergePatch, "", &json!({"metadata": metadata}))
            .await
            .context("cannot set the Plugin's finalizer")
    }

    async fn publish(&mut self, plugin: &Object, report: Report) -> Result<()> {
        let current = plugin.value()["status"].take();
        let status = report.into_status(&current, plugin.generation);
        let only_counts = json::members(&status).all(|(key, value)| key == "parents" || current[key] == *value);
        let too_soon = only_counts && self.published_at.is_some_and(|at| at.elapsed() < TICK);
        if status == current || too_soon || !(plugin.terminating || self.context.plugins.speaks_for(&self.key.name)) {
            return Ok(());
        }
        self.published_at = Some(Instant::now());
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": plugin.version.to_string()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.write(Method::JsonPatch, "/status", &patch).await.map(drop).context("cannot write the Plugin's status")
    }

    async fn write(&self, method: Method, subresource: &str, body: &Value) -> Result<Arc<Object>, ApiError> {
        let (services, kind) = (&self.context.plugins.services, &self.context.kind);
        let path = format!("{}{subresource}", object_path(kind, &self.key));
        let stored = Arc::new(parse_object(kind, &services.api.write(method, &path, "windlass", body).await?)?);
        services.cache.learn(&kind.name, &stored, stored.terminating && stored.finalizers.is_empty());
        Ok(stored)
    }
}
