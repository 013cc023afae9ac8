//! Keeps one plugin's webhooks working, beside its driver: the driver's own lists may need a conversion.
//!
//! Every replica keeps the versions that it may be asked for. The leader also keeps what tells the API server to ask,
//! and migrates stored objects.

pub mod answering;
mod migration;
pub mod removal;
pub mod stored;
pub mod task;
pub mod wiring;
