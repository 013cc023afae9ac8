//! An empty ConfigMap beside a parent whose children are out of the garbage collector's sight.
//!
//! The collector drops the `orphan` finalizer within moments, perhaps while the host is down. The only
//! lasting trace of an orphaning delete is that it strips dependents of their owner references.

use crate::{
    access::ownership::Owner,
    api::{
        client::Client,
        error::ApiError,
        failure::Class,
        reply::parse_object,
        request::{Method, WriteRequest},
    },
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
        marks::MADE_FOR,
        object::Object,
    },
};
use serde_json::{Value, json};
use std::sync::Arc;

/// By which anchors are watched.
pub const LABEL: &str = "windlass.dev/anchor";

pub fn locate(owner: Owner) -> (Arc<Kind>, Key) {
    let name = format!("windlass-{}", json::short_hash(format!("{}/{}", owner.identity.finalizer, owner.parent.uid)));
    (Kind::assume(&KindName::new("v1", "ConfigMap"), &[]).into(), Key::new(&owner.parent.key.namespace, &name))
}

/// Unlike the name, it is the same for a later parent of this name.
fn seal(owner: Owner) -> String {
    json::short_hash(format!(
        "anchor {} {}.{}",
        owner.identity.finalizer,
        owner.kind.name.kind,
        owner.kind.name.group()
    ))
}

fn marks(owner: Owner) -> Value {
    let made_for = format!("{}/{}", owner.parent.key, seal(owner));
    json!({"metadata": {"labels": {LABEL: "true"}, "annotations": {MADE_FOR: made_for}}})
}

/// Whether it is the anchor of an earlier parent of this name, which a restore has brought back with no owner.
pub fn is_left_over(owner: Owner, anchor: &Object) -> bool {
    let is_empty = |field| json::is_empty(&anchor.tree_at(field));
    anchor.key != locate(owner).1
        && anchor.key.namespace == owner.parent.key.namespace
        && anchor.marks.made_for.as_deref().is_some_and(|(_, found)| *found == seal(owner))
        && ["metadata.ownerReferences", "data", "binaryData"].into_iter().all(is_empty)
}

async fn create(api: &Client<'_>, owner: Owner<'_>, dry_run: bool) -> Result<Object, ApiError> {
    let ((kind, key), mut reference) = (locate(owner), owner.reference());
    // Not a child: no controller may list it, prune it or wait for it.
    reference["controller"] = false.into();
    reference["blockOwnerDeletion"] = false.into();
    let mut body = marks(owner);
    json::overlay(&mut body["metadata"], json!({"name": key.name, "ownerReferences": [reference]}));
    parse_object(
        &kind,
        &api.write(WriteRequest { dry_run, ..WriteRequest::new(Method::Post, &kind, &key, &body) }).await?,
    )
}

/// Creates it, or labels one that an earlier release made.
pub async fn ensure(api: &Client<'_>, owner: Owner<'_>) -> Result<Object, ApiError> {
    let (kind, key) = locate(owner);
    let Some(anchor) = api.get(&kind, &key).await? else { return create(api, owner, false).await };
    if anchor.label(LABEL).is_some() {
        return Ok(anchor);
    }
    let labelled = api.write(WriteRequest::new(Method::MergePatch, &kind, &key, &marks(owner))).await;
    // Without the label it still does its work.
    labelled.map_or(Ok(anchor), |labelled| parse_object(&kind, &labelled))
}

/// `None` if there is no anchor to tell.
pub async fn was_orphaned(api: &Client<'_>, owner: Owner<'_>) -> Result<Option<bool>, ApiError> {
    let (kind, key) = locate(owner);
    Ok(api.get(&kind, &key).await?.map(|anchor| json::is_empty(&anchor.value()["metadata"]["ownerReferences"])))
}

/// By a dry run, since the host may not be allowed to read namespaces.
pub async fn is_namespace_ending(api: &Client<'_>, owner: Owner<'_>) -> Result<bool, ApiError> {
    match create(api, owner, true).await {
        Err(error) if error.class().is_beyond_the_plugin() => Err(error),
        result => Ok(result.is_err_and(|error| error.class() == Class::Namespace)),
    }
}

pub async fn remove(api: &Client<'_>, owner: Owner<'_>) -> Result<(), ApiError> {
    let (kind, key) = locate(owner);
    let result = api.write(WriteRequest::new(Method::Delete, &kind, &key, &json!({}))).await;
    result.map(drop).or_else(|error| if error.code() == Some(404) { Ok(()) } else { Err(error) })
}
