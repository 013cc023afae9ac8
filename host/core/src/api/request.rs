//! What is asked of an API server.

use crate::{
    k8s::{key::Key, kind::Kind, object::Object, selector::LabelSelector},
    spec::document::ServiceAccount,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use std::{fmt::Write as _, sync::Arc};

const PAGE_SIZE: usize = 500;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Apply,
    MergePatch,
    JsonPatch,
    Post,
    Delete,
}

pub enum Request<'a> {
    Get(&'a Kind, &'a Key),
    /// One page of a consistent list, with the token that the last page gave.
    List(&'a Selection, Option<&'a str>),
    Write(WriteRequest<'a>),
}

#[derive(Clone, Copy)]
pub struct WriteRequest<'a> {
    pub method: Method,
    pub kind: &'a Kind,
    /// A create takes its name from the body.
    pub key: &'a Key,
    pub subresource: Option<&'a str>,
    pub body: &'a Value,
    pub manager: &'a str,
    /// Whom to act as, instead of the host.
    pub account: Option<&'a ServiceAccount>,
    pub dry_run: bool,
    /// An unknown field is refused rather than dropped. An apply always is strict.
    pub strict: bool,
}

impl<'a> WriteRequest<'a> {
    pub fn new(method: Method, kind: &'a Kind, key: &'a Key, body: &'a Value) -> Self {
        let (subresource, account) = (None, None);
        Self { method, kind, key, subresource, body, manager: "windlass", account, dry_run: false, strict: false }
    }

    pub fn path(&self) -> String {
        let path = match (self.subresource, self.method) {
            (Some(subresource), _) => format!("{}/{subresource}", object_path(self.kind, self.key)),
            (None, Method::Post) => collection_path(self.kind, &self.key.namespace),
            (None, _) => object_path(self.kind, self.key),
        };
        // By default the server parses the body a second time, for warnings that nobody reads.
        let validation = if self.strict { "Strict" } else { "Ignore" };
        format!("{path}?{}fieldValidation={validation}", if self.dry_run { "dryRun=All&" } else { "" })
    }
}

pub fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

pub fn group_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// An empty namespace means all of them, or cluster scope.
pub fn collection_path(kind: &Kind, namespace: &str) -> String {
    let mut path = group_path(&kind.name.api_version);
    if !namespace.is_empty() {
        let _ = write!(path, "/namespaces/{}", escape(namespace));
    }
    let _ = write!(path, "/{}", escape(&kind.plural));
    path
}

pub fn object_path(kind: &Kind, key: &Key) -> String {
    format!("{}/{}", collection_path(kind, &key.namespace), escape(&key.name))
}

/// The objects that one list or watch covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub kind: Arc<Kind>,
    /// Empty for all of them.
    pub namespace: Arc<str>,
    pub name: Option<Arc<str>>,
    pub labels: LabelSelector,
}

impl Selection {
    pub fn new(kind: &Arc<Kind>, namespace: &str, labels: LabelSelector) -> Self {
        Self { kind: kind.clone(), namespace: namespace.into(), name: None, labels }
    }

    pub fn spans(&self, key: &Key) -> bool {
        (self.namespace.is_empty() || self.namespace == key.namespace)
            && self.name.as_ref().is_none_or(|name| *name == key.name)
    }

    pub fn includes(&self, object: &Object) -> bool {
        self.spans(&object.key) && self.labels.selects(object)
    }

    pub fn page_path(&self, token: Option<&str>) -> String {
        let resume = token.map(|token| format!("&continue={}", escape(token))).unwrap_or_default();
        self.path(&format!("limit={PAGE_SIZE}{resume}"))
    }

    /// The path, with `parameters` first in its query.
    pub fn path(&self, parameters: &str) -> String {
        let mut path = format!("{}?{parameters}", collection_path(&self.kind, &self.namespace));
        if !self.labels.is_empty() {
            let _ = write!(path, "&labelSelector={}", escape(&self.labels.to_query()));
        }
        if let Some(name) = &self.name {
            let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            let _ = write!(path, "&fieldSelector=metadata.name%3D{}", escape(&name));
        }
        path
    }
}
