//! Takes a case's writes through the plugin's webhooks, in the API server's order.

use super::{
    harness::Harness,
    input::Document,
    origin::Origin,
    populate::{is_hand_written, refusal},
};
use crate::{schema::Schema, webhook::round_trip};
use anyhow::Result;
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};
use windlass_core::{
    k8s::{json, kind::KindName},
    runtime::Runtime,
    simulation::{
        cluster::{self, Admission, Cluster, Flaw, Id, describe},
        environment::Environment,
    },
    spec::{call, contract::Problem, crd, webhooks::Export},
    webhook::{
        Hooks,
        admission::{Operation, Write},
        reader::Reader,
    },
};

const USER: &str = "tester";

/// The merge patch from one object to another.
fn patch_between(old: &Value, new: &Value) -> Value {
    if !old.is_object() || !new.is_object() {
        return new.clone();
    }
    let changed = json::members(old).chain(json::members(new)).filter(|(key, _)| old[key] != new[key]);
    changed.map(|(key, _)| (key.clone(), patch_between(&old[key], &new[key]))).collect()
}

fn leaves(path: &str, patch: &Value, found: &mut Vec<String>) {
    match json::members(patch).next() {
        Some(_) => json::members(patch).for_each(|(key, member)| leaves(&format!("{path}.{key}"), member, found)),
        None if path.is_empty() => {}
        None => found.push(format!("{}: {patch}", &path[1..])),
    }
}

/// `spec.ports[0].name` as a JSON pointer, to find its line.
fn pointer_of(field: &str) -> String {
    field
        .split(['.', '[', ']'])
        .filter(|part| !part.is_empty())
        .map(|part| format!("/{}", json::escape(part)))
        .collect()
}

impl Harness<'_> {
    /// Whether the API server calls the plugin for this kind, in any version.
    pub fn is_hooked(&self, kind: &KindName) -> bool {
        let manifest = &self.version.manifest;
        manifest.hub_of(kind).is_some() || manifest.webhooks.iter().any(|spec| spec.kind_name().same_objects(kind))
    }

    /// A webhook can read any object of the input, wherever it stands.
    pub async fn admit_input(&mut self, placed: &mut BTreeMap<Id, Document>) -> Result<()> {
        if !self.version.manifest.has_webhooks() {
            return Ok(());
        }
        let world = Environment::new(Cluster::new(BTreeMap::new(), self.environment.clock.unix_ms()));
        for (id, document) in placed.iter().filter(|(id, _)| !self.is_hooked(&id.0)) {
            // It is refused when it is put in the real one.
            let _ = world.cluster_mut().insert(id, document.value.clone());
        }
        for (id, document) in placed {
            self.admit_new(id, document, &world).await?;
            let _ = world.cluster_mut().insert(id, document.value.clone());
        }
        Ok(())
    }

    /// One that was dumped from a cluster is only converted.
    pub async fn admit_new(&mut self, id: &Id, document: &mut Document, world: &Arc<Environment>) -> Result<()> {
        if self.is_hooked(&id.0) {
            let mut metadata =
                json!({"name": id.1.name, "namespace": Some(&id.1.namespace).filter(|it| !it.is_empty())});
            json::drop_nulls(&mut metadata);
            json::overlay(&mut document.value, json!({"metadata": metadata}));
            let operation = is_hand_written(&document.value).then_some(Operation::Create);
            let admitted = self.admit(id, operation, &document.kind, document.value.clone(), Value::Null, world).await;
            document.value = admitted.map_err(|flaw| refusal(&document.origin, id, flaw))?;
        }
        Ok(())
    }

    /// Makes it a patch in the version that the object is kept in, with any defaults.
    pub async fn admit_patch(&mut self, id: &Id, patch: &mut Document) -> Result<()> {
        let Some(old) = self.stored(id).filter(|_| self.is_hooked(&id.0)) else { return Ok(()) };
        let admit = async {
            let mut new = self.convert(old.clone(), &patch.kind).await?;
            let before = new.clone();
            json_patch::merge(&mut new, &patch.value);
            // The status has a subresource, for which no webhook is called.
            let is_update = json::members(&patch_between(&before, &new)).any(|(key, _)| key != "status");
            let (operation, world) = (is_update.then_some(Operation::Update), self.environment.clone());
            self.admit(id, operation, &patch.kind, new, old.clone(), &world).await
        };
        patch.value = patch_between(&old, &admit.await.map_err(|flaw| refusal(&patch.origin, id, flaw))?);
        Ok(())
    }

    pub async fn admit_delete(&mut self, id: &Id, origin: &Origin) -> Result<()> {
        let Some(old) = self.stored(id).filter(|_| self.is_hooked(&id.0)) else { return Ok(()) };
        let admitted =
            self.admit(id, Some(Operation::Delete), &id.0, old.clone(), old, &self.environment.clone()).await;
        admitted.map(drop).map_err(|flaw| refusal(origin, id, flaw))
    }

    fn stored(&self, id: &Id) -> Option<Value> {
        self.environment.cluster().get(id).map(|object| object.value())
    }

    async fn convert(&self, object: Value, to: &KindName) -> Result<Value, Flaw> {
        if object.is_null() || object["apiVersion"] == to.api_version {
            return Ok(object);
        }
        let caller = self.version.caller(0, [0; 32]);
        let converted =
            round_trip::convert(Hooks { manifest: &self.version.manifest, exports: &caller }, vec![object], to);
        Ok(converted.await.map_err(|problem| failed(Export::Convert, &problem))?.remove(0))
    }

    /// Returns the object in the version that it is kept in. `object` is in the version `written`.
    async fn admit(
        &mut self,
        id: &Id,
        operation: Option<Operation>,
        written: &KindName,
        mut object: Value,
        old: Value,
        world: &Arc<Environment>,
    ) -> Result<Value, Flaw> {
        let version = self.version.clone();
        let definition = version.manifest.crds.iter().find(|definition| crd::defines(definition, written));
        if let Some(served) = definition.map(|definition| crd::version(definition, written)) {
            let served = served.filter(|served| served["served"] == true || *written == id.0);
            let served = served.ok_or_else(|| Flaw::new("/apiVersion", format_args!("{written} is not served")))?;
            let warning = served["deprecationWarning"].as_str().map_or(format!("{written} is deprecated"), Into::into);
            self.admitted
                .extend((served["deprecated"] == true).then(|| format!("{}: warning: {warning}", describe(id))));
        }
        let Some(operation) = operation else { return self.convert(object, &id.0).await };
        if let Some(schema) = cluster::Schema::find(written, &self.crds) {
            schema.admit(&mut object, true)?;
        }
        let (clock, readers) = (world.clock.clone(), version.readers(&self.access, &self.kinds));
        let caller = version.caller(clock.unix_ms(), *self.environment.clock.seed.lock());
        let hooks = Hooks { manifest: &version.manifest, exports: &caller };
        let reader = |kind: &KindName| -> Option<Arc<dyn call::Cluster>> {
            let (server, runtime, controller) = (world.clone(), clock.clone(), readers.get(kind)?.clone());
            Some(Arc::new(Reader {
                server,
                runtime,
                controller,
                namespace: id.1.namespace.to_string(),
                confined: vec![],
            }))
        };
        // Where the plugin converts nothing, the server would give the webhook its own version.
        let hooked = readers.keys().find(|kind| kind.same_objects(written) && !hooks.converts(written));
        let kind = hooked.filter(|_| !readers.contains_key(written)).unwrap_or(written).clone();
        let mut write = Write {
            operation,
            object: self.convert(object, &kind).await?,
            old_object: self.convert(old, &kind).await?,
            user: json!({"username": USER, "groups": ["system:authenticated"]}),
            dry_run: false,
            kind,
        };
        let admitted = hooks.admit(Export::Default, &write, &reader).await;
        let (defaulted, mut lines) = (admitted.map_err(|problem| failed(Export::Default, &problem))?.0, vec![]);
        leaves("", &patch_between(&write.object, &defaulted), &mut lines);
        lines.sort();
        self.admitted.extend(lines.iter().map(|line| format!("{}: default {line}", describe(id))));
        write.object = defaulted;
        if let Some(schema) = Schema::find(&write.kind, &self.crds).filter(|_| operation != Operation::Delete) {
            schema.admit(&mut write.object, false)?;
        }
        let admitted = hooks.admit(Export::Validate, &write, &reader).await;
        let (object, found) = admitted.map_err(|problem| failed(Export::Validate, &problem))?;
        if let Some(message) = found.refusal() {
            return Err(Flaw { pointer: pointer_of(&found.errors[0].field), message });
        }
        self.admitted.extend(found.warnings.iter().map(|warning| format!("{}: warning: {warning}", describe(id))));
        self.convert(object, &id.0).await
    }
}

fn failed(export: Export, problem: &Problem) -> Flaw {
    Flaw::new("", format_args!("{} failed: {problem}", export.name()))
}
