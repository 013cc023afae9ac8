//! What the server and the plugins' drivers share.

use super::{failures::Failures, identity::Identity, table::Table};
use crate::{api::Api, metrics::WebhookMetrics};
use std::sync::Arc;
use windlass_core::webhook::configuration::Address;

pub struct Webhooks {
    pub address: Address,
    pub table: Table,
    pub identity: Identity,
    pub failures: Failures,
    pub(super) api: Api,
    /// The namespaces to which the host is confined, if any.
    pub(super) confined: Vec<String>,
    pub(super) metrics: Arc<WebhookMetrics>,
}
