//! The rules of validation, defaults and conversion, whoever asks: the API server, the gate or an offline case.

pub mod admission;
pub mod configuration;
mod conversion;
mod defaults;
mod hooks;
pub mod losses;
pub mod reader;
#[cfg(test)]
mod tests;

pub use hooks::{Exports, Hooks};
