//! Answers requests, and refuses them as the API server would.

use super::{
    Cluster, Flaw, Id, Record,
    managers::{Managers, Writer},
};
use crate::{
    api::{
        error::ApiError,
        request::{Method, Request, WriteRequest},
    },
    k8s::{json, key::Key, kind::Kind, object::Object},
};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

const SUCCESS: &[u8] = br#"{"kind":"Status","status":"Success"}"#;

impl From<Flaw> for ApiError {
    fn from(flaw: Flaw) -> Self {
        Self::rejected(422, "Invalid", &flaw.message)
    }
}

fn not_found(kind: &Kind, key: &Key) -> ApiError {
    ApiError::rejected(404, "NotFound", &format!("{} {:?} not found", kind.plural, key.name))
}

fn conflict(WriteRequest { kind, key, .. }: &WriteRequest) -> ApiError {
    let message =
        format!("Operation cannot be fulfilled on {} {:?}: the object has been modified", kind.plural, key.name);
    ApiError::rejected(409, "Conflict", &message)
}

impl Cluster {
    /// A write that it accepts goes in the journal.
    pub fn handle(&mut self, request: &Request) -> Result<Bytes, ApiError> {
        match request {
            Request::Get(kind, key) => {
                let stored = self.objects.get(&(kind.name.clone(), (*key).clone()));
                stored.map(|stored| stored.text.clone()).ok_or_else(|| not_found(kind, key))
            }
            Request::List(selection, _) => {
                let selected = self.objects.iter().filter(|((kind, _), _)| *kind == selection.kind.name);
                let selected = selected.filter(|(_, stored)| selection.includes(&stored.object));
                let items: Vec<_> = selected.map(|(_, stored)| &stored.text[..]).collect();
                let head = format!(r#"{{"metadata":{{"resourceVersion":"{}"}},"items":["#, self.revision);
                Ok([head.as_bytes(), &items.join(&b','), b"]}"].concat().into())
            }
            Request::Write(request) => self.write(request),
        }
    }

    fn write(&mut self, request: &WriteRequest) -> Result<Bytes, ApiError> {
        let WriteRequest { method, kind, key, subresource, body, dry_run, .. } = *request;
        let generated = self.generated;
        let key = match (method, subresource, &body["metadata"]) {
            (Method::Post, None, metadata) => match metadata["name"].as_str() {
                Some(name) => Key::new(&key.namespace, name),
                None => Key::new(&key.namespace, &self.generate_name(json::text(&metadata["generateName"]))),
            },
            _ => key.clone(),
        };
        let id = (kind.name.clone(), key);
        let (before, revision, changes) = (self.objects.get(&id).cloned(), self.revision, self.changes.len());
        let result = self.carry_out(&id, &WriteRequest { key: &id.1, ..*request });
        let after = self.objects.get(&id);
        let reply = match (after, &before) {
            (Some(after), _) if matches!(subresource, None | Some("status")) => after.text.clone(),
            // Its last finalizer is gone, and so is it.
            (None, Some(last)) if method != Method::Delete && subresource.is_none() => {
                let mut value = Value::clone(&last.value);
                json::remove(&mut value, "/metadata/finalizers");
                json::to_bytes(&value).into()
            }
            _ => Bytes::from_static(SUCCESS),
        };
        if dry_run {
            (self.revision, self.generated) = (revision, generated);
            self.changes.truncate(changes);

            match before {
                Some(before) => {
                    self.gone.remove(&before.object.uid);
                    self.objects.insert(id, before)
                }
                None => self.objects.remove(&id),
            };
        } else if result.is_ok() {
            let (before, after) = (before.map(|before| before.object), after.map(|after| after.object.clone()));
            self.journal.push(Record { method, subresource: subresource.map(Into::into), id, before, after });
        }
        result.map(|()| reply)
    }

    fn carry_out(&mut self, id: &Id, request: &WriteRequest) -> Result<(), ApiError> {
        let WriteRequest { method, kind, key, subresource, body, manager, .. } = *request;
        let writer = Writer { name: manager, subresource };
        let pin = &body[if method == Method::Delete { "preconditions" } else { "metadata" }];
        match (self.get(id), method, subresource) {
            (Some(_), Method::Post, None) => {
                self.admit(&id.0, &mut within(None, body), true)?;
                Err(ApiError::rejected(409, "AlreadyExists", &format!("{} {:?} already exists", kind.plural, key.name)))
            }
            (Some(live), ..) if !meets(pin, live) => Err(conflict(request)),
            (Some(_), Method::JsonPatch, _) => self.patch(id, writer, request),
            (Some(_), ..) => Ok(self.change(id, writer, method, body)?),
            (None, Method::Apply, None) if !pin["uid"].is_null() => Err(conflict(request)),
            (None, Method::Apply | Method::Post, None) => Ok(self.create(id, writer, method, body)?),
            (None, ..) => Err(not_found(kind, key)),
        }
    }

    fn create(&mut self, id: &Id, writer: Writer, method: Method, body: &Value) -> Result<(), Flaw> {
        let (mut object, mut managers) = (within(None, body), Managers::default());
        if method == Method::Apply {
            object = managers.apply(writer, &json::empty_object(), &object);
        } else {
            managers.update(writer, &json::empty_object(), &object);
        }
        json::remove(&mut object, "/metadata/uid");
        self.identify(id, &mut object);
        self.admit(&id.0, &mut object, true)?;
        self.store(id, object, managers, self.revision + 1)
    }

    fn change(&mut self, id: &Id, writer: Writer, method: Method, body: &Value) -> Result<(), Flaw> {
        let body = within(writer.subresource, body);
        match (method, writer.subresource) {
            (Method::Delete, None) | (Method::Post, Some("eviction")) => {
                self.delete(id);
                Ok(())
            }
            (Method::Apply, None | Some("status" | "scale")) => {
                self.edit(id, true, |before, managers| managers.apply(writer, before, &body))
            }
            (Method::MergePatch, None | Some("status" | "scale")) | (Method::Post, Some("binding")) => {
                self.update(id, writer, |object| json_patch::merge(object, &body))
            }
            _ => Ok(()),
        }
    }

    fn patch(&mut self, id: &Id, writer: Writer, request: &WriteRequest) -> Result<(), ApiError> {
        let invalid = |error: &dyn std::fmt::Display| Flaw::new("", error);
        let mut patch = json_patch::Patch::deserialize(request.body).map_err(|error| invalid(&error))?;
        // Those work around faults of the server that this one does not have.
        patch.0.retain(|operation| !operation.path().as_str().starts_with("/metadata/managedFields"));
        let mut patched = self.value(id).cloned().unwrap_or_default();
        json_patch::patch(&mut patched, &patch).map_err(|error| invalid(&error))?;
        if self.get(id).is_some_and(|live| !meets(&patched["metadata"], live)) {
            return Err(conflict(request));
        }
        Ok(self.update(id, writer, |object| *object = patched)?)
    }
}

fn meets(pin: &Value, live: &Object) -> bool {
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
