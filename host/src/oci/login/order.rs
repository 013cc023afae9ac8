//! The order in which logins are tried.

use super::{
    credential::{Login, Logins},
    docker_config,
};
use crate::oci::Reference;
use anyhow::{Result, bail};
use futures::{StreamExt, stream};

/// A failure that another login might not meet.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("the registry refused the credentials, or wants some")]
    Credentials,
    /// Also how some registries hide what a login may not see.
    #[error("the registry does not have it")]
    Absent,
}

/// Tries the `given` logins, then those of this process's own Docker configuration, then none.
pub async fn try_each<T, F>(given: Logins, reference: &Reference, attempt: impl Fn(Login) -> F) -> Result<T>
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
