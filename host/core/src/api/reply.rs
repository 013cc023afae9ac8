//! What an API server answers.

use super::error::ApiError;
use crate::k8s::{
    kind::Kind,
    object::{Object, Scanned},
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::sync::Arc;

pub struct Page {
    pub objects: Vec<Arc<Object>>,
    pub version: String,
    /// The token for the next page, if there is one.
    pub next: Option<String>,
}

impl Page {
    pub fn parse(kind: &Kind, body: &[u8]) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: Value,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let list: List = serde_json::from_slice(body).map_err(ApiError::no_answer)?;
        let text = |field: &str| list.metadata[field].as_str().filter(|text| !text.is_empty()).map(String::from);
        Ok(Self {
            objects: list.items.iter().flatten().filter_map(|item| parse_item(kind, item, |_| None)).collect(),
            version: text("resourceVersion").unwrap_or_default(),
            next: text("continue"),
        })
    }
}

pub fn parse_object(kind: &Kind, body: &[u8]) -> Result<Object, ApiError> {
    Object::parse(str::from_utf8(body).map_err(ApiError::no_answer)?, &kind.name).map_err(ApiError::no_answer)
}

/// `known` may supply an object that is in memory already, which saves most of the work.
pub fn parse_item(
    kind: &Kind,
    item: &RawValue,
    known: impl FnOnce(&Scanned) -> Option<Arc<Object>>,
) -> Option<Arc<Object>> {
    let warn = |error: &serde_json::Error| tracing::warn!(kind = %kind.name, category = ?error.classify(), "skipped an object with unreadable metadata");
    let scanned = Scanned::new(item.get()).inspect_err(warn).ok()?;
    known(&scanned).or_else(|| scanned.into_object(&kind.name).inspect_err(warn).ok().map(Arc::new))
}
