//! What becomes of an object that is written: which parts may change, who owns them, and what is refused.

use super::{
    document::Document,
    managers::{Managers, Writer},
    schema::{Admission, Flaw},
    shape::Shape,
};
use crate::{
    k8s::{json, kind::KindName},
    pass::desired::{check_metadata, fold_string_data},
};
use serde_json::Value;

/// The metadata that no write changes.
pub const SET_BY_SERVER: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub kind: &'a KindName,
    pub admission: Option<&'a dyn Admission>,
    /// The status is written only through its subresource.
    pub has_status: bool,
    /// An unknown field is refused rather than dropped.
    pub strict: bool,
}

impl<'a> Rules<'a> {
    pub fn shape(self) -> Shape<'a> {
        Shape::of(self.admission.and_then(Admission::schema))
    }

    pub fn admit(self, value: &mut Value) -> Result<(), Flaw> {
        check_metadata(&value["metadata"]).map_err(|why| Flaw::new("/metadata", why))?;
        for field in ["labels", "annotations"] {
            if let Some((key, _)) = json::members(&value["metadata"][field]).find(|(_, text)| !text.is_string()) {
                let key = json::escape(key);
                return Err(Flaw::new(&format!("/metadata/{field}/{key}"), "must be a string"));
            }
        }
        let owners = json::items(&value["metadata"]["ownerReferences"]);
        if owners.iter().filter(|owner| owner["controller"] == true).count() > 1 {
            return Err(Flaw::new("/metadata/ownerReferences", "only one reference can have controller set to true"));
        }
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|_, member| !json::is_empty(member));
        }
        fold_string_data(self.kind, value);
        let Some(admission) = self.admission else {
            json::drop_nulls(value);
            return Ok(());
        };
        admission.admit(value, self.strict)
    }

    /// The writer owns what it sent, before defaults.
    pub fn apply(self, live: &Document, writer: Writer, body: &Value) -> Result<Document, Flaw> {
        let mut managers = live.managers.clone();
        let mut value = managers.apply(writer, &live.value, body, self.shape());
        self.check_change(&live.value, &mut value)?;
        Ok(Document { value, managers })
    }

    /// The writer owns what differs, after defaults. `value` may bring `managedFields` of its own.
    pub fn update(self, live: &Document, writer: Writer, mut value: Value) -> Result<Document, Flaw> {
        let entries = value.get_mut("metadata").and_then(|metadata| json::take(metadata, "managedFields"));
        let mut managers = match entries.filter(|entries| !json::is_empty(entries)) {
            Some(entries) => Managers::read(&entries, &self.kind.api_version),
            None => live.managers.clone(),
        };
        if writer.subresource == Some("status") {
            let mut proposed = std::mem::replace(&mut value, live.value.clone());
            set(&mut value, "status", json::take(&mut proposed, "status"));
        } else if self.has_status {
            restore(&mut value, &live.value, "status");
        }
        self.check_change(&live.value, &mut value)?;
        managers.update(writer, &live.value, &value, self.shape());
        Ok(Document { value, managers })
    }

    fn check_change(self, before: &Value, after: &mut Value) -> Result<(), Flaw> {
        let (old, new) = (&before["metadata"], &after["metadata"]);
        if old["deletionTimestamp"].is_null() {
            if !new["deletionTimestamp"].is_null() {
                return Err(Flaw::new("/metadata/deletionTimestamp", "field is immutable"));
            }
        } else if json::items(&new["finalizers"]).iter().any(|name| !json::items(&old["finalizers"]).contains(name)) {
            let why = "no new finalizers can be added if the object is being deleted";
            return Err(Flaw::new("/metadata/finalizers", why));
        }
        if !new.is_object() {
            return Err(Flaw::new("/metadata", "must be an object"));
        }
        for field in ["name", "namespace"].into_iter().chain(SET_BY_SERVER) {
            restore(&mut after["metadata"], old, field);
        }
        self.admit(after)?;
        let is_content = |(key, _): &(&String, &Value)| *key != "metadata" && !(self.has_status && *key == "status");
        if let Some(generation) = old["generation"].as_i64()
            && json::members(before).filter(is_content).ne(json::members(after).filter(is_content))
        {
            after["metadata"]["generation"] = generation.saturating_add(1).into();
        }
        Ok(())
    }
}

fn restore(object: &mut Value, from: &Value, key: &str) {
    if object.get(key) != from.get(key) {
        set(object, key, from.get(key).cloned());
    }
}

fn set(object: &mut Value, key: &str, member: Option<Value>) {
    match (object.as_object_mut(), member) {
        (Some(members), Some(member)) => drop(members.insert(key.into(), member)),
        _ => drop(json::take(object, key)),
    }
}
