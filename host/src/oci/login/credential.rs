//! What is shown to a registry.

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};

#[derive(Clone, PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub enum Login {
    Anonymous,
    Password {
        user: String,
        password: String,
    },
    /// An OAuth 2 refresh token, as `az acr login` leaves.
    IdentityToken(String),
}

impl Login {
    /// As an `Authorization` header.
    pub fn basic(&self) -> Option<String> {
        let Self::Password { user, password } = self else { return None };
        Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }
}

/// In the order to try them. An error says why one that was expected is not there.
pub type Logins = Vec<Result<Login>>;
