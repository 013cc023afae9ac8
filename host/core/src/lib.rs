//! The rules of Windlass, with no I/O, clock or randomness. This crate is no supported interface.
//!
//! Each module uses only those before it in docs/architecture.md.

pub mod access;
pub mod api;
pub mod cache;
pub mod k8s;
pub mod lifecycle;
pub mod pass;
pub mod runtime;
pub mod simulation;
pub mod spec;
#[cfg(test)]
mod tests;
pub mod webhook;
