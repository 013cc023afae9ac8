//! An empty ConfigMap beside a parent whose children are out of the garbage collector's sight.
//!
//! The collector drops the `orphan` finalizer within moments, perhaps while the host is down. The only
//! lasting trace of an orphaning delete is that it strips dependents of their owner references.

use crate::{
    access::ownership::Owner,
    api::{
        client::Client,
        error::ApiError,
        rejection::Rejection,
        request::{Method, WriteRequest},
    },
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
    },
};
use serde_json::json;

fn locate(owner: Owner) -> (Kind, Key) {
    let name = format!("windlass-{}", json::short_hash(format!("{}/{}", owner.identity.finalizer, owner.parent.uid)));
    (Kind::assume(&KindName::new("v1", "ConfigMap"), &[]), Key::new(&owner.parent.key.namespace, &name))
}

fn unless(harmless: impl Fn(&Rejection) -> bool, result: Result<bytes::Bytes, ApiError>) -> Result<(), ApiError> {
    result.map(drop).or_else(|error| if error.rejection().is_some_and(harmless) { Ok(()) } else { Err(error) })
}

pub async fn create(api: &Client<'_>, owner: Owner<'_>) -> Result<(), ApiError> {
    let (kind, key) = locate(owner);
    let mut reference = owner.reference();
    // Not a child: no controller may list it, prune it or wait for it.
    reference["controller"] = false.into();
    reference["blockOwnerDeletion"] = false.into();
    let body = json!({"metadata": {"name": key.name, "ownerReferences": [reference]}});
    unless(
        |why| why.is_taken(&kind.plural, &key.name),
        api.write(WriteRequest::new(Method::Post, &kind, &key, &body)).await,
    )
}

pub async fn was_orphaned(api: &Client<'_>, owner: Owner<'_>) -> Result<bool, ApiError> {
    let (kind, key) = locate(owner);
    Ok(api.get(&kind, &key).await?.is_some_and(|anchor| json::is_empty(&anchor.value()["metadata"]["ownerReferences"])))
}

pub async fn remove(api: &Client<'_>, owner: Owner<'_>) -> Result<(), ApiError> {
    let (kind, key) = locate(owner);
    unless(|why| why.code == 404, api.write(WriteRequest::new(Method::Delete, &kind, &key, &json!({}))).await)
}
