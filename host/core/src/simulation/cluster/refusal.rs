//! Refusals, in as many of the API server's words as the host goes by.

use super::schema::Flaw;
use crate::{
    api::{error::ApiError, rejection::Rejection, request::WriteRequest},
    k8s::{json, key::Key, kind::Kind},
};
use serde_json::json;

impl From<Flaw> for ApiError {
    fn from(flaw: Flaw) -> Self {
        Self::rejected(422, "Invalid", &flaw.message)
    }
}

pub fn not_found(kind: &Kind, key: &Key) -> ApiError {
    ApiError::rejected(404, "NotFound", &format!("{} {:?} not found", kind.plural, key.name))
}

pub fn exists(WriteRequest { kind, key, .. }: &WriteRequest) -> ApiError {
    ApiError::rejected(409, "AlreadyExists", &format!("{} {:?} already exists", kind.plural, key.name))
}

pub fn conflict(WriteRequest { kind, key, .. }: &WriteRequest, why: &str) -> ApiError {
    let message = format!("Operation cannot be fulfilled on {} {:?}: {why}", kind.plural, key.name);
    ApiError::rejected(409, "Conflict", &message)
}

/// In an update a UID is not a precondition, but a field that cannot change.
pub fn other_uid() -> ApiError {
    let cause = json!({"field": "metadata.uid", "message": "field is immutable"});
    let status =
        json!({"reason": "Invalid", "message": "metadata.uid: field is immutable", "details": {"causes": [cause]}});
    ApiError::Rejected(Rejection::parse(422, &json::to_bytes(&status)).into())
}
