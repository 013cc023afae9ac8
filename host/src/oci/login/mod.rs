//! Logins for a registry, and the order in which they are tried.

mod docker_config;
mod helper;
mod keyring;

pub use keyring::in_secret;

use super::Reference;
use anyhow::{Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{StreamExt, stream};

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
    pub(super) fn basic(&self) -> Option<String> {
        let Self::Password { user, password } = self else { return None };
        Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }
}

/// In the order to try them. An error says why one that was expected is not there.
pub type Logins = Vec<Result<Login>>;

/// A failure that another login might not meet.
#[derive(Debug, thiserror::Error)]
pub(super) enum Denied {
    #[error("the registry refused the credentials, or wants some")]
    Credentials,
    /// Also how some registries hide what a login may not see.
    #[error("the registry does not have it")]
    Absent,
}

/// Tries the `given` logins, then those of this process's own Docker configuration, then none.
pub(super) async fn try_each<T, F>(given: Logins, reference: &Reference, attempt: impl Fn(Login) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let own = stream::once(docker_config::logins(reference)).flat_map(stream::iter);
    let mut logins = std::pin::pin!(stream::iter(given).chain(own).chain(stream::iter([Ok(Login::Anonymous)])));
    let (mut tried, mut reasons) = (vec![], vec![]);
    while let Some(login) = logins.next().await {
        let error = match login {
            Err(error) => error,
            Ok(login) if tried.contains(&login) => continue,
            Ok(login) => {
                let is_last_resort = login == Login::Anonymous && !tried.is_empty();
                tried.push(login.clone());
                match attempt(login).await {
                    Err(error) if error.is::<Denied>() && is_last_resort => continue,
                    Err(error) if error.is::<Denied>() => error,
                    outcome => return outcome,
                }
            }
        };
        let reason = format!("{error:#}");
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    bail!(reasons.join("; "))
}
