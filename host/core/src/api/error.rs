//! Why a request got no result.

use super::{failure::Class, rejection::Rejection};
use crate::{k8s::json, spec::contract::Problem};

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error(transparent)]
    Rejected(Box<Rejection>),
    /// The request may or may not have reached the server.
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
    #[error("not sent, since this replica's lease has run out")]
    Fenced,
    #[error("not sent, since the API server asked for a pause")]
    Withheld,
}

impl ApiError {
    pub fn rejected(code: u16, reason: &str, message: &str) -> Self {
        let status = serde_json::json!({"reason": reason, "message": message});
        Self::Rejected(Rejection::parse(code, &json::to_bytes(&status)).into())
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        if let Self::Rejected(rejection) = self { Some(rejection) } else { None }
    }

    pub fn code(&self) -> Option<u16> {
        self.rejection().map(|rejection| rejection.code)
    }

    pub fn class(&self) -> Class {
        match self {
            Self::Rejected(rejection) => rejection.class(),
            Self::NoAnswer(_) => Class::Unreachable,
            Self::Fenced => Class::Stale,
            Self::Withheld => Class::Throttled,
        }
    }

    /// `what` is as in "cannot list Pods".
    pub fn read_problem(&self, what: impl std::fmt::Display) -> Problem {
        self.class().read_problem(&format!("{what}: {self}"))
    }

    pub fn no_answer(error: impl Into<anyhow::Error>) -> Self {
        Self::NoAnswer(error.into().root_cause().to_string())
    }
}
