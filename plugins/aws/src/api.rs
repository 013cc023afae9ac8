//! AWS's two wire protocols, its errors and its paging. The host signs.

use crate::Config;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::fmt::Display;
use windlass_sdk::external::{ApiError, ApiResult};
use windlass_sdk::http::{self, Method, Request, Response, StatusCode};
use windlass_sdk::serde_json::{self, Value};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Errors that the same request will always get. All others, throttling included, are tried again with back-off.
const TERMINAL: &[&str] = &[
    "InvalidParameterValueException",
    "InvalidRequestException",
    "MissingParameterValueException",
    "ValidationException",
    "InvalidInput",
    "LimitExceeded",
    "MalformedPolicyDocument",
    "UnmodifiableEntity",
    "ValidationError",
];

/// Errors that contradict what the same pass has just read, as AWS's reads can be behind its writes.
const LAGGING: &[&str] = &["AlreadyExistsException", "DeleteConflict", "EntityAlreadyExists", "NoSuchEntity"];

/// IAM's and Backup's words for a policy that names a role or user who may be too new for them to know.
const UNKNOWN_PRINCIPAL: &[&str] = &["Invalid principal in policy", "Provided principal is not valid"];

pub struct Service {
    pub origin: String,
    name: &'static str,
    region: String,
}

impl Service {
    pub fn backup(config: &Config) -> Self {
        let region = config.region();
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        Self::at(config, "backup", &format!("backup.{region}.amazonaws.com{suffix}"), region)
    }

    /// IAM has one endpoint for each partition.
    pub fn iam(config: &Config) -> Self {
        match config.region() {
            region if region.starts_with("cn-") => {
                Self::at(config, "iam", "iam.cn-north-1.amazonaws.com.cn", "cn-north-1")
            }
            region if region.starts_with("us-gov-") => {
                Self::at(config, "iam", "iam.us-gov.amazonaws.com", "us-gov-west-1")
            }
            _ => Self::at(config, "iam", "iam.amazonaws.com", "us-east-1"),
        }
    }

    fn at(config: &Config, name: &'static str, host: &str, region: &str) -> Self {
        let endpoint = config.endpoint.as_ref().map(|endpoint| endpoint.trim_end_matches('/').to_owned());
        Self { origin: endpoint.unwrap_or_else(|| format!("https://{host}")), name, region: region.to_owned() }
    }

    /// A REST-JSON read.
    pub fn get(&self, path: &str) -> ApiResult<Value> {
        serde_json::from_slice(&self.rest(Method::GET, path, String::new())?).map_err(unreadable)
    }

    pub fn put(&self, path: &str, body: &Value) -> ApiResult<()> {
        self.rest(Method::PUT, path, body.to_string()).map(drop)
    }

    pub fn post(&self, path: &str, body: &Value) -> ApiResult<()> {
        self.rest(Method::POST, path, body.to_string()).map(drop)
    }

    pub fn delete(&self, path: &str) -> ApiResult<()> {
        self.rest(Method::DELETE, path, String::new()).map(drop)
    }

    /// Every page of a REST-JSON list.
    pub fn get_pages(&self, path: &str) -> ApiResult<Vec<Value>> {
        pages(|token| {
            let page = self.get(&token.map_or(path.into(), |token| format!("{path}?nextToken={}", escape(token))))?;
            let next = page["NextToken"].as_str().map(String::from);
            Ok((page, next))
        })
    }

    /// An IAM read.
    pub fn read(&self, action: &str, parameters: &[(&str, &str)]) -> ApiResult<Xml> {
        Xml::parse(&self.query(action, parameters)?)?.child(&format!("{action}Result")).cloned()
    }

    /// Every page of an IAM list.
    pub fn read_pages(&self, action: &str, parameters: &[(&str, &str)]) -> ApiResult<Vec<Xml>> {
        pages(|marker| {
            let parameters: Vec<_> =
                parameters.iter().copied().chain(marker.map(|marker| ("Marker", marker))).collect();
            let page = self.read(action, &parameters)?;
            let next =
                (page.text("IsTruncated") == Ok("true")).then(|| page.text("Marker").map(String::from)).transpose()?;
            Ok((page, next))
        })
    }

    /// An IAM change.
    pub fn write(&self, action: &str, parameters: &[(&str, &str)]) -> ApiResult<()> {
        self.query(action, parameters).map(drop)
    }

    /// Reads are POSTs too, as in AWS's own SDKs.
    fn query(&self, action: &str, parameters: &[(&str, &str)]) -> ApiResult<Vec<u8>> {
        let media = Some("application/x-www-form-urlencoded; charset=utf-8");
        iam_result(self.send(Method::POST, "/", media, form(action, parameters))?)
    }

    fn rest(&self, method: Method, path: &str, body: String) -> ApiResult<Vec<u8>> {
        let response = self.send(method, path, (!body.is_empty()).then_some("application/json"), body)?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        // The header comes first: the body's `Code` can be an internal one, such as ERROR_2106.
        let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let header = response.headers().get("x-amzn-errortype").and_then(|value| value.to_str().ok());
        let code = header.or(body["__type"].as_str()).or(body["Code"].as_str()).or(body["code"].as_str());
        let code = code.and_then(|code| code.split(':').next()?.rsplit('#').next());
        Err(error(response.status(), code, body["Message"].as_str().or(body["message"].as_str())))
    }

    fn send(&self, method: Method, path: &str, media: Option<&str>, body: String) -> ApiResult<Response<Vec<u8>>> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let request = request.header(http::AWS_SERVICE, self.name).header(http::AWS_REGION, &self.region);
        let request = media.into_iter().fold(request, |request, media| request.header("content-type", media));
        Ok(http::send(request.body(body).map_err(|error| ApiError::terminal("InvalidRequest", error))?)?)
    }
}

fn pages<T>(mut fetch: impl FnMut(Option<&str>) -> ApiResult<(T, Option<String>)>) -> ApiResult<Vec<T>> {
    let (mut pages, mut token) = (Vec::new(), None);
    // The host's limit on requests ends a list that never does.
    loop {
        let (page, next) = fetch(token.as_deref())?;
        pages.push(page);
        token = next.filter(|next| !next.is_empty());
        if token.is_none() {
            return Ok(pages);
        }
    }
}

fn iam_result(response: Response<Vec<u8>>) -> ApiResult<Vec<u8>> {
    if response.status().is_success() {
        return Ok(response.into_body());
    }
    let body = Xml::parse(response.body()).unwrap_or_default();
    let part = |name| body.child("Errors").unwrap_or(&body).child("Error").and_then(|error| error.text(name)).ok();
    Err(error(response.status(), part("Code"), part("Message")))
}

fn error(status: StatusCode, code: Option<&str>, message: Option<&str>) -> ApiError {
    let message = message.map_or_else(|| format!("HTTP {status}"), String::from);
    let is_reason =
        |code: &&str| code.starts_with(char::is_uppercase) && code.chars().all(|c| c.is_ascii_alphanumeric());
    match code.filter(is_reason) {
        Some(code) if LAGGING.contains(&code) => ApiError::lagging(code, message),
        Some(code) if UNKNOWN_PRINCIPAL.iter().any(|words| message.contains(words)) => ApiError::retry(code, message),
        Some(code) if TERMINAL.contains(&code) && status.is_client_error() => ApiError::terminal(code, message),
        Some(code) => ApiError::retry(code, message),
        None => ApiError::retry(format!("Http{}", status.as_u16()), message),
    }
}

pub fn unreadable(why: impl Display) -> ApiError {
    ApiError::retry("UnreadableResponse", format!("AWS's answer cannot be read: {why}"))
}

/// A member that the answer must have.
pub fn text<'a>(answer: &'a Value, member: &str) -> ApiResult<&'a str> {
    answer[member].as_str().ok_or_else(|| unreadable(format!("it has no {member}")))
}

pub fn escape(text: &str) -> impl Display {
    utf8_percent_encode(text, ESCAPED)
}

pub fn unescape(text: &str) -> ApiResult<Value> {
    Ok(percent_decode_str(text).decode_utf8().map_err(unreadable)?.into())
}

fn form(action: &str, parameters: &[(&str, &str)]) -> String {
    let start = format!("Action={action}&Version=2010-05-08");
    parameters.iter().fold(start, |form, (name, value)| format!("{form}&{name}={}", escape(value)))
}

/// An element of an IAM answer.
#[derive(Clone, Default)]
pub struct Xml {
    name: String,
    pub text: String,
    pub children: Vec<Xml>,
}

impl Xml {
    fn parse(bytes: &[u8]) -> ApiResult<Self> {
        let document = roxmltree::Document::parse(str::from_utf8(bytes).map_err(unreadable)?).map_err(unreadable)?;
        Ok(Self::of(document.root_element()))
    }

    fn of(node: roxmltree::Node<'_, '_>) -> Self {
        let children = node.children().filter(roxmltree::Node::is_element).map(Self::of).collect();
        Self { name: node.tag_name().name().into(), text: node.text().unwrap_or_default().into(), children }
    }

    pub fn child(&self, name: &str) -> ApiResult<&Self> {
        self.children.iter().find(|child| child.name == name).ok_or_else(|| unreadable(format!("it has no {name}")))
    }

    pub fn text(&self, name: &str) -> ApiResult<&str> {
        Ok(&self.child(name)?.text)
    }

    /// The items of a list, which IAM leaves out when it is empty.
    pub fn members(&self, list: &str) -> &[Self] {
        self.child(list).map_or(&[], |list| &list.children)
    }
}
