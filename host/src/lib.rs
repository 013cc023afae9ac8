//! The Windlass host. The command line is the only supported interface to this crate.

mod admin;
mod adopt;
mod api;
mod cli;
mod controller;
mod dev;
mod dev_session;
mod discovery_feed;
mod feed;
mod host;
mod inspect;
mod logging;
mod loopback;
mod metrics;
mod oci;
mod offline;
mod paths;
mod plugin;
mod progress;
mod project;
mod replicas;
mod runtime;
mod sandbox;
mod schema;
mod services;
mod show;
mod stalls;
mod steer;
mod tls;
mod traces;
mod webhook;
mod yaml;

#[doc(hidden)]
pub use cli::main;
