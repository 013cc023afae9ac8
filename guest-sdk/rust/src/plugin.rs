//! A plugin: what it is made of, and the calls `describe` and `reconcile`.

use crate::context::Host;
use crate::controller::{Untyped, parse};
use crate::webhook::version::Versions;
use crate::webhook::{Version, Webhook, hook};
use crate::{Context, Controller, CustomResource, Empty, Error, Phase, Response, Result};
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Controllers and webhooks that share a `.wasm` file and the operator's config `C`, whose schema the host enforces.
///
/// It is built for every call and holds only names and functions; the manifest and schemas are made on request.
#[must_use]
pub struct Plugin<C = Empty> {
    pub(crate) controllers: Vec<Untyped<C>>,
    pub(crate) webhooks: Vec<hook::Untyped<C>>,
    pub(crate) versions: Vec<Versions>,
    crds: Vec<fn() -> Value>,
    origins: Vec<String>,
    child_http: bool,
}

impl<C> Default for Plugin<C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<C> Plugin<C> {
    /// A plugin with no controllers yet.
    pub fn new() -> Self {
        Self {
            controllers: Vec::new(),
            webhooks: Vec::new(),
            versions: Vec::new(),
            crds: Vec::new(),
            origins: Vec::new(),
            child_http: false,
        }
    }

    /// Adds a controller.
    pub fn controller<P>(mut self, controller: Controller<P, C>) -> Self {
        self.crds.extend(controller.untyped.crd);
        self.controllers.push(controller.untyped);
        self
    }

    /// Validates or defaults the objects of one kind.
    pub fn webhook<T>(mut self, webhook: Webhook<T, C>) -> Self {
        self.crds.extend(webhook.untyped.crd);
        self.webhooks.push(webhook.untyped);
        self
    }

    /// Installs one CRD with these versions, in this order, and converts between them. One is [`Version::hub`].
    pub fn versions<H>(mut self, versions: impl IntoIterator<Item = Version<H>>) -> Self {
        self.versions.push(Versions(versions.into_iter().map(|version| version.untyped).collect()));
        self
    }

    /// It [calls](crate::http) this origin, such as `https://api.example.com`, which the operator must grant.
    pub fn http(mut self, origin: impl Into<String>) -> Self {
        let origin = origin.into();
        if !self.origins.contains(&origin) {
            self.origins.push(origin);
        }
        self
    }

    /// It [calls](crate::http) each parent's own Services and Pods, which the operator must grant.
    pub fn child_http(self) -> Self {
        Self { child_http: true, ..self }
    }

    /// Installs the CRD of a kind that is no controller's parent.
    pub fn crd<S: CustomResource>(self) -> Self {
        self.crd_json(crate::crd::definition::<S>)
    }

    /// Installs a CustomResourceDefinition that is written by hand.
    pub fn crd_json(mut self, definition: fn() -> Value) -> Self {
        self.crds.push(definition);
        self
    }
}

/// A function that [`export!`](crate::export) accepts: `fn() -> Plugin<C>`, or `fn(&C) -> Result<Plugin<C>>`.
///
/// `Signature` only keeps the two implementations apart.
pub trait Setup<C, Signature> {
    /// The plugin, and the config if it had to be parsed for that.
    fn build(self, config: &str) -> Result<(Plugin<C>, Option<C>)>;
}

impl<C, F: FnOnce() -> Plugin<C>> Setup<C, fn()> for F {
    fn build(self, _: &str) -> Result<(Plugin<C>, Option<C>)> {
        Ok((self(), None))
    }
}

impl<C: DeserializeOwned, F: FnOnce(&C) -> Result<Plugin<C>>> Setup<C, fn(C)> for F {
    fn build(self, config: &str) -> Result<(Plugin<C>, Option<C>)> {
        let config = parse_config(config)?;
        Ok((self(&config)?, Some(config)))
    }
}

pub(crate) fn parse_config<C: DeserializeOwned>(json: &str) -> Result<C> {
    parse(json, "InvalidConfig")
}

/// The manifest, but for the package's name, version and description.
pub(crate) fn describe<C: JsonSchema, S>(setup: impl Setup<C, S>, config: &str) -> Result<Value> {
    let (plugin, _) = setup.build(config)?;
    let mut crds = Vec::new();
    for crd in plugin.crds.iter().map(|definition| definition()) {
        if !crds.contains(&crd) {
            crds.push(crd);
        }
    }
    let mut conversions = Vec::new();
    for versions in &plugin.versions {
        conversions.extend(versions.declare(&mut crds)?);
    }
    let controllers: Vec<_> = plugin.controllers.iter().map(|controller| &controller.declared).collect();
    let mut manifest = json!({"crds": crds, "controllers": controllers});
    if !plugin.webhooks.is_empty() {
        manifest["webhooks"] = plugin.webhooks.iter().map(hook::Untyped::declared).collect();
    }
    if !conversions.is_empty() {
        manifest["conversions"] = conversions.into();
    }
    if !plugin.origins.is_empty() {
        manifest["http"] = plugin.origins.into();
    }
    if plugin.child_http {
        manifest["childHttp"] = true.into();
    }
    if C::schema_id() != Empty::schema_id() {
        manifest["configSchema"] = schemars::schema_for!(C).to_value();
    }
    Ok(manifest)
}

pub(crate) struct Call<'a> {
    pub controller: &'a str,
    pub phase: Phase,
    pub parent: &'a str,
    pub config: &'a str,
    pub now: Timestamp,
    pub host: Box<dyn Host>,
}

pub(crate) fn reconcile<C: DeserializeOwned, S>(setup: impl Setup<C, S>, call: Call<'_>) -> Result<Response> {
    let (plugin, config) = setup.build(call.config)?;
    let Some(controller) = plugin.controllers.iter().find(|controller| controller.declared.name == call.controller)
    else {
        return Err(Error::stalled("UnknownController", format!("the plugin has no controller {}", call.controller)));
    };
    let Some(handler) = controller.handler(call.phase) else {
        return Ok(controller.default_response(call.phase));
    };
    let config = config.map_or_else(|| parse_config(call.config), Ok)?;
    let Call { host, parent, phase, now, .. } = call;
    handler(parent, &Context { host, parent: parent.into(), config, phase, now })
}
