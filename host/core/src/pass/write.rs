//! One request that a plan calls for.

use super::rewrites::Suspicion;
use crate::{
    access::ownership::Role,
    api::{
        failure::{Class, Failure},
        request::Method,
    },
    k8s::{
        drift::{Comparison, Difference},
        field_ownership::FieldOwnership,
        json,
        key::Key,
        kind::Kind,
        marks::HASH,
        object::Object,
        obstacles,
        quota::Usage,
    },
    spec::contract::Verb,
};
use serde_json::{Value, json};
use std::{fmt, sync::Arc};

/// Why a write is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Create,
    /// A create by `generateName`; the key holds the prefix.
    Generate,
    /// The desired object changed.
    Update,
    /// The live object drifted.
    Repair,
    /// The delete half of delete and create.
    Recreate,
    Delete,
    Adopt,
    Release,
    /// Only the host's own bookkeeping changes.
    Mark,
    /// One of the guest's `writes`.
    Write,
    Status,
    Finalizer,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

#[derive(Clone, Debug)]
pub struct Write {
    pub action: Action,
    pub kind: Arc<Kind>,
    pub key: Key,
    pub subresource: Option<String>,
    pub method: Method,
    pub body: Value,
    /// The object as the planner saw it.
    pub before: Option<Arc<Object>>,
    /// For `Recreate`: the successor, which must be known to be creatable before anything is deleted.
    pub replacement: Option<Value>,
    /// For `Recreate`: the quota that other children of this parent are about to take.
    pub promised: Usage,
    /// A JSON patch to send first, for what an apply cannot do.
    pub preparation: Option<Value>,
    /// Set if it may change nothing, since the server rewrites what it is sent.
    pub suspicion: Option<Box<Suspicion>>,
    /// Set if it is needed in any case, but what the server makes of it must be remembered.
    pub to_remember: Option<Box<Suspicion>>,
    /// Who seems to have undone an earlier write.
    pub rival: Option<String>,
    /// It changes a value that the rival set.
    pub contested: bool,
    /// One of the guest's applies, aimed at its own parent.
    pub decorates: bool,
}

impl Write {
    pub fn new(action: Action, kind: &Arc<Kind>, key: &Key, method: Method, body: Value) -> Self {
        let (kind, key) = (kind.clone(), key.clone());
        Self {
            action,
            kind,
            key,
            subresource: None,
            method,
            body,
            before: None,
            replacement: None,
            promised: Usage::default(),
            preparation: None,
            suspicion: None,
            to_remember: None,
            rival: None,
            contested: false,
            decorates: false,
        }
    }

    pub fn to(action: Action, kind: &Arc<Kind>, object: &Arc<Object>, method: Method, body: Value) -> Self {
        Self { before: Some(object.clone()), ..Self::new(action, kind, &object.key, method, body) }
    }

    /// Pins the version as well as the UID: the object may have been released or orphaned since it was seen.
    pub fn delete(action: Action, kind: &Arc<Kind>, object: &Arc<Object>) -> Self {
        let options = json!({"preconditions": object.pin(), "propagationPolicy": "Background"});
        Self::to(action, kind, object, Method::Delete, options)
    }

    pub fn role(&self) -> Role {
        match self.action {
            Action::Write if self.decorates => Role::Decoration,
            Action::Write => Role::Writes,
            Action::Status => Role::Status,
            Action::Finalizer => Role::Finalizer,
            _ => Role::Children,
        }
    }

    pub fn verb(&self) -> Verb {
        match self.method {
            _ if self.action == Action::Create => Verb::Create,
            Method::Apply => Verb::Apply,
            Method::MergePatch | Method::JsonPatch => Verb::Merge,
            Method::Post => Verb::Create,
            Method::Delete => Verb::Delete,
        }
    }

    /// Notes whose values it changes.
    pub fn against(self, differences: &[Difference], ownership: &FieldOwnership) -> Self {
        let owner = differences.iter().find_map(|difference| difference.rival.as_deref());
        Self { contested: owner.is_some(), rival: owner.or(ownership.last_writer()).map(Into::into), ..self }
    }

    pub fn is_to(&self, object: &Object) -> bool {
        self.before.as_ref().is_some_and(|target| target.uid == object.uid)
    }

    pub fn creates(&self) -> bool {
        self.action == Action::Create || (self.method == Method::Post && self.subresource.is_none())
    }

    pub fn failure(&self, class: Class, reason: &str, message: &str) -> Failure {
        let (kind, key) = (self.kind.name.clone(), self.key.clone());
        Failure { class, kind, key, verb: self.verb(), reason: reason.into(), message: message.into() }
    }
}

/// The fields that a write changes, the host's hash aside.
pub fn changed_fields(write: &Write) -> Vec<Difference> {
    let has_object = write.replacement.is_some() || matches!(write.method, Method::Apply | Method::MergePatch);
    let Some(before) = write.before.as_ref().filter(|_| has_object) else { return vec![] };
    let body = write.replacement.as_ref().unwrap_or(&write.body);
    let mut wanted = obstacles::content(body);
    json::remove(&mut wanted, &format!("/metadata/annotations/{}", json::escape(HASH)));
    if write.subresource.as_deref() == Some("status") {
        wanted["status"] = body["status"].clone();
    }
    let ownership = FieldOwnership::new(before, "", write.subresource.as_deref());
    Comparison::of(&write.kind.name).with_growing_lists().differences(&wanted, &before.value(), &ownership.owners())
}
