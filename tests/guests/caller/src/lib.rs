//! A test guest that sends the requests in its spec, and reports each answer in its status.

use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;
use windlass_sdk::http;
use windlass_sdk::prelude::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    origins: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Caller {
    requests: Vec<Request>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Request {
    method: Option<String>,
    url: String,
    headers: BTreeMap<String, String>,
    /// The body's length.
    bytes: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Status {
    #[expect(dead_code, reason = "only its schema is used")]
    answers: Vec<Value>,
}

impl CustomResource for Caller {
    const API_VERSION: &str = "caller.example.com/v1";
    const KIND: &str = "Caller";
    type Status = Status;
}

fn send(request: &Request) -> Result<Value> {
    let head = http::Request::builder().method(request.method.as_deref().unwrap_or("GET")).uri(&request.url);
    let head = request.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    Ok(match http::send(head.body("x".repeat(request.bytes))?) {
        Ok(response) => {
            let headers = response.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().ok()));
            let body = String::from_utf8_lossy(&response.body()[..response.body().len().min(4096)]);
            json!({"status": response.status().as_u16(), "headers": Value::from_iter(headers), "body": body})
        }
        Err(error) => json!({"error": error.to_string()}),
    })
}

fn reconcile(caller: &Object<Caller>, _: &Context<Config>) -> Result<Response> {
    let answers: Vec<_> = caller.spec.requests.iter().map(send).collect::<Result<_>>()?;
    Ok(Response::new().status(json!({"answers": answers})))
}

fn plugin(config: &Config) -> Result<Plugin<Config>> {
    Ok(config.origins.iter().fold(Plugin::new(), Plugin::http).controller(Controller::new("caller", reconcile)))
}

windlass_sdk::export!(plugin);
