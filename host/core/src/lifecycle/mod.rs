//! A plugin's life, as one [`State`] and a step function. A driver carries out its actions and reports back.
#![allow(clippy::large_enum_variant, reason = "a plugin has one state, and few events")]

mod approval;
pub mod claims;
mod cluster;
mod converge;
pub mod gate;
mod machine;
mod pending;
pub mod protocol;
pub mod readiness;
pub mod reason;
pub mod record;
pub mod releases;
pub mod resolved;
pub mod rollout;
pub mod shards;
mod source;
pub mod state;
pub mod status;
mod step;
#[cfg(test)]
mod tests;
pub mod traces;
mod uninstall;
pub mod version;

pub use machine::{Lifecycle, Settings};
pub use uninstall::NotInstalled;
