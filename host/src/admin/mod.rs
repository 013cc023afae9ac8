//! The admin address: its routes, and the command line's client for them.

mod access;
mod client;
pub mod console;
mod gather;
mod link;
mod peers;
mod routes;

pub use link::Address;
pub use routes::{listen, serve};

pub const DEFAULT_ADDR: &str = "127.0.0.1:8080";
