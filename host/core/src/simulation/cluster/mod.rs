//! The parts of an API server that a plan depends on, in memory.

mod fields;
mod managers;
mod requests;

use crate::{
    api::request::Method,
    cache::store::Change,
    k8s::{json, key::Key, kind::KindName, object::Object},
    pass::{
        desired::{check_metadata, fold_string_data},
        status::timestamp,
    },
};
use bytes::Bytes;
use managers::{Managers, Writer};
use serde::{Serialize, ser::SerializeMap};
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

/// What is wrong with an object, and where.
#[derive(Debug)]
pub struct Flaw {
    pub pointer: String,
    pub message: String,
}

impl Flaw {
    pub fn new(pointer: &str, why: impl std::fmt::Display) -> Self {
        let field = json::tokens(pointer).join(".");
        Self {
            pointer: pointer.into(),
            message: if field.is_empty() { why.to_string() } else { format!("{field}: {why}") },
        }
    }
}

/// What the server does with the objects of one kind: defaults, pruning and validation.
pub trait Admission: Send + Sync {
    /// With `strict`, an unknown field is refused rather than dropped.
    fn admit(&self, object: &mut Value, strict: bool) -> Result<(), Flaw>;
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
    value: Arc<Value>,
    managers: Managers,
    /// With its `managedFields`.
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
}

impl Cluster {
    pub fn new(schemas: BTreeMap<KindName, Box<dyn Admission>>, now_ms: u64) -> Self {
        // No object may have version 1, which a create names.
        Self { now_ms, schemas, revision: 1, ..Self::default() }
    }

    pub fn value(&self, id: &Id) -> Option<&Value> {
        self.objects.get(id).map(|stored| &*stored.value)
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
        let from_first = self.objects.range((kind.clone(), Key::default())..);
        from_first.take_while(move |((found, _), _)| found == kind).map(|(_, stored)| &stored.object)
    }

    /// The same for the same history, and different for a namesake of a deleted object.
    pub fn uid_for(&self, id: &Id) -> String {
        let uid = |life: usize| {
            let seed = format!("{}/{}/{life}", id.0.group(), describe(id));
            let hex = json::short_hash(&seed) + &json::short_hash(seed + "+");
            [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
        };
        (0..).map(uid).find(|uid| !self.gone.contains(uid.as_str())).unwrap_or_default()
    }

    pub fn generate_name(&mut self, prefix: &str) -> String {
        self.generated += 1;
        format!("{}{}", &prefix[..prefix.floor_char_boundary(58)], &json::short_hash(self.generated.to_string())[..5])
    }

    /// Adds an object as it stands, with its status and whatever server-set metadata it has.
    pub fn insert(&mut self, id: &Id, mut value: Value) -> Result<(), Flaw> {
        check_metadata(&value["metadata"]).map_err(|why| Flaw::new("/metadata", why))?;
        let managers = Managers::read(&json::remove(&mut value, "/metadata/managedFields").unwrap_or_default());
        let version = json::text(&value["metadata"]["resourceVersion"]).parse::<u64>().ok();
        // The server prunes a stored object as it reads it.
        let strict = version.is_none();
        self.identify(id, &mut value);
        self.admit(&id.0, &mut value, strict)?;
        let version = version.filter(|version| (2..u64::MAX / 2).contains(version)).unwrap_or(self.revision + 1);
        self.store(id, value, managers, version)
    }

    /// A merge patch that may reach the status too.
    pub fn merge(&mut self, id: &Id, writer: &str, patch: &Value) -> Result<(), Flaw> {
        let mut patch = patch.clone();
        let status = json::take(&mut patch, "status").map(|status| json!({"status": status}));
        for (subresource, patch) in [(None, Some(patch)), (Some("status"), status)] {
            let Some(patch) = patch else { continue };
            self.update(id, Writer { name: writer, subresource }, |object| json_patch::merge(object, &patch))?;
        }
        Ok(())
    }

    /// Records an object's fields as applied by a writer, as if it had made the object.
    pub fn attribute(&mut self, id: &Id, writer: &str, marks: &Value) -> Result<(), Flaw> {
        self.edit(id, true, |before, managers| {
            let mut object = before.clone();
            json_patch::merge(&mut object, marks);
            let mut fields = object.clone();
            for set_by_server in
                ["/status", "/spec/clusterIP", "/spec/clusterIPs", "/spec/nodeName", "/spec/volumeName"]
            {
                json::remove(&mut fields, set_by_server);
            }
            managers.apply(Writer { name: writer, subresource: None }, &object, &fields)
        })
    }

    /// Finalizers hold an object; grace periods do not.
    pub fn delete(&mut self, id: &Id) {
        let Some(Stored { object, value, managers, .. }) = self.objects.get(id) else { return };
        if object.finalizers.is_empty() {
            self.remove(id);
        } else if !object.terminating {
            let (mut value, managers) = (Value::clone(value), managers.clone());
            let generation = object.generation.map(|generation| generation.saturating_add(1));
            let mut marks = json!({
                "deletionTimestamp": timestamp(self.now_ms), "deletionGracePeriodSeconds": 0, "generation": generation,
            });
            json::drop_nulls(&mut marks);
            json::overlay(&mut value, json!({"metadata": marks}));
            // It was stored once, so it can be stored again.
            let _ = self.store(id, value, managers, self.revision + 1);
        }
    }

    /// Deletes the objects whose owners have all been deleted, and returns them.
    pub fn collect_garbage(&mut self) -> Vec<Id> {
        let is_garbage = |Stored { object, value, .. }: &Stored| {
            let owners = json::items(&value["metadata"]["ownerReferences"]);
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

    fn admit(&self, kind: &KindName, value: &mut Value, strict: bool) -> Result<(), Flaw> {
        check_metadata(&value["metadata"]).map_err(|why| Flaw::new("/metadata", why))?;
        for field in ["labels", "annotations"] {
            if let Some((key, _)) = json::members(&value["metadata"][field]).find(|(_, text)| !text.is_string()) {
                let key = json::escape(key);
                return Err(Flaw::new(&format!("/metadata/{field}/{key}"), "must be a string"));
            }
        }
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|_, member| !json::is_empty(member));
        }
        fold_string_data(kind, value);
        let Some(schema) = self.schemas.get(kind) else {
            json::drop_nulls(value);
            return Ok(());
        };
        schema.admit(value, strict)
    }

    fn update(&mut self, id: &Id, writer: Writer, change: impl FnOnce(&mut Value)) -> Result<(), Flaw> {
        self.edit(id, writer.subresource.is_none(), |before, managers| {
            let mut object = before.clone();
            change(&mut object);
            managers.update(writer, before, &object);
            object
        })
    }

    /// A change that leaves the object as it was makes no new version.
    fn edit(&mut self, id: &Id, strict: bool, change: impl FnOnce(&Value, &mut Managers) -> Value) -> Result<(), Flaw> {
        let Some(stored) = self.objects.get(id) else { return Ok(()) };
        let (before, mut managers) = (&*stored.value, stored.managers.clone());
        let mut after = change(before, &mut managers);
        for field in ["name", "namespace", "uid", "resourceVersion", "generation", "deletionTimestamp"] {
            match before["metadata"].get(field) {
                kept if kept == after["metadata"].get(field) => {}
                Some(kept) => json::overlay(&mut after, json!({"metadata": {field: kept}})),
                None => drop(json::remove(&mut after, &format!("/metadata/{field}"))),
            }
        }
        self.admit(&id.0, &mut after, strict)?;
        if after == *before && managers == stored.managers {
            return Ok(());
        }
        if stored.object.terminating
            && !stored.object.finalizers.is_empty()
            && after["metadata"]["finalizers"].is_null()
        {
            self.remove(id);
            return Ok(());
        }
        let is_content = |(key, _): &(&String, &Value)| !["metadata", "status"].contains(&key.as_str());
        if let Some(generation) = stored.object.generation
            && json::members(before).filter(is_content).ne(json::members(&after).filter(is_content))
        {
            json::overlay(&mut after, json!({"metadata": {"generation": generation.saturating_add(1)}}));
        }
        self.store(id, after, managers, self.revision + 1)
    }

    fn store(&mut self, id: &Id, mut value: Value, managers: Managers, version: u64) -> Result<(), Flaw> {
        let unreadable = |error: serde_json::Error| {
            // The position is one in text that the user never saw.
            Flaw::new("/metadata", error.to_string().split(" at line ").next().unwrap_or_default())
        };
        json::put(&mut value, "/metadata/resourceVersion", version.to_string().into());
        let text = serde_json::to_string(&Served(&value, managers.entries(&id.0.api_version))).map_err(unreadable)?;
        let object = Arc::new(Object::parse(&text, &id.0).map_err(unreadable)?);
        self.revision = version.max(self.revision + 1);
        let stored = Stored { object: object.clone(), value: value.into(), managers, text: text.into() };
        let old = self.objects.insert(id.clone(), stored).map(|old| old.object);
        self.changes.push((id.0.clone(), Change { old, new: Some(object) }, self.revision));
        Ok(())
    }
}

/// An object with its `managedFields`.
struct Served<'a, M>(&'a Value, M);

impl<M: Serialize> Serialize for Served<'_, M> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata<'a, M> {
            #[serde(flatten)]
            rest: &'a Value,
            managed_fields: &'a M,
        }
        let mut map = serializer.serialize_map(None)?;
        for (key, member) in json::members(self.0) {
            match key.as_str() {
                "metadata" => map.serialize_entry(key, &Metadata { rest: member, managed_fields: &self.1 })?,
                _ => map.serialize_entry(key, member)?,
            }
        }
        map.end()
    }
}
