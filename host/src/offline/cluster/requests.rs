//! Carries out a plan's writes, and refuses them as the API server would.

use super::{Cluster, Id, Record, Writer, managers::Managers};
use crate::offline::schema::Flaw;
use serde_json::{Value, json};
use windlass_core::{
    access::ownership::Identity,
    api::failure::{Class, Failure},
    k8s::{json, key::Key, object::Object},
    pass::write::{Action, Method, Write},
};

impl Cluster {
    /// What it accepts goes in the journal.
    pub fn write(&mut self, identity: &Identity, write: Write) -> Result<(), Box<Failure>> {
        let mut id = (write.kind.name.clone(), write.key.clone());
        if write.action == Action::Generate {
            id.1 = Key::new(&id.1.namespace, &self.generate_name(&id.1.name));
        }
        let before = self.get(&id).cloned();
        let manager = identity.manager(write.role());
        let writer = Writer { name: &manager, subresource: write.subresource.as_deref() };
        let creates = write.creates();
        let result = match &before {
            None if creates => self.create(&id, writer, &write),
            Some(holder) if creates => return Err(Failure::conflict(&id.0, holder).into()),
            Some(live) if meets_preconditions(&write, live) => self.change(&id, writer, &write),
            _ => return Err(write.failure(Class::Stale, "Conflict", "the object has changed").into()),
        };
        result.map_err(|flaw| write.failure(Class::Invalid, "Invalid", &flaw.message))?;
        self.journal.push(Record { after: self.get(&id).cloned(), write, id, before });
        Ok(())
    }

    fn create(&mut self, id: &Id, writer: Writer, write: &Write) -> Result<(), Flaw> {
        let (mut object, mut managers) = (json::empty_object(), Managers::default());
        let body = within(None, &write.body);
        if write.method == Method::Apply {
            managers.apply(writer, &mut object, &body);
        } else {
            managers.update(writer, &object, &body);
            object = body;
        }
        json::remove(&mut object, "/metadata/uid");
        self.identify(id, &mut object);
        self.admit(&id.0, &mut object, true)?;
        self.store(id, object, managers, self.revision + 1)
    }

    fn change(&mut self, id: &Id, writer: Writer, write: &Write) -> Result<(), Flaw> {
        let body = within(writer.subresource, &write.body);
        match (write.method, writer.subresource) {
            (Method::Delete, None) | (Method::Post, Some("eviction")) => {
                if let Some(replacement) = &write.replacement {
                    self.admit(&id.0, &mut replacement.clone(), true)?;
                }
                self.delete(id);
                Ok(())
            }
            (Method::Apply, None | Some("status" | "scale")) => {
                if let Some(preparation) = &write.preparation {
                    self.patch(id, writer, preparation)?;
                }
                self.edit(id, true, |object, managers| managers.apply(writer, object, &body))
            }
            (Method::MergePatch, None | Some("status" | "scale")) | (Method::Post, Some("binding")) => {
                self.update(id, writer, |object| json_patch::merge(object, &body))
            }
            (Method::JsonPatch, _) => self.patch(id, writer, &write.body),
            _ => Ok(()),
        }
    }

    fn patch(&mut self, id: &Id, writer: Writer, operations: &Value) -> Result<(), Flaw> {
        let invalid = |error: &dyn std::fmt::Display| Flaw::new("", error);
        let mut patch: json_patch::Patch =
            serde_json::from_value(operations.clone()).map_err(|error| invalid(&error))?;
        // Those work around faults of the server that this one does not have.
        patch.0.retain(|operation| !operation.path().as_str().starts_with("/metadata/managedFields"));
        let mut patched = self.get(id).map(|live| live.value()).unwrap_or_default();
        json_patch::patch(&mut patched, &patch).map_err(|error| invalid(&error))?;
        self.update(id, writer, |object| *object = patched)
    }
}

fn meets_preconditions(write: &Write, live: &Object) -> bool {
    let pin = &write.body[if write.method == Method::Delete { "preconditions" } else { "metadata" }];
    let holds = |field: &str, actual: &str| pin[field].as_str().is_none_or(|pinned| pinned == actual);
    holds("uid", &live.uid) && holds("resourceVersion", &live.version.to_string())
}

/// The part of the object that a body sets, when it is sent to this subresource.
fn within(subresource: Option<&str>, body: &Value) -> Value {
    let only = |path: &[&str], value: Option<&Value>| match value {
        Some(value) => path.iter().rev().fold(value.clone(), |below, key| json!({*key: below})),
        None => json::empty_object(),
    };
    match subresource {
        Some("status") => only(&["status"], body.get("status")),
        Some("scale") => only(&["spec", "replicas"], body.pointer("/spec/replicas")),
        Some("binding") => only(&["spec", "nodeName"], body.pointer("/target/name")),
        _ => {
            let mut body = body.clone();
            json::take(&mut body, "status");
            body
        }
    }
}
