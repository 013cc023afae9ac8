//! What one call of a guest asked, sent and logged.

use super::contract::{Answer, Ask, Problem};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub const SKIPPED: &str = "Skipped";

/// With the request and the seed, all that is needed to run a call again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transcript {
    pub asks: Vec<(Ask, Answer)>,
    pub http: Vec<Exchange>,
    pub logs: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub level: LogLevel,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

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
