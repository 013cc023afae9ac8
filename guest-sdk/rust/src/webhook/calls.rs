//! The three calls that the host makes, from JSON to JSON.

use super::{hook, version};
use crate::context::Host;
use crate::plugin::{Setup, parse_config};
use crate::{Context, Error, Phase, Result, to_json};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// The request of any of the three. Its parts stay text until a function needs them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Request<'a> {
    kind: String,
    #[serde(borrow)]
    config: Option<&'a RawValue>,
    now_ms: i64,

    api_version: String,
    pub operation: Option<&'a RawValue>,
    pub object: Option<&'a RawValue>,
    pub old_object: Option<&'a RawValue>,
    pub user: Option<&'a RawValue>,
    pub dry_run: bool,

    from: String,
    to: String,
    objects: Vec<&'a RawValue>,
}

impl<'a> Request<'a> {
    fn parse(json: &'a str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| Error::stalled("InvalidRequest", error))
    }

    fn config(&self) -> &str {
        self.config.map_or("{}", RawValue::get)
    }
}

pub fn validate<C: DeserializeOwned, S>(setup: impl Setup<C, S>, request: &str, host: Box<dyn Host>) -> Result<String> {
    admit(setup, request, host, "validate", |webhook| webhook.validate.as_ref())
}

pub fn default<C: DeserializeOwned, S>(setup: impl Setup<C, S>, request: &str, host: Box<dyn Host>) -> Result<String> {
    admit(setup, request, host, "default", |webhook| webhook.default.as_ref())
}

fn admit<C: DeserializeOwned, S>(
    setup: impl Setup<C, S>,
    request: &str,
    host: Box<dyn Host>,
    verb: &str,
    function: fn(&hook::Untyped<C>) -> Option<&hook::Handler<C>>,
) -> Result<String> {
    let request = Request::parse(request)?;
    let Request { api_version, kind, .. } = &request;
    let (plugin, config) = setup.build(request.config())?;
    let mut webhooks = plugin.webhooks.iter().filter(|one| one.api_version == *api_version && one.kind == *kind);
    let Some(handler) = webhooks.find_map(function) else {
        return Err(Error::stalled("NoWebhook", format_args!("the plugin does not {verb} {api_version} {kind}")));
    };
    let config = config.map_or_else(|| parse_config(request.config()), Ok)?;
    let now = Timestamp::from_millisecond(request.now_ms).unwrap_or(Timestamp::MAX);
    handler(&request, Context { host, parent: String::new(), config, phase: Phase::Active, now })
}

pub fn convert<C, S>(setup: impl Setup<C, S>, request: &str) -> Result<String> {
    let request = Request::parse(request)?;
    let Request { kind, from, to, objects, .. } = &request;
    let (plugin, _) = setup.build(request.config())?;
    let Some(converter) = plugin.versions.iter().find_map(|versions| versions.converter(kind, from, to)) else {
        return Err(Error::stalled("NoWebhook", format_args!("the plugin does not convert {from} {kind} to {to}")));
    };
    let converted = objects.iter().map(|object| version::convert(converter, object.get()));
    Ok(to_json(&converted.collect::<Result<Vec<_>>>()?))
}
