//! A throw-away Kubernetes control plane on this machine, for `windlass dev` and the end-to-end tests.

pub mod control_plane;
mod credentials;
mod process;
mod rebuild;
pub mod session;
mod simulation;
pub mod tools;
