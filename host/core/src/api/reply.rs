//! What an API server answers.

use super::{error::ApiError, rejection::Rejection};
use crate::k8s::{
    json::raw,
    kind::Kind,
    object::{Envelope, Object},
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
        let parse = |item: &&RawValue| readable(kind, Object::parse(item.get(), &kind.name));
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

fn readable(kind: &Kind, parsed: serde_json::Result<Object>) -> Option<Arc<Object>> {
    let warn = |error: &serde_json::Error| tracing::warn!(kind = %kind.name, category = ?error.classify(), "skipped an object with unreadable metadata");
    parsed.inspect_err(warn).ok().map(Arc::new)
}

/// One line of a watch.
pub enum WatchEvent {
    Stored(Arc<Object>),
    Deleted(Arc<Object>),
    /// The metadata of a bookmark, or of an object that cannot be read.
    Progress(Value),
}

impl WatchEvent {
    /// `known` may supply an object that is in memory already, which saves most of the work.
    pub fn parse(
        kind: &Kind,
        line: &[u8],
        known: impl FnOnce(&Envelope) -> Option<Arc<Object>>,
    ) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Event<'a, T> {
            r#type: &'a str,
            object: T,
        }
        let line = str::from_utf8(line).map_err(ApiError::no_answer)?;
        let change = |r#type, object| if r#type == "DELETED" { Self::Deleted(object) } else { Self::Stored(object) };
        let scanned = serde_json::from_str::<Event<Envelope>>(line);
        if let Ok(Event { r#type: r#type @ ("ADDED" | "MODIFIED" | "DELETED"), object }) = &scanned
            && let Some(object) = known(object)
        {
            return Ok(change(*r#type, object));
        }
        let Event::<&RawValue> { r#type, object } = serde_json::from_str(line).map_err(ApiError::no_answer)?;
        let text = object.get();
        let object = match r#type {
            "ERROR" => {
                let code = raw::tree_at(text, "code").as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(ApiError::Rejected(Rejection::parse(code, text.as_bytes()).into()));
            }
            "BOOKMARK" => None,
            _ => readable(kind, scanned.and_then(|event| event.object.into_object(text, &kind.name))),
        };
        Ok(object.map_or_else(|| Self::Progress(raw::tree_at(text, "metadata")), |object| change(r#type, object)))
    }

    /// The resourceVersion from which a watch would go on.
    pub fn version(&self) -> Option<String> {
        let found = match self {
            Self::Stored(object) | Self::Deleted(object) if object.version != 0 => {
                return Some(object.version.to_string());
            }
            Self::Stored(object) | Self::Deleted(object) => &raw::tree_at(&object.json(), "metadata"),
            Self::Progress(metadata) => metadata,
        };
        found["resourceVersion"].as_str().map(Into::into)
    }
}
