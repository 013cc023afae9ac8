//! Writes to things that are not children.

use crate::{Resource, to_json};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// What a [`Write`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    /// The body is the fields that this controller wants on the target. Never creates.
    Apply,
    /// The body is a JSON merge patch.
    Merge,
    /// The body is the object, or the subresource's body, such as a Binding.
    Create,
    /// The body is DeleteOptions, such as `{}`.
    Delete,
}

impl Verb {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Merge => "merge",
            Self::Create => "create",
            Self::Delete => "delete",
        }
    }
}

/// A write that the controller declared with [`Controller::write`](crate::Controller::write).
#[derive(Clone, Debug)]
#[must_use]
pub struct Write {
    pub(crate) target: Option<String>,
    pub(crate) verb: Verb,
    pub(crate) subresource: Option<String>,
    pub(crate) body: String,
}

impl Write {
    /// A write to the parent, unless it is given another target.
    pub fn new(verb: Verb, body: impl Serialize) -> Self {
        Self { target: None, verb, subresource: None, body: to_json(&body) }
    }

    /// Aims it at this object, and never at a later one of the same name.
    pub fn to<T: Resource>(self, object: &T) -> Self {
        let mut target = json!({"apiVersion": T::API_VERSION, "kind": T::KIND, "name": object.name()});
        for (key, value) in [("namespace", &object.meta().namespace), ("uid", &object.meta().uid)] {
            if let Some(value) = value {
                target[key] = value.as_str().into();
            }
        }
        self.target(target)
    }

    /// Aims it at `{apiVersion, kind, namespace?, name, uid}`. Only the creation of an object needs no `uid`.
    pub fn target(self, reference: impl Serialize) -> Self {
        Self { target: Some(to_json(&reference)), ..self }
    }

    /// Aims it at a subresource, such as `status`, `scale` or `binding`.
    pub fn subresource(self, name: impl Into<String>) -> Self {
        Self { subresource: Some(name.into()), ..self }
    }
}
