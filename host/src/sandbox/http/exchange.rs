//! The record of one request, as the guest sent it and saw it answered.

use bytes::Bytes;
use http::{Method, Response};
use http_body_util::{BodyExt, Full};
use wasmtime_wasi_http::{DEFAULT_FORBIDDEN_HEADERS, Error, WasiBody};
use windlass_core::spec::{
    contract::Problem,
    transcript::{Body, Exchange},
};

pub const NOT_GRANTED: &str = "NotGranted";
pub const TIMED_OUT: &str = "Timeout";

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

pub fn begin(method: &Method, url: String) -> Exchange {
    let (request_body, body) = Default::default();
    Exchange { method: method.to_string(), url, request_body, status: None, headers: Vec::new(), body, failure: None }
}

pub fn answer(exchange: &mut Exchange, response: Response<Bytes>) {
    let (head, body) = response.into_parts();
    exchange.status = Some(head.status.as_u16());
    exchange.headers = (head.headers.iter())
        .filter(|(name, _)| !DEFAULT_FORBIDDEN_HEADERS.contains(name))
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
        .collect();
    exchange.body = Body(body);
}

pub fn response(exchange: &Exchange) -> Result<Response<WasiBody>, Error> {
    if let Some(problem) = &exchange.failure {
        return Err(guest_error(problem));
    }
    let head = Response::builder().status(exchange.status.unwrap_or(200));
    let head = exchange.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    let body = Full::new(exchange.body.0.clone()).map_err(Error::from).boxed_unsync();
    head.body(body).map_err(|error| guest_error(&failed(error)))
}
