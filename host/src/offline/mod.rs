//! `render` and `test`: the live sandbox and the live pass, on a cluster that exists only in memory.

mod answers;
pub mod case;
mod discovery;
mod faults;
mod harness;
mod input;
mod origin;
mod populate;
pub mod render;
mod schema;
mod settle;
mod snapshot;
mod stage;
mod steps;
pub mod suite;
mod unrest;
