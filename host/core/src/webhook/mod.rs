//! The rules of validation, defaults and conversion, whoever asks: the API server, the gate or an offline case.

pub mod admission;
pub mod configuration;
mod conversion;
mod defaults;
mod dispatch;
mod hooks;
pub mod losses;
mod partial;
pub mod reader;
#[cfg(test)]
mod tests;

pub use hooks::{Exports, Hooks};
