//! Kubernetes Events about a parent.

use crate::{
    api::{Api, escape},
    plan::{
        contract::Event,
        json,
        ownership::Owner,
        status::{clean_reason, timestamp},
        write::Method,
    },
};
use serde_json::json;

/// Events are a courtesy: one that cannot be stored is logged, and fails nothing.
pub async fn publish(api: &Api, owner: Owner<'_>, event: &Event, now_ms: u64) {
    let (parent, kind) = (owner.parent, &owner.kind.name);
    let namespace = if parent.key.namespace.is_empty() { "default" } else { &parent.key.namespace };
    let component = format!("windlass.dev/{}", owner.identity.plugin);
    let stem: String = parent
        .key
        .name
        .chars()
        .filter(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || *c == '-')
        .take(63)
        .collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("event");
    let body = json!({
        "metadata": {"name": format!("{stem}.{now_ms:x}{:08x}", rand::random::<u32>())},
        "involvedObject": {
            "apiVersion": kind.api_version, "kind": kind.kind,
            "namespace": parent.key.namespace, "name": parent.key.name, "uid": parent.uid,
        },
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": clean_reason(&event.reason),
        "message": json::clip(&event.message, 1024),
        "firstTimestamp": timestamp(now_ms),
        "lastTimestamp": timestamp(now_ms),
        "count": 1,
        "source": {"component": component},
        "reportingComponent": component,
    });
    let path = format!("/api/v1/namespaces/{}/events", escape(namespace));
    if let Err(error) = api.write(Method::Post, &path, "windlass", &body).await {
        tracing::warn!(reason = event.reason, "cannot record an Event: {error}");
    }
}
