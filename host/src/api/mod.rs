//! Requests to the API server, on raw JSON.

mod client;
pub mod connect;
pub mod discovery;
mod echoes;
mod fence;
mod kind_words;
mod kubeconfig;
mod session;
pub mod traffic;

use crate::runtime::System;
use bytes::Bytes;
use client::{Body, IMPERSONATE_USER};
use futures::{TryStreamExt, future::BoxFuture};
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use rejection::Rejection;
use serde_json::Value;
use std::{fmt::Write, sync::Arc, time::Duration};
use traffic::Traffic;
use windlass_core::{
    api::{
        client::{Client, Server},
        error::ApiError,
        rejection,
        reply::Page,
        request::{Method, Request, Selection, WriteRequest, escape, object_path},
    },
    k8s::{json, key::Key, kind::Kind, object::Object},
    spec::document::ServiceAccount,
};

/// A little over the server's own limit, after which a request can no longer take effect.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);

#[derive(Clone)]
pub struct Api {
    session: Arc<session::Session>,
    impersonated: Option<Arc<str>>,
    accept: Option<&'static str>,
    fence: Arc<fence::Fence>,
    echoes: Arc<echoes::Echoes>,
    traffic: Option<Arc<Traffic>>,
}

impl connect::Connection {
    pub async fn open(&self) -> anyhow::Result<Api> {
        let session = session::Session::new(self.clone(), self.client().await?).into();
        let (impersonated, accept, fence, echoes, traffic) = Default::default();
        Ok(Api { session, impersonated, accept, fence, echoes, traffic })
    }
}

impl Api {
    pub fn default_namespace(&self) -> String {
        self.session.client().config.default_namespace.clone()
    }

    pub fn url(&self) -> String {
        self.session.client().url("")
    }

    /// A request for a Pod's proxy. It may take any time, and the answer is the Pod's whatever its status.
    pub async fn relay(
        &self,
        method: http::Method,
        path: &str,
        headers: http::HeaderMap,
        body: String,
    ) -> Result<(http::StatusCode, String), ApiError> {
        let (client, body) = (self.session.client(), Bytes::from(body));
        let make = || {
            let request =
                http::Request::builder().method(&method).uri(client.url(path)).header(CONTENT_LENGTH, body.len());
            let mut request = request.body(body.clone()).map_err(ApiError::no_answer)?;
            request.headers_mut().extend(headers.clone());
            Ok(request)
        };
        let (head, body) = client.send(&make).await?.into_parts();
        let pieces: Vec<Bytes> = body.try_collect().await?;
        Ok((head.status, String::from_utf8_lossy(&pieces.concat()).into_owned()))
    }

    pub fn session(&self) -> &session::Session {
        &self.session
    }

    pub fn fence(&self) -> &fence::Fence {
        &self.fence
    }

    pub fn echoes(&self) -> &echoes::Echoes {
        &self.echoes
    }

    /// For the writes that keep the fence open.
    pub fn unfenced(&self) -> Self {
        Self { fence: Arc::default(), ..self.clone() }
    }

    pub fn within(&self, traffic: &Arc<Traffic>) -> Self {
        Self { traffic: Some(traffic.clone()), ..self.clone() }
    }

    fn acting_as(&self, ServiceAccount { namespace, name }: &ServiceAccount) -> Self {
        Self { impersonated: Some(format!("system:serviceaccount:{namespace}:{name}").into()), ..self.clone() }
    }

    async fn start(&self, method: http::Method, path: &str, body: Option<(&str, Vec<u8>)>) -> Result<Body, ApiError> {
        let check_fence =
            || if method == http::Method::GET || self.fence.is_open() { Ok(()) } else { Err(ApiError::Fenced) };
        check_fence()?;
        let (client, body) = (self.session.client(), body.map(|(media_type, bytes)| (media_type, Bytes::from(bytes))));
        let make = || {
            check_fence()?;
            let mut request = http::Request::builder().method(&method).uri(client.url(path));
            request = request.header(USER_AGENT, concat!("windlass/", env!("CARGO_PKG_VERSION")));
            if let Some(user) = &self.impersonated {
                request = request.header(IMPERSONATE_USER, &**user);
            }
            if let Some(media_types) = self.accept {
                request = request.header(ACCEPT, media_types);
            }
            let request = match &body {
                Some((media_type, bytes)) => {
                    request.header(CONTENT_TYPE, *media_type).header(CONTENT_LENGTH, bytes.len()).body(bytes.clone())
                }
                None => request.body(Bytes::new()),
            };
            request.map_err(ApiError::no_answer)
        };
        let response = client.send(&make).await?;
        if response.status() == http::StatusCode::UNAUTHORIZED {
            self.session.note_refused();
        }
        if response.status().is_success() {
            self.session.note_accepted();
            return Ok(response.into_body());
        }
        let (head, mut body) = response.into_parts();
        let mut text = vec![];
        while text.len() < rejection::MAX_BYTES
            && let Ok(Some(piece)) = body.try_next().await
        {
            text.extend_from_slice(&piece);
        }
        let rejection = Rejection::parse(head.status.as_u16(), &text).with_retry_after(head.headers.get(RETRY_AFTER));

        Err(ApiError::Rejected(rejection.into()))
    }

    async fn exchange(
        &self,
        method: http::Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Bytes, ApiError> {
        let _in_flight = self.traffic.as_ref().map(|traffic| traffic.begin(&method, path));
        let exchange = async {
            let mut pieces: Vec<Bytes> = self.start(method, path, body).await?.try_collect().await?;
            pieces.retain(|piece| !piece.is_empty());
            Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
        };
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
        Client::new(self, &System).get(kind, key).await
    }

    pub async fn scan(&self, selection: &Selection, each: impl FnMut(Arc<Object>)) -> Result<(), ApiError> {
        Client::new(self, &System).scan(selection, each).await
    }

    pub async fn list(&self, selection: &Selection, token: Option<&str>) -> Result<Page, ApiError> {
        Client::new(self, &System).list(selection, token).await
    }

    /// Shows `each` every object of a selection, with nothing but its metadata.
    pub async fn scan_metadata(&self, selection: &Selection, each: impl FnMut(Arc<Object>)) -> Result<(), ApiError> {
        let accept = Some("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json");
        Self { accept, ..self.clone() }.scan(selection, each).await
    }

    /// Whether these credentials allow a request. An empty namespace means all of them.
    pub async fn may(&self, verb: &str, kind: &Kind, subresource: &str, namespace: &str) -> Result<bool, ApiError> {
        self.review(verb, kind, subresource, &Key::new(namespace, "")).await
    }

    /// `None` too if it may not be read. That is asked first, so that an audit log shows no refusal.
    pub async fn get_if_allowed(&self, kind: &Kind, key: &Key) -> Result<Option<Object>, ApiError> {
        if self.review("get", kind, "", key).await? { self.get(kind, key).await } else { Ok(None) }
    }

    async fn review(&self, verb: &str, kind: &Kind, subresource: &str, key: &Key) -> Result<bool, ApiError> {
        let review = serde_json::json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": kind.name.group(), "resource": kind.plural, "subresource": subresource,
            "namespace": key.namespace, "name": key.name,
        }}});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews?dryRun=All";
        let answer = self.unfenced().write(Method::Post, path, "windlass", &review).await?;
        Ok(serde_json::from_slice::<Value>(&answer).map_err(ApiError::no_answer)?["status"]["allowed"] == true)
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

impl Server for Api {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Bytes, ApiError>> {
        Box::pin(async move {
            let path = match request {
                Request::Get(kind, key) => object_path(kind, key),
                Request::List(selection, token) => selection.page_path(token),
                Request::Write(write @ WriteRequest { method, manager, body, account, .. }) => {
                    let acting = account.map(|account| self.acting_as(account));
                    return acting.as_ref().unwrap_or(self).write(method, &write.path(), manager, body).await;
                }
            };
            self.exchange(http::Method::GET, &path, None).await
        })
    }

    fn may_write(&self) -> bool {
        self.fence.is_open()
    }

    fn parse_written(&self, kind: &Kind, body: &[u8]) -> Result<Arc<Object>, ApiError> {
        let text = str::from_utf8(body).map_err(ApiError::no_answer)?;
        self.echoes.parse(text.trim_end(), &kind.name).map_err(ApiError::no_answer)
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
