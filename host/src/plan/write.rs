//! One request that a plan calls for, and the ways it can be refused.

use super::{
    contract::Verb,
    kind::{Kind, KindName},
    object::{Key, Object},
    ownership::Role,
};
use serde_json::{Value, json};
use std::{fmt, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Apply,
    MergePatch,
    JsonPatch,
    Post,
    Delete,
}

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
    /// For `Recreate`: the successor, which must pass a dry run before anything is deleted.
    pub replacement: Option<Value>,
    /// A patch that clears the way, should other writers' edits make this apply invalid.
    pub takeover: Option<Value>,
    /// Who seems to have undone an earlier write.
    pub rival: Option<String>,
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
            takeover: None,
            rival: None,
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

    /// The write to try when the server calls this one invalid. A mistake in a new spec gets none.
    pub fn remedy(&self, message: &str) -> Option<Self> {
        let edited =
            message.contains("Duplicate value") || (self.action == Action::Repair && !message.contains("immutable"));
        let patch = self.takeover.clone().filter(|_| edited)?;
        Some(Self::to(Action::Mark, &self.kind, self.before.as_ref()?, Method::MergePatch, patch))
    }

    pub fn failure(&self, class: Class, reason: &str, message: &str) -> Failure {
        let (kind, key) = (self.kind.name.clone(), self.key.clone());
        Failure { class, kind, key, verb: self.verb(), reason: reason.into(), message: message.into() }
    }
}

/// What a failure calls for, most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// The server will never accept this body.
    Invalid,
    /// The name is held by an object that is not this parent's.
    Conflict,
    NotServed,
    /// Refused for now, as by RBAC or a quota.
    Refused,
    /// It may or may not have happened.
    Unknown,
    /// The object changed since it was seen. Nothing is wrong; plan again.
    Stale,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub class: Class,
    pub kind: KindName,
    pub key: Key,
    pub verb: Verb,
    /// The API server's word for it.
    pub reason: String,
    pub message: String,
}

impl Failure {
    pub fn conflict(kind: &KindName, holder: &Object) -> Self {
        let whose = match &holder.controller {
            Some(owner) => format!("belongs to {} {}", owner.kind, owner.name),
            None => "is not this parent's".into(),
        };
        Self {
            class: Class::Conflict,
            kind: kind.clone(),
            key: holder.key.clone(),
            verb: Verb::Create,
            reason: "AlreadyExists".into(),
            message: format!("already exists and {whose}"),
        }
    }

    /// The entry in `rejected-writes`.
    pub fn for_guest(&self) -> Value {
        json!({
            "apiVersion": self.kind.api_version, "kind": self.kind.kind, "name": self.key.name,
            "verb": self.verb, "reason": self.reason, "message": self.message,
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.kind.kind, self.key, self.message)
    }
}
