//! A throw-away Kubernetes control plane on this machine, for `windlass dev` and the end-to-end tests.

mod conda;
pub mod control_plane;
mod credentials;
pub mod node;
mod process;
pub mod rebuild;
pub mod timing;
pub mod tools;
