//! Plugins: where they come from, and which version of each is running.

pub mod archive;
mod assessing;
pub mod bounds;
mod claims;
mod command;
pub mod crds;
pub mod diff;
pub mod document;
mod driver;
mod faulty;
mod finalizers;
pub mod folder;
mod health;
mod installed;
mod loader;
mod missing;
pub mod record;
mod registry;
pub mod resolved;
pub mod resource;
pub mod roles;
mod secrets;
mod slot;
pub mod summary;
mod traces;
mod uninstall;
mod upkeep;
pub mod version;
mod webhooks;

pub use registry::Plugins;
