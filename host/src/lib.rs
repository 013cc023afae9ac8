//! The Windlass host. The command line is the only supported interface to this crate.

mod admin;
mod api;
mod cache;
mod cli;
mod controller;
mod dev;
mod execute;
mod host;
mod logging;
mod metrics;
mod paths;
mod plan;
mod plugin;
mod project;
mod replicas;
mod sandbox;

#[doc(hidden)]
pub use cli::main;
