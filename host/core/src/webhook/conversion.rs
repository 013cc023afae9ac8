//! Takes objects from any version to any other, by way of the hub.

use super::hooks::{Hooks, WRITABLE_METADATA, invalid, shown};
use crate::{
    k8s::{json, kind::KindName},
    spec::{contract::Problem, crd, webhooks::Export},
};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// In one call: enough to spread the cost of an instance, and few enough for its time and memory.
const MAX_BATCH: usize = 50;
const MAX_BATCH_BYTES: usize = 1 << 20;
/// The host writes them, so a guest's types may not have them.
const HOSTS_STATUS: [&str; 2] = ["conditions", "observedGeneration"];

impl Hooks<'_> {
    /// Whether it can convert to and from this version.
    pub fn converts(&self, kind: &KindName) -> bool {
        self.manifest.hub_of(kind).is_some() && self.manifest.crds.iter().any(|one| crd::version(one, kind).is_some())
    }

    /// Where the plugin has no conversion for the kind, only the apiVersion changes, as on a server.
    pub async fn convert(&self, mut objects: Vec<Value>, to: &KindName) -> Result<Vec<Value>, Problem> {
        let Some(hub) = self.manifest.hub_of(to) else {
            objects.iter_mut().for_each(|object| json::overlay(object, json!({"apiVersion": to.api_version})));
            return Ok(objects);
        };
        for next in [&hub, to] {
            let mut by_version = BTreeMap::<String, Vec<&mut Value>>::new();
            for object in &mut objects {
                let from = json::text(&object["apiVersion"]).to_owned();
                if from != next.api_version && from != to.api_version {
                    by_version.entry(from).or_default().push(object);
                }
            }
            for (from, mut rest) in by_version {
                while !rest.is_empty() {
                    let mut bytes = 0;
                    let fits = rest.iter().take(MAX_BATCH).take_while(|object| {
                        bytes += json::to_bytes(object).len();
                        bytes <= MAX_BATCH_BYTES
                    });
                    let count = fits.count().max(1);
                    self.convert_batch(rest.drain(..count).collect(), &from, next).await?;
                }
            }
        }
        Ok(objects)
    }

    async fn convert_batch(&self, batch: Vec<&mut Value>, from: &str, to: &KindName) -> Result<(), Problem> {
        let objects: Vec<_> = batch.iter().map(|object| shown(object)).collect();
        let request = json!({"kind": to.kind, "from": from, "to": to.api_version, "objects": objects});
        let converted: Vec<Map<String, Value>> = self.call(Export::Convert, request, None).await?;
        if converted.len() != batch.len() {
            return Err(invalid(Export::Convert, format_args!("has {} objects, not {}", converted.len(), batch.len())));
        }
        batch.into_iter().zip(converted).for_each(|(object, new)| *object = completed(object, new.into(), to));
        Ok(())
    }
}

/// Gives a converted object the identity of the original, and what the guest left out of its status.
fn completed(original: &Value, mut converted: Value, to: &KindName) -> Value {
    let (mut given, mut metadata) = (converted["metadata"].take(), original["metadata"].clone());
    json::drop_nulls(&mut given);
    // One that has the name was copied from the original, so what it lacks was removed on purpose.
    let is_whole = !json::text(&given["name"]).is_empty() || !json::text(&given["generateName"]).is_empty();
    for key in WRITABLE_METADATA {
        if is_whole {
            json::take(&mut metadata, key);
        }
        if let Some(marks) = json::take(&mut given, key).filter(|marks| json::members(marks).next().is_some()) {
            json::overlay(&mut metadata, Value::from_iter([(key, marks)]));
        }
    }
    let status = match (json::take(&mut converted, "status").filter(Value::is_object), original.get("status")) {
        (Some(mut status), Some(old)) => {
            for key in HOSTS_STATUS.into_iter().filter(|key| !old[key].is_null()) {
                if json::is_zero(&status[key]) {
                    status[key] = old[key].clone();
                }
            }
            Some(status)
        }
        (Some(status), None) => Some(status).filter(|status| !json::is_zero(status)),
        (None, old) => old.cloned(),
    };
    status.into_iter().for_each(|status| converted["status"] = status);
    converted["metadata"] = metadata;
    json::overlay(&mut converted, json!({"apiVersion": to.api_version, "kind": to.kind}));
    converted
}
