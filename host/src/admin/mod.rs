//! The admin address: its routes, and the command line's client for them.

mod access;
mod client;
pub mod console;
mod gather;
mod link;
mod peers;
mod routes;

pub use link::{Address, DEFAULT_ADDR};
pub use routes::{listen, serve};
