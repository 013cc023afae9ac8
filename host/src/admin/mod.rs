//! The admin address: its routes, and the command line's client for them.

mod client;
mod local;
mod routes;

pub use client::Client;
pub use routes::{listen, serve};

pub const DEFAULT_ADDR: &str = "127.0.0.1:8080";
