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
mod table;

pub use answerer::Answerer;
pub use caller::Caller;
pub use options::Options;
pub use server::Server;

use crate::{api::Api, metrics::WebhookMetrics};
use std::sync::Arc;
use windlass_core::webhook::configuration::Address;

/// What the server and the plugins' drivers share.
pub struct Webhooks {
    pub address: Address,
    pub table: table::Table,
    pub identity: identity::Identity,
    pub failures: failures::Failures,
    api: Api,
    /// The namespaces to which the host is confined, if any.
    confined: Vec<String>,
    metrics: Arc<WebhookMetrics>,
}
