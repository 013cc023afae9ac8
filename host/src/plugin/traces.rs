//! Searches every kind that the host may list for a plugin's finalizers and marks.

use crate::services::Services;
use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use std::sync::Arc;
use windlass_core::{
    api::{error::ApiError, request::Selection},
    k8s::{kind::Kind, selector::LabelSelector},
    lifecycle::{record::Record, traces::Traces},
};

const LISTS_AT_ONCE: usize = 8;

/// With a record the search only adds to it, so a kind that is out of order does not fail it.
pub async fn search(services: &Services, plugin: &str, record: &Record) -> Result<Traces> {
    let has_record = !record.controllers.is_empty();
    let mut kinds = services.api.discover_listable().await.context("cannot discover the cluster's kinds")?;
    // Hosts that are confined to other namespaces may run a plugin of the same name.
    let is_confined = !services.cache.namespaces().is_empty();
    kinds.retain(|kind| kind.namespaced || !(is_confined && has_record));

    let traces = Mutex::new(Traces::default());
    let searches: Vec<_> = kinds.iter().map(|kind| search_kind(services, plugin, kind, &traces)).collect();
    let results: Vec<_> = stream::iter(searches).buffered(LISTS_AT_ONCE).collect().await;
    let mut forbidden = 0;
    for (kind, result) in kinds.iter().zip(results) {
        match result {
            Ok(is_complete) => forbidden += usize::from(!is_complete),
            Err(error) if error.code() == Some(404) => {}
            Err(error) if has_record => tracing::warn!("cannot search {} for finalizers: {error}", kind.name),
            Err(error) => return Err(error).with_context(|| format!("cannot search {} for finalizers", kind.name)),
        }
    }
    if forbidden > 0 && !has_record {
        tracing::warn!("the plugin has no record, and {forbidden} kinds may not be listed, so finalizers there stay");
    }
    Ok(traces.into_inner())
}

/// False if it may not be listed everywhere.
async fn search_kind(
    services: &Services,
    plugin: &str,
    kind: &Arc<Kind>,
    traces: &Mutex<Traces>,
) -> Result<bool, ApiError> {
    let mut is_complete = true;
    for namespace in services.cache.scopes(kind) {
        // Asking first keeps a run of refusals out of the audit log, where it would look like an intruder's.
        if !services.api.may("list", kind, "", namespace).await? {
            is_complete = false;
            continue;
        }
        let selection = Selection::new(kind, namespace, LabelSelector::default());
        services.api.scan_metadata(&selection, |object| traces.lock().note(plugin, &kind.name, &object)).await?;
    }
    Ok(is_complete)
}
