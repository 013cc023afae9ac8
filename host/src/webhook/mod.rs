//! Answers the API server's admission and conversion requests, on threads of its own.

mod answerer;
mod bundle;
mod caller;
pub mod failures;
mod identity;
mod options;
mod review;
pub mod round_trip;
mod server;
mod shared;
mod table;

pub use answerer::Answerer;
pub use caller::Caller;
pub use options::Options;
pub use server::Server;
pub use shared::Webhooks;
