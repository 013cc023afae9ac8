//! What a validating or defaulting function sees, and what a validating one returns.

use super::parse_object;
use crate::{Context, Empty, Query, Resource, Result};
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::marker::PhantomData;

/// What a write does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    /// There is no old object.
    Create,
    /// The old object is the stored one.
    Update,
    /// Both objects are the stored one. See [`Webhook::on_delete`](super::Webhook::on_delete).
    Delete,
}

/// Who writes, as the API server authenticated them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    /// Such as `system:serviceaccount:shop:deployer`.
    pub username: String,
    /// Empty if the authenticator gives none.
    pub uid: String,
    /// Such as `system:authenticated`.
    pub groups: Vec<String>,
    /// Whatever else the authenticator adds.
    pub extra: BTreeMap<String, Vec<String>>,
}

/// One write of a `T`, in a plugin whose config is `C`.
pub struct Admission<T, C = Empty> {
    /// What the write does.
    pub operation: Operation,
    /// Who writes.
    pub user: User,
    /// Whether nothing will be stored.
    pub dry_run: bool,
    pub(super) old: Option<String>,
    pub(super) context: Context<C>,
    pub(super) object: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned, C> Admission<T, C> {
    /// The stored object; `None` for a create.
    ///
    /// It is parsed only here, so an update can mend one that no longer fits `T`.
    pub fn old(&self) -> Result<Option<T>> {
        self.old.as_deref().map(parse_object).transpose()
    }

    /// The operator's `spec.config` for this plugin.
    pub fn config(&self) -> &C {
        self.context.config()
    }

    /// The time, which stands still for the whole call.
    pub fn now(&self) -> Timestamp {
        self.context.now()
    }

    /// One other object; `namespace` is empty at cluster scope.
    pub fn get<R: Resource>(&self, namespace: &str, name: &str) -> Result<Option<R>> {
        self.context.get(namespace, name)
    }

    /// The objects that match, by namespace and name.
    pub fn read<R: DeserializeOwned>(&self, query: Query<R>) -> Result<Vec<R>> {
        self.context.read(query)
    }
}

/// The verdict on an object. The default allows the write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Findings {
    /// Any one of them refuses the write.
    pub errors: Vec<FieldError>,
    /// Shown to the user, whether or not the write is allowed.
    pub warnings: Vec<String>,
}

/// One reason to refuse a write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FieldError {
    /// Such as `spec.ports[0].name`, or empty for the whole object.
    pub field: String,
    /// What is wrong with it.
    pub message: String,
}

impl Findings {
    /// Refuses the write for a field such as `spec.ports[0].name`, or with `""` for the whole object.
    pub fn error(&mut self, field: impl Into<String>, message: impl Display) {
        self.errors.push(FieldError { field: field.into(), message: message.to_string() });
    }

    /// Tells the user something, and refuses nothing.
    pub fn warning(&mut self, message: impl Display) {
        self.warnings.push(message.to_string());
    }
}
