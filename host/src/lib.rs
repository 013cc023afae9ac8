//! The Windlass host. The command line is the only supported interface to this crate.

pub mod plan;
pub mod sandbox;
