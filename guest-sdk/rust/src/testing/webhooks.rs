//! Calls a plugin's validating, defaulting and converting functions.

use super::{Fake, value};
use crate::plugin::Setup;
use crate::webhook::{Findings, Operation, User, calls, drop_new_nulls};
use crate::{Plugin, Result, to_json};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A write to be admitted. Its objects need `apiVersion` and `kind`, in the version of the webhook.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request(Value);

impl Request {
    /// A create, by a user with no name.
    pub fn create(object: impl Serialize) -> Self {
        Self::new(Operation::Create, Value::Null, json!(object))
    }

    /// An update of `old` to `new`.
    pub fn update(old: impl Serialize, new: impl Serialize) -> Self {
        Self::new(Operation::Update, json!(old), json!(new))
    }

    /// A delete.
    pub fn delete(object: impl Serialize) -> Self {
        Self::new(Operation::Delete, json!(object), json!(object))
    }

    /// Sets who writes.
    pub fn user(mut self, user: User) -> Self {
        self.0["user"] = json!(user);
        self
    }

    /// Makes it a dry run.
    pub fn dry_run(mut self) -> Self {
        self.0["dryRun"] = true.into();
        self
    }

    fn new(operation: Operation, old: Value, object: Value) -> Self {
        Self(json!({
            "apiVersion": object["apiVersion"], "kind": object["kind"], "operation": operation,
            "object": object, "oldObject": old, "user": User::default(), "dryRun": false,
        }))
    }
}

impl Fake {
    /// What the plugin's validating function finds. The object gets no defaults first.
    pub fn run_validate<C: DeserializeOwned, S>(&self, plugin: impl Setup<C, S>, write: Request) -> Result<Findings> {
        let (plugin, host) = self.admitting(plugin, &write)?;
        let answer = calls::validate::<C, fn()>(|| plugin, &self.request(write.0), host)?;
        Ok(serde_json::from_str(&answer)?)
    }

    /// The object with its defaults, as the plugin's type writes it.
    pub fn run_default<C: DeserializeOwned, S>(&self, plugin: impl Setup<C, S>, write: Request) -> Result<Value> {
        let original = write.0["object"].clone();
        let (plugin, host) = self.admitting(plugin, &write)?;
        let answer = calls::default::<C, fn()>(|| plugin, &self.request(write.0), host)?;
        let mut object = value(&answer)["object"].take();
        drop_new_nulls(&mut object, &original);
        Ok(object)
    }

    /// The object in the API version `to`. That or its own must be the hub.
    pub fn run_convert<C, S>(&self, plugin: impl Setup<C, S>, object: impl Serialize, to: &str) -> Result<Value> {
        let mut object = json!(object);
        let request = json!({"kind": object["kind"], "from": object["apiVersion"], "to": to, "objects": [object]});
        let mut converted = value(&calls::convert(plugin, &self.request(request))?)[0].take();
        // As the host does: the original has whatever the converter leaves out.
        for key in ["metadata", "spec", "status"] {
            converted.get_mut(key).into_iter().for_each(|part| object[key] = part.take());
        }
        object["apiVersion"] = to.into();
        Ok(object)
    }

    /// The plugin, and a host that knows the reads of this write's webhook and of its kind's controllers.
    fn admitting<C, S>(&self, plugin: impl Setup<C, S>, write: &Request) -> Result<(Plugin<C>, Box<Self>)> {
        self.pack();
        let (plugin, _) = plugin.build(&self.config)?;
        let written = write.0["apiVersion"].as_str().unwrap_or_default();
        let is_written = |api_version, kind: &str| write.0["kind"] == kind && group(api_version) == group(written);
        let own = plugin.webhooks.iter().filter(|one| is_written(&one.api_version, &one.kind)).map(|one| &one.reads);
        let controllers = plugin.controllers.iter().rev().map(|one| &one.declared);
        let shared = controllers.filter(|one| is_written(&one.parent.api_version, &one.parent.kind));
        let read_kinds = own.chain(shared.map(|one| &one.reads)).flatten().cloned().collect();
        Ok((plugin, Box::new(Self { read_kinds, ..self.clone() })))
    }

    fn request(&self, mut request: Value) -> String {
        self.pack();
        request["config"] = value(&self.config);
        request["nowMs"] = self.now.as_millisecond().into();
        to_json(&request)
    }
}

fn group(api_version: &str) -> Option<&str> {
    api_version.split_once('/').map(|(group, _)| group)
}
