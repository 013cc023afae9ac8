//! Resources outside the cluster whose settings have operations of their own, such as a vault and its access policy.
//!
//! Implement [`Remote`] for the parent resource and declare each [`SubResource`]. A [`Manager`] then reads them all,
//! calls only what differs, and never changes a resource that the object did not create or adopt.

mod manager;
mod sub_resource;
#[cfg(test)]
mod tests;

pub use manager::{Adoption, Expected, Manager, Progress, Report};
pub use sub_resource::{At, Change, Key, SubResource};

use serde_json::{Map, Value};
use std::fmt::{self, Display};

/// The result of a call to the external API.
pub type ApiResult<T> = Result<T, ApiError>;

/// The parent resource of one object: a client, and the resource's name.
pub trait Remote {
    /// The resource's name in the external API.
    fn name(&self) -> &str;

    /// `None` must mean that it surely does not exist, since that lets a deleted object go.
    fn get(&self) -> ApiResult<Option<Found>>;

    /// Creates it and records `owner` on it in the same call, so that a crash cannot leave it unowned.
    fn create(&self, spec: &Value, owner: &str) -> ApiResult<()>;

    /// Brings one of [`Found::fields`] to the spec's value, which is `Null` when it is unset.
    fn update(&self, found: &Found, field: &str, value: &Value) -> ApiResult<()>;

    /// Records or removes the owner.
    fn set_owner(&self, found: &Found, owner: Option<&str>) -> ApiResult<()>;

    /// Fails if [`delete`](Self::delete) would, so that the sub-resources are left in place.
    fn check_delete(&self, _found: &Found) -> ApiResult<()> {
        Ok(())
    }

    /// Deletes it, once its sub-resources are gone.
    fn delete(&self, found: &Found) -> ApiResult<()>;

    /// The form in which one of [`Found::fields`] is compared.
    fn normalize(_field: &str, value: &Value) -> Value {
        value.clone()
    }
}

/// A parent resource as it was read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// Its ARN or other full identifier, the key of sub-resources that ask for [`Key::Id`].
    pub id: String,
    /// The UID of the object that created or adopted it.
    pub owner: Option<String>,
    /// The spec fields that are compared, by their names in the spec. An empty object equals an unset field.
    pub fields: Map<String, Value>,
    /// Anything else that the status or a sub-resource needs.
    pub details: Value,
}

/// A failed call to the external API.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApiError {
    /// The API's error code, in CamelCase. It becomes the reason of a condition.
    pub code: String,
    /// The API's message.
    pub message: String,
    /// Trying again will not help.
    pub terminal: bool,
    /// It comes of an API that has yet to catch up with a recent change.
    pub lagging: bool,
}

impl ApiError {
    /// A passing failure, such as throttling.
    pub fn retry(code: impl Into<String>, message: impl Display) -> Self {
        Self { code: code.into(), message: message.to_string(), terminal: false, lagging: false }
    }

    /// A failure of an eventually consistent API, such as "not found" for what was just read, or "exists" for what
    /// was not.
    pub fn lagging(code: impl Into<String>, message: impl Display) -> Self {
        Self { lagging: true, ..Self::retry(code, message) }
    }

    /// A failure that only a person can fix, such as invalid input.
    pub fn terminal(code: impl Into<String>, message: impl Display) -> Self {
        Self { terminal: true, ..Self::retry(code, message) }
    }
}

impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl From<crate::http::Error> for ApiError {
    fn from(error: crate::http::Error) -> Self {
        match error {
            crate::http::Error::NotGranted(_) => Self::terminal("NotGranted", error),
            _ => Self::retry("RequestFailed", error),
        }
    }
}

impl From<ApiError> for crate::Error {
    fn from(ApiError { code, message, terminal, .. }: ApiError) -> Self {
        if terminal { Self::stalled(code, message) } else { Self::retry(code, message) }
    }
}
