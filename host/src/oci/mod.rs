//! Plugins as OCI artifacts, in the CNCF Wasm layout.

mod connection;
pub mod gzip;
pub mod login;
mod manifest;
pub mod pull;
pub mod push;
mod reference;
mod registry;
pub mod signature;
mod store;
mod token;
mod transport;

pub use reference::{Digest, Reference, parse_reference};
pub use transport::Transport;
