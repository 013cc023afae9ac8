//! The Windlass host. The command line is the only supported interface to this crate.

mod cli;
mod dev;
mod paths;
mod plan;
mod sandbox;

#[doc(hidden)]
pub use cli::main;
