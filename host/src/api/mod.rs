//! Requests to the API server, on raw JSON.

pub mod connect;
pub mod discovery;
mod fence;
pub mod rejection;
pub mod traffic;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http_body_util::BodyExt;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rejection::Rejection;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::{fmt::Write, sync::Arc, time::Duration};
use traffic::Traffic;
use windlass_core::{
    api::failure::Class,
    k8s::{
        json,
        key::Key,
        kind::Kind,
        object::{Object, Scanned},
        selector::LabelSelector,
    },
    pass::write::Method,
    spec::{contract::Problem, document::ServiceAccount},
};

/// A little over the server's own limit, after which a request can no longer take effect.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
const PAGE_SIZE: usize = 500;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error(transparent)]
    Rejected(Box<Rejection>),
    /// The request may or may not have reached the server.
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
    #[error("not sent, since this replica's lease has run out")]
    Fenced,
    #[error("not sent, since the API server asked for a pause")]
    Withheld,
}

impl ApiError {
    pub fn rejection(&self) -> Option<&Rejection> {
        if let Self::Rejected(rejection) = self { Some(rejection) } else { None }
    }

    pub fn code(&self) -> Option<u16> {
        self.rejection().map(|rejection| rejection.code)
    }

    pub fn class(&self) -> Class {
        match self {
            Self::Rejected(rejection) => rejection.class(),
            Self::NoAnswer(_) => Class::Unreachable,
            Self::Fenced => Class::Stale,
            Self::Withheld => Class::Throttled,
        }
    }

    /// `what` is as in "cannot list Pods".
    pub fn read_problem(&self, what: impl std::fmt::Display) -> Problem {
        self.class().read_problem(&format!("{what}: {self}"))
    }

    pub fn no_answer(error: impl Into<anyhow::Error>) -> Self {
        Self::NoAnswer(error.into().root_cause().to_string())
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

pub struct Page {
    pub objects: Vec<Arc<Object>>,
    pub version: String,
    /// The token for the next page, if there is one.
    pub next: Option<String>,
}

impl Page {
    fn parse(kind: &Kind, body: &[u8]) -> Result<Self, ApiError> {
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

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    impersonated: Option<Arc<str>>,
    fence: Arc<fence::Fence>,
    traffic: Option<Arc<Traffic>>,
}

impl Api {
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn fence(&self) -> &fence::Fence {
        &self.fence
    }

    /// For the writes that keep the fence open.
    pub fn unfenced(&self) -> Self {
        Self { fence: Arc::default(), ..self.clone() }
    }

    pub fn within(&self, traffic: &Arc<Traffic>) -> Self {
        Self { traffic: Some(traffic.clone()), ..self.clone() }
    }

    pub fn acting_as(&self, account: Option<&ServiceAccount>) -> Self {
        let user =
            account.map(|account| format!("system:serviceaccount:{}:{}", account.namespace, account.name).into());
        Self { impersonated: user, ..self.clone() }
    }

    async fn start(&self, method: http::Method, path: &str, body: Option<(&str, Vec<u8>)>) -> Result<Body, ApiError> {
        if method != http::Method::GET && !self.fence.is_open() {
            return Err(ApiError::Fenced);
        }
        let mut request = http::Request::builder().method(method).uri(path);
        request = request.header(USER_AGENT, concat!("windlass/", env!("CARGO_PKG_VERSION")));
        if let Some(user) = &self.impersonated {
            request = request.header("Impersonate-User", &**user);
        }
        let request = match body {
            Some((content_type, bytes)) => request.header(CONTENT_TYPE, content_type).body(bytes.into()),
            None => request.body(Body::empty()),
        };
        let response = self.client.send(request.map_err(ApiError::no_answer)?).await.map_err(ApiError::no_answer)?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let (head, mut body) = response.into_parts();
        let mut text = vec![];
        while text.len() < rejection::MAX_BYTES
            && let Some(Ok(frame)) = body.frame().await
        {
            text.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        let rejection = Rejection::parse(head.status.as_u16(), &text).with_retry_after(head.headers.get(RETRY_AFTER));
        self.traffic.iter().for_each(|traffic| traffic.note(&rejection));
        Err(ApiError::Rejected(rejection.into()))
    }

    async fn exchange(
        &self,
        method: http::Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Bytes, ApiError> {
        let _in_flight = self.traffic.as_ref().map(|traffic| traffic.begin(&method, path)).transpose()?;
        let exchange =
            async { self.start(method, path, body).await?.collect_bytes().await.map_err(ApiError::no_answer) };
        tokio::time::timeout(REQUEST_TIMEOUT, exchange).await.map_err(ApiError::no_answer)?
    }

    /// A response whose body never ends, such as a watch.
    pub async fn stream(&self, path: &str) -> Result<Body, ApiError> {
        self.start(http::Method::GET, path, None).await
    }

    /// `None` for a 404.
    pub async fn read(&self, path: &str) -> Result<Option<Bytes>, ApiError> {
        match self.exchange(http::Method::GET, path, None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<Object>, ApiError> {
        self.read(&object_path(kind, key)).await?.map(|body| parse_object(kind, &body)).transpose()
    }

    /// One page of a consistent list. An item that cannot be parsed is left out, with a warning.
    pub async fn list(&self, selection: &Selection, token: Option<&str>) -> Result<Page, ApiError> {
        let resume = token.map(|token| format!("&continue={}", escape(token))).unwrap_or_default();
        let body =
            self.exchange(http::Method::GET, &selection.path(&format!("limit={PAGE_SIZE}{resume}")), None).await?;
        crate::runtime::run_cpu_bound(body.len(), || Page::parse(&selection.kind, &body)).await
    }

    /// Shows `each` every object of a selection.
    pub async fn scan(&self, selection: &Selection, mut each: impl FnMut(Arc<Object>)) -> Result<(), ApiError> {
        let mut token = None;
        loop {
            let page = self.list(selection, token.as_deref()).await?;
            page.objects.into_iter().for_each(&mut each);
            token = page.next;
            if token.is_none() {
                return Ok(());
            }
        }
    }

    /// `path` may already have a query.
    pub async fn write(&self, method: Method, path: &str, manager: &str, body: &Value) -> Result<Bytes, ApiError> {
        let (verb, content_type) = match method {
            Method::Apply => (http::Method::PATCH, "application/apply-patch+yaml"),
            Method::MergePatch => (http::Method::PATCH, "application/merge-patch+json"),
            Method::JsonPatch => (http::Method::PATCH, "application/json-patch+json"),
            Method::Post => (http::Method::POST, "application/json"),
            Method::Delete => (http::Method::DELETE, "application/json"),
        };
        let separator = if path.contains('?') { '&' } else { '?' };
        let force = if method == Method::Apply { "&force=true" } else { "" };
        let path = format!("{path}{separator}fieldManager={}{force}", escape(manager));
        self.exchange(verb, &path, Some((content_type, encode(body)))).await
    }
}

/// JSON that is also the same YAML: an apply is parsed as YAML, which refuses or folds these characters.
fn encode(body: &Value) -> Vec<u8> {
    let bytes = json::to_bytes(body);
    if bytes.iter().all(|byte| *byte < 0x7f) {
        return bytes;
    }
    let text = String::from_utf8_lossy(&bytes);
    let is_special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');

    let mut escaped = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_special) {
        let _ = match piece.strip_suffix(is_special).zip(piece.chars().last()) {
            Some((plain, special)) => write!(escaped, "{plain}\\u{:04x}", u32::from(special)),
            None => escaped.write_str(piece),
        };
    }
    escaped.into_bytes()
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
