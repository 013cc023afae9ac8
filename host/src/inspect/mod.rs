//! A read-only view of plugins, parents and passes, and the means to run a pass again.

pub mod case;
mod edits;
pub mod failed_calls;
pub mod fleet;
mod fleet_text;
pub mod held;
pub mod parents;
pub mod question;
pub mod recording;
pub mod replay;
pub mod report;
pub mod scrape;
mod text;
pub mod webhook_recording;
