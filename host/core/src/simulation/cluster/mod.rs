//! The parts of an API server that a plan depends on, in memory.

mod document;
mod fields;
mod managers;
mod refusal;
mod requests;
mod rules;
mod schema;
mod shape;

pub use schema::{Admission, Flaw, Schema};

use crate::{
    api::request::Method,
    cache::store::Change,
    k8s::{json, key::Key, kind::KindName, object::Object},
    pass::{desired::check_metadata, status::timestamp},
};
use bytes::Bytes;
use document::Document;
use managers::{Managers, Writer};
use rules::{Rules, SET_BY_SERVER};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

pub type Id = (KindName, Key);

/// As in "ConfigMap default/a".
pub fn describe((kind, key): &Id) -> String {
    format!("{} {key}", kind.kind)
}

/// A request that the cluster carried out.
pub struct Record {
    pub method: Method,
    pub subresource: Option<String>,
    pub id: Id,
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
}

impl Record {
    pub fn changed(&self) -> bool {
        self.before.as_ref().map(|object| object.version) != self.after.as_ref().map(|object| object.version)
    }
}

#[derive(Clone)]
struct Stored {
    object: Arc<Object>,
    document: Document,
    text: Bytes,
}

#[derive(Default)]
pub struct Cluster {
    pub now_ms: u64,
    pub journal: Vec<Record>,
    /// For watches, each with its revision.
    pub changes: Vec<(KindName, Change, u64)>,
    objects: BTreeMap<Id, Stored>,
    schemas: BTreeMap<KindName, Box<dyn Admission>>,
    revision: u64,
    /// The UIDs of deleted objects. An owner that was never here is taken to exist.
    gone: HashSet<Box<str>>,
    generated: u64,
    uid_salt: &'static str,
}

impl Cluster {
    pub fn new(schemas: BTreeMap<KindName, Box<dyn Admission>>, now_ms: u64) -> Self {
        // No object may have version 1, which a create names.
        Self { now_ms, schemas, revision: 1, ..Self::default() }
    }

    pub fn value(&self, id: &Id) -> Option<&Value> {
        self.objects.get(id).map(|stored| &stored.document.value)
    }

    /// Grows with every change.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn get(&self, id: &Id) -> Option<&Arc<Object>> {
        self.objects.get(id).map(|stored| &stored.object)
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (&Id, &Arc<Object>)> {
        self.objects.iter().map(|(id, stored)| (id, &stored.object))
    }

    /// Sorted by key.
    pub fn of_kind<'a>(&'a self, kind: &'a KindName) -> impl Iterator<Item = &'a Arc<Object>> {
        self.stored_of_kind(kind).map(|stored| &stored.object)
    }

    fn stored_of_kind<'a>(&'a self, kind: &'a KindName) -> impl Iterator<Item = &'a Stored> {
        let from_first = self.objects.range((kind.clone(), Key::default())..);
        from_first.take_while(move |((found, _), _)| found == kind).map(|(_, stored)| stored)
    }

    /// The same for the same history, and different for a namesake of a deleted object.
    pub fn uid_for(&self, id: &Id) -> String {
        let uid = |life: usize| {
            let seed = format!("{}/{}/{life}{}", id.0.group(), describe(id), self.uid_salt);
            let hex = json::short_hash(&seed) + &json::short_hash(seed + "+");
            [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
        };
        (0..).map(uid).find(|uid| !self.gone.contains(uid.as_str())).unwrap_or_default()
    }

    pub fn generate_name(&mut self, prefix: &str) -> String {
        let name = self.next_name(prefix);
        self.generated += 1;
        name
    }

    fn next_name(&self, prefix: &str) -> String {
        let suffix = json::short_hash((self.generated + 1).to_string());
        [&prefix[..prefix.floor_char_boundary(58)], &suffix[..5]].concat()
    }

    /// Adds an object as it stands, with its status and whatever server-set metadata it has.
    pub fn insert(&mut self, id: &Id, mut value: Value) -> Result<(), Flaw> {
        check_metadata(&value["metadata"]).map_err(|why| Flaw::new("/metadata", why))?;
        let entries = json::remove(&mut value, "/metadata/managedFields").unwrap_or_default();
        let version = json::text(&value["metadata"]["resourceVersion"]).parse::<u64>().ok();
        self.identify(id, &mut value);
        // The server prunes a stored object as it reads it.
        Rules { strict: version.is_none(), ..self.rules(&id.0) }.admit(&mut value)?;
        let version = version.filter(|version| (2..u64::MAX / 2).contains(version)).unwrap_or(self.revision + 1);
        self.store(id, Document { value, managers: Managers::read(&entries, &id.0.api_version) }, version).map(drop)
    }

    /// A merge patch that may reach the status too, and has no preconditions.
    pub fn merge(&mut self, id: &Id, writer: &str, patch: &Value) -> Result<(), Flaw> {
        let mut patch = patch.clone();
        if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| !SET_BY_SERVER.contains(&field.as_str()));
        }
        let status = json::take(&mut patch, "status").map(|status| json!({"status": status}));
        for (subresource, patch) in [(None, Some(patch)), (Some("status"), status)] {
            let Some(patch) = patch else { continue };
            self.edit(id, |rules, live| {
                let mut value = live.value.clone();
                json_patch::merge(&mut value, &patch);
                Rules { strict: subresource.is_none(), ..rules }.update(
                    live,
                    Writer { name: writer, subresource },
                    value,
                )
            })?;
        }
        Ok(())
    }

    /// Records an object's fields as applied by a writer, as if it had made the object.
    pub fn attribute(&mut self, id: &Id, writer: &str, marks: &Value) -> Result<(), Flaw> {
        self.edit(id, |rules, live| {
            let mut marked = live.clone();
            json_patch::merge(&mut marked.value, marks);
            let mut fields = marked.value.clone();
            for set_by_server in
                ["/status", "/spec/clusterIP", "/spec/clusterIPs", "/spec/nodeName", "/spec/volumeName"]
            {
                json::remove(&mut fields, set_by_server);
            }
            rules.apply(&marked, Writer { name: writer, subresource: None }, &fields)
        })
    }

    /// Finalizers hold an object; grace periods do not.
    pub fn delete(&mut self, id: &Id) {
        let Some(live) = self.objects.get(id) else { return };
        if live.object.finalizers.is_empty() {
            self.remove(id);
        } else if !live.object.terminating {
            // It was stored once, so it can be stored again.
            let _ = self.put(id, self.terminating(live));
        }
    }

    /// From here on, UIDs and versions are other than they would have been.
    pub fn perturb(&mut self) {
        self.uid_salt = "+";
        self.revision += 1_000;
    }

    /// Gives an object another UID, as when it is deleted and made again from a copy.
    pub fn remake(&mut self, id: &Id) {
        let Some(mut document) = self.objects.get(id).map(|stored| stored.document.clone()) else { return };
        self.remove(id);
        document.value["metadata"]["uid"] = self.uid_for(id).into();
        // It was stored once, so it can be stored again.
        let _ = self.put(id, document);
    }

    /// Deletes the objects whose owners have all been deleted, and returns them.
    pub fn collect_garbage(&mut self) -> Vec<Id> {
        let is_garbage = |Stored { object, document, .. }: &Stored| {
            let owners = json::items(&document.value["metadata"]["ownerReferences"]);
            !object.terminating
                && !owners.is_empty()
                && owners.iter().all(|owner| self.gone.contains(json::text(&owner["uid"])))
        };
        let garbage = self.objects.iter().filter(|(_, stored)| !self.gone.is_empty() && is_garbage(stored));
        let garbage: Vec<_> = garbage.map(|(id, _)| id.clone()).collect();
        garbage.iter().for_each(|id| self.delete(id));
        garbage
    }

    fn remove(&mut self, id: &Id) {
        let old = self.objects.remove(id).map(|stored| stored.object);
        self.gone.extend(old.as_ref().map(|old| old.uid.clone()));
        self.revision += 1;
        self.changes.push((id.0.clone(), Change { old, new: None }, self.revision));
    }

    /// Fills in the metadata that the server sets on a create.
    fn identify(&self, id: &Id, value: &mut Value) {
        let (kind, key) = id;
        let has_generation = !kind.is_built_in() || (value.get("spec").is_some() && kind.kind != "Service");
        let mut metadata = json!({
            "uid": self.uid_for(id), "creationTimestamp": timestamp(self.now_ms), "generation": has_generation.then_some(1),
        });
        let mut given = json::take(value, "metadata").filter(Value::is_object).unwrap_or_else(json::empty_object);
        json::drop_nulls(&mut given);
        json::overlay(&mut metadata, given);
        let namespace = Some(&key.namespace).filter(|namespace| !namespace.is_empty());
        json::overlay(&mut metadata, json!({"name": key.name, "namespace": namespace}));
        json::drop_nulls(&mut metadata);
        json::overlay(value, json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}));
    }

    fn terminating(&self, live: &Stored) -> Document {
        let mut document = live.document.clone();
        let metadata = &mut document.value["metadata"];
        metadata["deletionTimestamp"] = timestamp(self.now_ms).into();
        metadata["deletionGracePeriodSeconds"] = 0.into();
        if let Some(generation) = live.object.generation {
            metadata["generation"] = generation.saturating_add(1).into();
        }
        document
    }

    fn rules<'a>(&'a self, kind: &'a KindName) -> Rules<'a> {
        Rules { kind, admission: self.schemas.get(kind).map(Box::as_ref), has_status: true, strict: true }
    }

    /// A change that leaves the object as it was makes no new version.
    fn edit(&mut self, id: &Id, change: impl FnOnce(Rules, &Document) -> Result<Document, Flaw>) -> Result<(), Flaw> {
        let Some(live) = self.objects.get(id) else { return Ok(()) };
        let document = change(self.rules(&id.0), &live.document)?;
        if document == live.document { Ok(()) } else { self.put(id, document).map(drop) }
    }

    /// Stores a new version, or removes a terminating object along with its last finalizer. Returns the reply.
    fn put(&mut self, id: &Id, document: Document) -> Result<Bytes, Flaw> {
        let is_held = |live: &Arc<Object>| live.terminating && !live.finalizers.is_empty();
        if document.value["metadata"]["finalizers"].is_null() && self.get(id).is_some_and(is_held) {
            self.remove(id);
            return Ok(document.to_text().into());
        }
        self.store(id, document, self.revision + 1)
    }

    fn store(&mut self, id: &Id, mut document: Document, version: u64) -> Result<Bytes, Flaw> {
        document.value["metadata"]["resourceVersion"] = version.to_string().into();
        let text = document.to_text();
        let object = Arc::new(Object::parse(&text, &id.0).map_err(|error| {
            // The position is one in text that the user never saw.
            Flaw::new("/metadata", error.to_string().split(" at line ").next().unwrap_or_default())
        })?);
        self.revision = version.max(self.revision + 1);
        let text = Bytes::from(text);
        let stored = Stored { object: object.clone(), document, text: text.clone() };
        let old = self.objects.insert(id.clone(), stored).map(|old| old.object);
        self.changes.push((id.0.clone(), Change { old, new: Some(object) }, self.revision));
        Ok(text)
    }
}
