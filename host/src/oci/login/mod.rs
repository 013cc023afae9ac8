//! Logins for a registry.

mod credential;
mod docker_config;
mod helper;
mod keyring;
mod order;

pub use credential::{Login, Logins};
pub use keyring::in_secret;
pub(super) use order::{Denied, try_each};
