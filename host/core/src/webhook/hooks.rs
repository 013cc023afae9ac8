//! One version's webhooks, at one instant.

use crate::{
    k8s::json,
    spec::{call::Cluster, contract::Problem, limits, manifest::Manifest, webhooks::Export},
};
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::Arc;

/// Makes one call of a guest's `webhooks`. The request lacks `config` and `nowMs`.
pub trait Exports: Send + Sync {
    fn call(
        &self,
        export: Export,
        request: Value,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> BoxFuture<'_, Result<String, Problem>>;
}

#[derive(Clone, Copy)]
pub struct Hooks<'a> {
    pub manifest: &'a Manifest,
    pub exports: &'a dyn Exports,
}

pub(super) fn invalid(export: Export, why: impl std::fmt::Display) -> Problem {
    Problem::new("InvalidResponse", json::clip(&format!("the answer of {} {why}", export.name()), 512))
}

/// An object as a guest is given it.
pub(super) fn shown(object: &Value) -> Value {
    let mut object = object.clone();
    json::remove(&mut object, "/metadata/managedFields");
    object
}

/// Of an object's metadata, a guest can change only these.
pub(super) const WRITABLE_METADATA: [&str; 2] = ["labels", "annotations"];

impl Hooks<'_> {
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        export: Export,
        request: Value,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Result<T, Problem> {
        let text = self.exports.call(export, request, cluster).await.map_err(|problem| limits::tidy(&problem))?;
        // The parser's own message could quote a value.
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text))
            .map_err(|error| invalid(export, format_args!("is not valid at {}", error.path())))
    }
}
