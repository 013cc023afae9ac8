//! Makes a plugin of Metacontroller's controllers. Its guests are in `guest-sdk/importers/metacontroller`.

mod controller;
mod document;
mod guest;
mod hook;
mod kinds;
mod needs;
mod plan;
#[cfg(test)]
mod tests;
mod webhook;

pub use kinds::Resource;

use crate::{
    api::connect::Connection,
    paths,
    plugin::{
        self,
        version::{Offer, Version},
    },
    project::publish,
    sandbox::{Sandbox, packed},
};
use anyhow::{Context, Result, ensure};
use controller::Controller;
use hook::Source;
use kinds::Catalogue;
use serde_json::Value;
use std::path::PathBuf;
use windlass_core::access::controller::PluginAccess;

pub struct Order {
    pub documents: Vec<Value>,
    pub hook: Option<PathBuf>,
    pub controller: Option<String>,
    pub related: Vec<Resource>,
    pub env: Vec<(String, String)>,
    pub output: PathBuf,
    pub connection: Connection,
}

pub struct Imported {
    pub document: PathBuf,
    /// A line for each.
    pub grants: Vec<String>,
    pub notes: Vec<String>,
}

/// Writes nothing unless the plugin loads.
pub async fn import(order: &Order) -> Result<Imported> {
    let Order { documents, output, .. } = order;
    let is_wasm = output.extension().is_some_and(|extension| extension == "wasm");
    ensure!(is_wasm && !output.is_dir(), "name the file to write, such as plugin.wasm");
    let name = plugin::document::name_of(output)?;
    let earlier = document::earlier(output)?;
    let controllers = Controller::find(documents, order.controller.as_deref())?;
    let source = order.hook.as_deref().map(|file| Source::read(file, &controllers)).transpose()?;
    let mut catalogue = Catalogue::new(documents);
    let resources = controllers.iter().flat_map(Controller::resources).chain(order.related.clone());
    catalogue.complete(resources.collect(), &order.connection).await?;
    let mut plan = plan::make(&name, &controllers, &catalogue, source.as_ref(), &order.related)?;
    let spec = document::spec(earlier, &plan, &order.env)?;
    if let Some(source) = &source {
        plan.notes.extend(needs::check(source, spec.config.get("env"))?);
    }

    let (component, mut files) = guest::build(source.as_ref())?;
    files.insert("plan.json".into(), serde_json::to_vec(&plan)?);
    let wasm = packed::pack(&component.into(), &files)?;
    let offer = Offer { wasm: wasm.clone().into(), spec: spec.clone() };
    let sandbox = Sandbox::new(&paths::cache_dir()?)?;
    let loaded = Version::load(&sandbox, offer).await;
    let access = PluginAccess { plugin: name.clone(), grants: spec.grants.clone(), own_kinds: vec![] };
    loaded
        .context(if source.is_some() { hook::DOES_NOT_START } else { "the plugin does not load" })?
        .check(&access, &plan.kinds)?;

    let document = plugin::document::beside(output);
    publish(document::text(&name, &spec)?.as_bytes(), &document)?;
    publish(&wasm, output)?;
    Ok(Imported { document, grants: document::describe(&spec.grants), notes: plan.notes })
}
