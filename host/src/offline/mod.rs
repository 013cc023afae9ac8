//! `render` and `test`: the live sandbox and planner, on a cluster that exists only in memory.

mod case;
mod cluster;
mod input;
mod origin;
mod pass;
mod populate;
#[cfg(test)]
mod properties;
mod readiness;
pub mod render;
mod schema;
mod settle;
mod simulation;
mod stage;
pub mod suite;

pub use case::Case;
