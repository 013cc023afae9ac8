//! Why a write was not made, and whose doing that is.

use crate::{
    access::ownership::{Owner, sealed_parent},
    k8s::{json, key::Key, kind::KindName, object::Object},
    spec::contract::{Problem, Verb},
};
use serde_json::{Value, json};
use std::fmt;

/// Most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// The server will never accept this body.
    Invalid,
    /// It will not let another writer's edit be undone.
    Irreversible,
    /// A child that is no longer wanted holds what this one needs.
    InTheWay,
    /// A generated secret is gone, and what it guards is not.
    Lost,
    /// The name is held by an object that is not this parent's.
    Conflict,
    NotServed,
    /// By RBAC.
    Forbidden,
    AdmissionDenied,
    Quota,
    Namespace,
    /// For some other reason.
    Refused,
    // From here on, it says nothing about the plugin.
    AdmissionUnavailable,
    ServerError,
    Unreachable,
    // From here on, it is normal for a moment, and is reported only if it lasts.
    /// Another party's finalizer holds a child that must go first.
    Held,
    Throttled,
    /// The object changed since it was seen.
    Stale,
}

impl Class {
    const ALL: [Self; 17] = {
        use Class::*;
        [
            Invalid,
            Irreversible,
            InTheWay,
            Lost,
            Conflict,
            NotServed,
            Forbidden,
            AdmissionDenied,
            Quota,
            Namespace,
            Refused,
            AdmissionUnavailable,
            ServerError,
            Unreachable,
            Held,
            Throttled,
            Stale,
        ]
    };

    /// The reason in conditions and Events, and the remedy where the failure's own message gives none.
    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Invalid => ("ChildInvalid", "Correct the parent's spec or the plugin"),
            Self::Irreversible => {
                ("ChildInvalid", "Ask for the value that it has now, yield the field, or delete the child")
            }
            Self::InTheWay => ("ChildInTheWay", ""),
            Self::Lost => ("SecretLost", "Restore it, or delete all that it guards to start afresh"),
            Self::Conflict => {
                ("ChildConflict", "Give the child another name, or remove that object if nothing needs it")
            }
            Self::NotServed => ("KindNotServed", "Install its CRD"),
            Self::Forbidden => {
                ("Forbidden", "Give that user the permission; `windlass inspect --rbac` prints the roles")
            }
            Self::AdmissionDenied => ("AdmissionDenied", "Change the parent's spec or the cluster's policy"),
            Self::Quota => ("QuotaExceeded", "Raise the ResourceQuota, or ask for less"),
            Self::Namespace => ("NamespaceUnavailable", "Create the namespace, or choose another"),
            Self::Refused | Self::ServerError => ("WriteFailed", "It is tried again; see the API server's log"),
            Self::AdmissionUnavailable => ("AdmissionUnavailable", "Repair or remove that webhook"),
            Self::Unreachable => ("ServerUnreachable", "Check the API server and the network to it"),
            Self::Held => ("DeletionBlocked", "See the controller that owns the finalizer, or remove the finalizer"),
            Self::Throttled => ("Throttled", "It is tried again when the server allows; see its flow control"),
            Self::Stale => ("WriteConflict", "Check that the resource exists, and what else keeps changing the object"),
        }
    }

    pub fn reason(self) -> &'static str {
        self.wording().0
    }

    pub fn of_reason(reason: &str) -> Option<Self> {
        Self::ALL.into_iter().rfind(|class| class.reason() == reason)
    }

    pub fn problem(self, what: &str) -> Problem {
        let what = json::clip(what, 896);
        match self.wording() {
            (reason, "") => Problem::new(reason, what),
            (reason, remedy) => Problem::new(reason, format!("{}. {remedy}", what.trim_end_matches('.'))),
        }
    }

    /// The same for a read.
    pub fn read_problem(self, what: &str) -> Problem {
        match self {
            Self::Forbidden | Self::Unreachable | Self::Throttled => self.problem(what),
            _ => Problem::new("ReadFailed", json::clip(what, 1024)),
        }
    }

    /// Only a person can fix it.
    pub fn stalls(self) -> bool {
        self <= Self::Conflict
    }

    pub fn is_beyond_the_plugin(self) -> bool {
        self >= Self::AdmissionUnavailable
    }

    pub fn may_have_happened(self) -> bool {
        matches!(self, Self::ServerError | Self::Unreachable)
    }

    pub fn is_passing(self) -> bool {
        self >= Self::Held
    }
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

/// Completes a sentence about an object that is not this parent's.
pub fn whose(kind: &KindName, holder: &Object) -> String {
    match (&holder.controller, sealed_parent(kind, holder)) {
        (Some(owner), _) => format!("belongs to {} {}", owner.kind, owner.name),
        (None, Some(parent)) => format!("is marked as a child of {parent}"),
        _ if holder.marks.hash.is_some() => {
            "is not this parent's: it has a child's marks, but no owner reference".into()
        }
        _ => "is not this parent's".into(),
    }
}

impl Failure {
    pub fn conflict(owner: Owner, kind: &KindName, holder: &Object) -> Self {
        let Key { namespace, name } = &owner.parent.key;
        let flag = if namespace.is_empty() { "" } else { " -n " };
        let parent = format!("{}/{name}{flag}{namespace}", owner.kind.name.kind.to_lowercase());
        let when = if owner.may_be_given(kind, holder) { "" } else { "once it is free, " };
        Self {
            class: Class::Conflict,
            kind: kind.clone(),
            key: holder.key.clone(),
            verb: Verb::Create,
            reason: "AlreadyExists".into(),
            message: format!(
                "already exists and {}; {when}`windlass adopt {parent}` takes it over",
                whose(kind, holder)
            ),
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
