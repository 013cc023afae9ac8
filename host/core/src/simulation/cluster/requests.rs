//! Answers requests, and refuses them as the API server would.

use super::{
    Cluster, Id, Record, Stored,
    document::Document,
    managers::{Managers, Writer},
    refusal,
    rules::{Rules, SET_BY_SERVER},
    schema::Flaw,
};
use crate::{
    api::{
        error::ApiError,
        request::{Method, Request, Selection, WriteRequest},
    },
    k8s::{json, key::Key, object::Object},
};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use std::borrow::Cow;

const SUCCESS: &[u8] = br#"{"kind":"Status","status":"Success"}"#;

/// What a write does, unless it is a dry run.
enum Effect {
    Nothing,
    Put(Document),
    Remove,
}

impl Cluster {
    /// A write that it accepts goes in the journal.
    pub fn handle(&mut self, request: &Request) -> Result<Bytes, ApiError> {
        match request {
            Request::Get(kind, key) => {
                let stored = self.objects.get(&(kind.name.clone(), (*key).clone()));
                stored.map(|stored| stored.text.clone()).ok_or_else(|| refusal::not_found(kind, key))
            }
            Request::List(selection, _) => Ok(self.list(selection)),
            Request::Write(request) => self.write(request),
        }
    }

    fn list(&self, selection: &Selection) -> Bytes {
        let selected = self.stored_of_kind(&selection.kind.name).filter(|stored| selection.includes(&stored.object));
        let items: Vec<_> = selected.map(|stored| &stored.text[..]).collect();
        let head = format!(r#"{{"metadata":{{"resourceVersion":"{}"}},"items":["#, self.revision);
        [head.as_bytes(), &items.join(&b','), b"]}"].concat().into()
    }

    fn write(&mut self, request: &WriteRequest) -> Result<Bytes, ApiError> {
        let WriteRequest { method, subresource, .. } = *request;
        let id = (request.kind.name.clone(), self.target(request)?);
        let effect = self.decide(&id, &WriteRequest { key: &id.1, ..*request })?;
        let is_dry_run = match method {
            Method::Delete => !json::is_empty(&request.body["dryRun"]),
            _ => request.dry_run,
        };
        let before = self.get(&id).cloned();
        let reply = match effect {
            Effect::Nothing => self.objects.get(&id).map(|stored| stored.text.clone()),
            Effect::Put(document) if is_dry_run => Some(document.to_text().into()),
            Effect::Put(document) => Some(self.put(&id, document)?),
            Effect::Remove => {
                if !is_dry_run {
                    self.remove(&id);
                }
                None
            }
        };
        if !is_dry_run {
            let after = self.get(&id).cloned();
            self.journal.push(Record { method, subresource: subresource.map(Into::into), id, before, after });
        }
        Ok(reply.filter(|_| matches!(subresource, None | Some("status"))).unwrap_or(Bytes::from_static(SUCCESS)))
    }

    fn target(&mut self, request: &WriteRequest) -> Result<Key, Flaw> {
        if request.method != Method::Post || request.subresource.is_some() {
            return Ok(request.key.clone());
        }
        let name = match ["name", "generateName"].map(|field| json::text(&request.body["metadata"][field])) {
            ["", ""] => return Err(Flaw::new("/metadata/name", "name or generateName is required")),
            ["", prefix] if request.dry_run => self.next_name(prefix),
            ["", prefix] => self.generate_name(prefix),
            [name, _] => name.into(),
        };
        Ok(Key { namespace: request.key.namespace.clone(), name: name.into() })
    }

    fn decide(&self, id: &Id, request: &WriteRequest) -> Result<Effect, ApiError> {
        let WriteRequest { method, kind, key, subresource, body, .. } = *request;
        let strict = request.strict || method == Method::Apply;
        let rules = Rules { has_status: kind.has_status, strict, ..self.rules(&id.0) };
        match (self.objects.get(id), method, subresource) {
            (_, _, Some("status")) if !kind.has_status => Err(refusal::not_found(kind, key)),
            (_, Method::Post, None) if !json::text(&body["metadata"]["resourceVersion"]).is_empty() => {
                Err(ApiError::rejected(
                    500,
                    "InternalServerError",
                    "resourceVersion should not be set on objects to be created",
                ))
            }
            (Some(_), Method::Post, None) => self.create(id, rules, request).and(Err(refusal::exists(request))),
            (None, Method::Apply, None) if !json::text(&body["metadata"]["uid"]).is_empty() => {
                Err(refusal::conflict(request, "uid mismatch: no existing object was found"))
            }
            (None, Method::Apply | Method::Post, None) => self.create(id, rules, request).map(Effect::Put),
            (None, ..) => Err(refusal::not_found(kind, key)),
            (Some(live), Method::Delete, None) => self.deletion(live, request, body),
            (Some(live), Method::Post, Some("eviction")) => self.deletion(live, request, &body["deleteOptions"]),
            (Some(live), Method::Post, Some("binding"))
            | (Some(live), Method::Apply | Method::MergePatch | Method::JsonPatch, None | Some("status" | "scale")) => {
                let document = change(live, rules, request)?;
                Ok(if document == live.document { Effect::Nothing } else { Effect::Put(document) })
            }
            (Some(live), ..) => check_pin(&body["metadata"], &live.object, request).map(|()| Effect::Nothing),
        }
    }

    fn create(&self, id: &Id, rules: Rules, request: &WriteRequest) -> Result<Document, ApiError> {
        let (writer, mut managers) = (Writer { name: request.manager, subresource: None }, Managers::default());
        let nothing = json!({"apiVersion": id.0.api_version});
        let mut value = content(request).into_owned();
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| field != "managedFields" && !SET_BY_SERVER.contains(&field.as_str()));
        }
        if request.method == Method::Apply {
            value = managers.apply(writer, &nothing, &value, rules.shape());
        }
        self.identify(id, &mut value);
        rules.admit(&mut value)?;
        if request.method != Method::Apply {
            managers.update(writer, &nothing, &value, rules.shape());
        }
        Ok(Document { value, managers })
    }

    fn deletion(&self, live: &Stored, request: &WriteRequest, options: &Value) -> Result<Effect, ApiError> {
        check_pin(&options["preconditions"], &live.object, request)?;
        Ok(match &live.object {
            object if object.finalizers.is_empty() => Effect::Remove,
            object if object.terminating => Effect::Nothing,
            _ => Effect::Put(self.terminating(live)),
        })
    }
}

fn change(live: &Stored, rules: Rules, request: &WriteRequest) -> Result<Document, ApiError> {
    let Stored { document, object, .. } = live;
    let writer = Writer { name: request.manager, subresource: request.subresource };
    if request.method == Method::JsonPatch {
        let patched = patched(document, request.body)?;
        check_pin(&patched["metadata"], object, request)?;
        return Ok(rules.update(document, writer, patched)?);
    }
    check_pin(&request.body["metadata"], object, request)?;
    if request.method == Method::Apply {
        return Ok(rules.apply(document, writer, &content(request))?);
    }
    if request.subresource == Some("binding") && !json::text(&document.value["spec"]["nodeName"]).is_empty() {
        return Err(refusal::conflict(request, "it is already assigned to a node"));
    }
    let mut merged = document.value.clone();
    json_patch::merge(&mut merged, &content(request));
    Ok(rules.update(document, writer, merged)?)
}

fn patched(document: &Document, operations: &Value) -> Result<Value, Flaw> {
    let invalid = |error: &dyn std::fmt::Display| Flaw::new("", error);
    let patch = json_patch::Patch::deserialize(operations).map_err(|error| invalid(&error))?;
    let edits_owners = patch.iter().any(|operation| operation.path().as_str().starts_with("/metadata/managedFields"));
    let mut value = if edits_owners { json!(document) } else { document.value.clone() };
    json_patch::patch_unsafe(&mut value, &patch).map_err(|error| invalid(&error))?;
    Ok(value)
}

/// Refuses a request that is meant for another object, or for another version of this one.
fn check_pin(pin: &Value, live: &Object, request: &WriteRequest) -> Result<(), ApiError> {
    let differs = |field: &str, actual: &str| ![actual, ""].contains(&json::text(&pin[field]));
    if differs("name", &live.key.name) {
        return Err(ApiError::rejected(400, "BadRequest", "the name of the object does not match the name on the URL"));
    } else if differs("resourceVersion", &live.version.to_string()) {
        return Err(refusal::conflict(request, "the object has been modified"));
    } else if !differs("uid", &live.uid) {
        return Ok(());
    }
    match request.subresource {
        // For a custom resource the server takes nothing from the request but the status and the version.
        Some("status") if !request.kind.name.is_built_in() => Ok(()),
        None | Some("status") if request.method != Method::Delete => Err(refusal::other_uid()),
        _ => Err(refusal::conflict(request, "the UID in the precondition does not match")),
    }
}

/// The part of the object that a request's body sets.
fn content<'a>(request: &WriteRequest<'a>) -> Cow<'a, Value> {
    let only = |path: &[&str], value: Option<&Value>| match value {
        Some(value) => path.iter().rev().fold(value.clone(), |below, key| Value::from_iter([(*key, below)])),
        None => json::empty_object(),
    };
    let body = request.body;
    Cow::Owned(match request.subresource {
        Some("status") => only(&["status"], body.get("status")),
        Some("scale") => only(&["spec", "replicas"], body.pointer("/spec/replicas")),
        Some("binding") => only(&["spec", "nodeName"], body.pointer("/target/name")),
        _ if request.kind.has_status && body.get("status").is_some() => {
            let mut body = body.clone();
            json::take(&mut body, "status");
            body
        }
        _ => return Cow::Borrowed(body),
    })
}
