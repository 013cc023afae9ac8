//! Takes a controller's finalizer off parents that no controller looks after. Their children are left as they are.

use crate::services::Services;
use anyhow::{Context, Result};
use serde_json::json;
use windlass_core::{
    access::ownership::{Identity, Role},
    api::{
        client::Server,
        error::ApiError,
        request::{Method, Request, Selection, WriteRequest},
    },
    k8s::selector::LabelSelector,
    lifecycle::traces::ControllerParents,
    runtime::Backoff,
    spec::document::ServiceAccount,
};

const RETRY: Backoff = Backoff::from_millis(500, 30_000);

pub async fn remove(
    services: &Services,
    plugin: &str,
    parents: &ControllerParents,
    account: Option<&ServiceAccount>,
) -> Result<()> {
    let identity = Identity::new(plugin, &parents.controller);
    let (finalizer, manager) = (&identity.finalizer, &identity.manager(Role::Finalizer));
    let context = || format!("cannot take the finalizer {finalizer} off each {}", parents.kind);
    if let Some(kind) = &services.api.discover_one(&parents.kind).await.with_context(context)? {
        let mut held = vec![];
        for namespace in services.cache.scopes(kind) {
            let selection = Selection::new(kind, namespace, LabelSelector::default());
            let scan = services.api.scan_metadata(&selection, |parent| {
                held.extend(parent.has_finalizer(finalizer).then_some(parent));
            });
            scan.await.with_context(context)?;
        }
        for parent in held {
            let mut metadata = parent.pin();
            metadata["finalizers"] =
                parent.finalizers.iter().map(|name| &**name).filter(|name| name != finalizer).collect();
            let body = json!({"metadata": metadata});
            let write =
                WriteRequest { manager, account, ..WriteRequest::new(Method::MergePatch, kind, &parent.key, &body) };
            match services.api.send(Request::Write(write)).await {
                Err(error) if error.code() != Some(404) => return Err(error).with_context(context),
                _ => tracing::info!(finalizer, kind = kind.name.kind, name = %parent.key, "removed a finalizer"),
            }
        }
    }
    Ok(())
}

/// Tries until it is done or forbidden.
pub async fn remove_patiently(
    services: &Services,
    plugin: &str,
    abandoned: &[ControllerParents],
    account: Option<&ServiceAccount>,
) {
    let remove_one = async |parents| {
        let mut failures = 0;
        while let Err(error) = remove(services, plugin, parents, account).await {
            if error.downcast_ref().and_then(ApiError::code) == Some(403) {
                return tracing::warn!("{error:#}. Grant that and restart the host, or remove the finalizer by hand");
            }
            tracing::warn!("{error:#}");
            failures += 1;
            tokio::time::sleep(RETRY.delay(failures)).await;
        }
    };
    futures::future::join_all(abandoned.iter().map(remove_one)).await;
}
