//! `render` and `test`: the live sandbox and the live pass, on a cluster that exists only in memory.

mod admission;
mod answers;
pub mod case;
mod discovery;
mod faults;
mod generate;
mod harness;
pub mod input;
mod origin;
mod populate;
pub mod render;
mod round_trips;
mod settle;
mod snapshot;
mod stage;
mod steps;
pub mod suite;
mod unrest;
