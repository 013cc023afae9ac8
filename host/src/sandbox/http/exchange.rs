//! The record of one request, as the guest sent it and saw it answered.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{Method, Response};
use http_body_util::{BodyExt, Full};
use serde::{Deserialize, Serialize};
use wasmtime_wasi_http::{DEFAULT_FORBIDDEN_HEADERS, Error, WasiBody};
use windlass_core::spec::contract::Problem;

pub const NOT_GRANTED: &str = "NotGranted";
pub const SKIPPED: &str = "Skipped";
pub const TIMED_OUT: &str = "Timeout";

/// Request headers are left out, so an exchange holds no credentials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Exchange {
    pub method: String,
    pub url: String,
    #[serde(default, skip_serializing_if = "Body::is_empty")]
    pub request_body: Body,
    /// 200 when neither this nor `failure` is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Body::is_empty")]
    pub body: Body,
    /// Why there was no response.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Problem>,
}

impl Exchange {
    /// Whether a dry run held this request back.
    pub fn skipped(&self) -> bool {
        self.failure.as_ref().is_some_and(|problem| problem.reason == SKIPPED)
    }

    pub(super) fn of(method: &Method, url: String) -> Self {
        let (request_body, body) = Default::default();
        Self { method: method.to_string(), url, request_body, status: None, headers: Vec::new(), body, failure: None }
    }

    pub(super) fn answer(&mut self, response: Response<Bytes>) {
        let (head, body) = response.into_parts();
        self.status = Some(head.status.as_u16());
        self.headers = (head.headers.iter())
            .filter(|(name, _)| !DEFAULT_FORBIDDEN_HEADERS.contains(name))
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
            .collect();
        self.body = Body(body);
    }

    pub(super) fn response(&self) -> Result<Response<WasiBody>, Error> {
        if let Some(problem) = &self.failure {
            return Err(guest_error(problem));
        }
        let head = Response::builder().status(self.status.unwrap_or(200));
        let head = self.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        let body = Full::new(self.body.0.clone()).map_err(Error::from).boxed_unsync();
        head.body(body).map_err(|error| guest_error(&failed(error)))
    }
}

pub fn failed(error: impl Into<anyhow::Error>) -> Problem {
    Problem::new("RequestFailed", format!("{:#}", error.into()))
}

pub fn guest_error(problem: &Problem) -> Error {
    match problem.reason.as_str() {
        NOT_GRANTED => Error::HttpRequestDenied,
        TIMED_OUT => Error::HttpResponseTimeout,
        _ => Error::InternalError(Some(problem.message.clone())),
    }
}

/// Written as a string, or as `{base64: ...}` when it is not UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "WrittenBody", try_from = "WrittenBody")]
pub struct Body(pub Bytes);

impl Body {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a string, or {base64: string}")]
enum WrittenBody {
    Text(String),
    Binary { base64: String },
}

impl From<Body> for WrittenBody {
    fn from(body: Body) -> Self {
        String::from_utf8(body.0.into())
            .map_or_else(|error| Self::Binary { base64: BASE64_STANDARD.encode(error.as_bytes()) }, Self::Text)
    }
}

impl TryFrom<WrittenBody> for Body {
    type Error = base64::DecodeError;

    fn try_from(body: WrittenBody) -> Result<Self, Self::Error> {
        Ok(Self(match body {
            WrittenBody::Text(text) => text.into(),
            WrittenBody::Binary { base64 } => BASE64_STANDARD.decode(base64)?.into(),
        }))
    }
}
