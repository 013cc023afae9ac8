//! The input of `render` and of one test: objects, and optionally a Plugin and a Case document.

use super::{
    discovery,
    input::{self, Document},
    origin::Origin,
};
use crate::plugin::document;
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::{num::NonZeroUsize, path::Path, time::Duration};
use windlass_core::{
    k8s::json,
    spec::{document::PluginSpec, transcript::Exchange},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Settings {
    pub config: Option<Map<String, Value>>,
    #[serde(deserialize_with = "read_time")]
    pub now: Option<u64>,
    pub seed: Option<Value>,
    pub http: Vec<Exchange>,
    pub discovery: discovery::Settings,
    pub auto_ready: Option<bool>,
    pub passes: Option<NonZeroUsize>,
    pub plugin: Option<String>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Step {
    Create(Map<String, Value>),
    Merge(Map<String, Value>),
    Delete(Map<String, Value>),
    Wait(#[serde(deserialize_with = "read_duration")] Duration),
    Refused(Box<Refused>),
}

/// A step that must be refused, with words that the refusal must have.
#[derive(Clone, Deserialize)]
pub(super) struct Refused {
    pub message: String,
    #[serde(flatten)]
    pub step: Step,
}

fn read_time<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let time = String::deserialize(deserializer)?.parse::<jiff::Timestamp>().ok();
    let unix_ms = time.and_then(|time| u64::try_from(time.as_millisecond()).ok());
    unix_ms.map(Some).ok_or_else(|| serde::de::Error::custom("expected a time such as 2026-01-01T00:00:00Z"))
}

fn read_duration<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    humantime::parse_duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

#[derive(Default)]
pub struct Case {
    pub(super) objects: Vec<Document>,
    pub(super) settings: Settings,
    /// Of the Case document.
    pub(super) origin: Option<Origin>,
    document: Option<PluginSpec>,
}

impl Case {
    pub fn read(paths: &[impl AsRef<Path>], recursive: bool) -> Result<Self> {
        let mut case = Self::default();
        for path in paths {
            for document in input::read(path.as_ref(), recursive)? {
                case.add(document)?;
            }
        }
        Ok(case)
    }

    fn add(&mut self, document: Document) -> Result<()> {
        if document.kind.group() != "windlass.dev" {
            self.objects.push(document);
            return Ok(());
        }
        let Document { kind, value, origin } = document;
        let repeated = match (&*kind.api_version, &*kind.kind) {
            (document::API_VERSION, "Plugin") => {
                let spec = document::from_value(value).map_err(|error| origin.error(format_args!("{error:#}")))?;
                self.document.replace(spec).is_some()
            }
            (document::API_VERSION, "Case") => {
                self.settings = read_settings(value, &origin)?;
                self.origin.replace(origin.clone()).is_some()
            }
            _ => return Err(origin.error(format_args!("expected a Plugin or a Case of {}", document::API_VERSION))),
        };
        if repeated { Err(origin.error(format_args!("there can be only one {}", kind.kind))) } else { Ok(()) }
    }

    /// The Plugin document to run with, given the one that goes with the component.
    pub fn plugin_spec(&self, usual: &PluginSpec) -> PluginSpec {
        let mut spec = self.document.as_ref().unwrap_or(usual).clone();
        spec.config = self.settings.config.clone().unwrap_or(spec.config);
        spec
    }

    pub fn name_plugin(&mut self, name: String) {
        self.settings.plugin = Some(name);
    }
}

fn read_settings(mut case: Value, origin: &Origin) -> Result<Settings> {
    let known = ["apiVersion", "kind", "metadata", "spec"];
    if let Some((key, _)) = json::members(&case).find(|(key, _)| !known.contains(&key.as_str())) {
        return Err(origin.at(&format!("/{key}")).error(format_args!("unknown field `{key}`; settings go under spec")));
    }
    let mut spec = json::take(&mut case, "spec").filter(|spec| !spec.is_null()).unwrap_or_else(json::empty_object);
    if let Some(members) = spec.as_object_mut() {
        members.retain(|_, member| !member.is_null());
    }
    serde_path_to_error::deserialize(spec).map_err(|error| {
        let pointer: String = error.path().iter().map(|part| format!("/{part}").replace(['[', ']'], "")).collect();
        origin.at(&format!("/spec{pointer}")).error(error)
    })
}
