//! What an API server answers.

use super::{error::ApiError, rejection::Rejection};
use crate::k8s::{json::raw, kind::Kind, object::Object};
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
        let parse = |item: &&RawValue| readable(kind, Object::parse(item.get(), &kind.name).map(Arc::new));
        Ok(Self {
            objects: list.items.iter().flatten().filter_map(parse).collect(),
            version: text("resourceVersion").unwrap_or_default(),
            next: text("continue"),
        })
    }
}

pub fn parse_object(kind: &Kind, body: &[u8]) -> Result<Object, ApiError> {
    Object::parse(str::from_utf8(body).map_err(ApiError::no_answer)?, &kind.name).map_err(ApiError::no_answer)
}

fn readable(kind: &Kind, parsed: serde_json::Result<Arc<Object>>) -> Option<Arc<Object>> {
    let warn = |error: &serde_json::Error| tracing::warn!(kind = %kind.name, category = ?error.classify(), "skipped an object with unreadable metadata");
    parsed.inspect_err(warn).ok()
}

/// One line of a watch.
pub enum WatchEvent {
    Stored(Arc<Object>),
    Deleted(Arc<Object>),
    /// The metadata of a bookmark, or of an object that cannot be read.
    Progress(Value),
}

impl WatchEvent {
    /// `read` is given the text of the object.
    pub fn parse(
        kind: &Kind,
        line: &[u8],
        read: impl Fn(&str) -> serde_json::Result<Arc<Object>>,
    ) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let line = str::from_utf8(line).map_err(ApiError::no_answer)?;
        // As the API server writes nearly every line, which spares a scan of it.
        let stored = line.strip_prefix(r#"{"type":"ADDED","object":"#);
        let stored = stored.or_else(|| line.strip_prefix(r#"{"type":"MODIFIED","object":"#));
        if let Some(object) = stored.and_then(|rest| read(rest.strip_suffix('}')?).ok()) {
            return Ok(Self::Stored(object));
        }
        let Event { r#type, object } = serde_json::from_str(line).map_err(ApiError::no_answer)?;
        let text = object.get();
        let object = match r#type {
            "ERROR" => {
                let code = raw::tree_at(text, "code").as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(ApiError::Rejected(Rejection::parse(code, text.as_bytes()).into()));
            }
            "BOOKMARK" => None,
            _ => readable(kind, read(text)),
        };
        let change = if r#type == "DELETED" { Self::Deleted } else { Self::Stored };
        Ok(object.map_or_else(|| Self::Progress(raw::tree_at(text, "metadata")), change))
    }

    /// The resourceVersion from which a watch would go on.
    pub fn version(&self) -> Option<String> {
        let found = match self {
            Self::Stored(object) | Self::Deleted(object) if object.version != 0 => {
                return Some(object.version.to_string());
            }
            Self::Stored(object) | Self::Deleted(object) => &object.tree_at("metadata"),
            Self::Progress(metadata) => metadata,
        };
        found["resourceVersion"].as_str().map(Into::into)
    }
}
