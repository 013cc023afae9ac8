//! The client that requests go through, and whether the API server accepts its credentials.

use super::{client::Client, connect::Connection};
use parking_lot::Mutex;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{sync::watch, time::sleep};
use windlass_core::{api::error::ApiError, runtime::Backoff};

/// A token that is being rotated, or an API server that is starting, is refused for a moment.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Backoff = Backoff::from_millis(250, 5_000);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Session {
    connection: Connection,
    client: Mutex<Arc<Client>>,
    /// Since when no request has been accepted, once one was refused for its credentials.
    refused_since: watch::Sender<Option<Instant>>,
}

impl Session {
    pub(super) fn new(connection: Connection, client: Client) -> Self {
        Self { connection, client: Mutex::new(client.into()), refused_since: watch::Sender::new(None) }
    }

    pub(super) fn client(&self) -> Arc<Client> {
        self.client.lock().clone()
    }

    pub(super) fn note_accepted(&self) {
        self.refused_since.send_if_modified(|since| since.take().is_some());
    }

    pub(super) fn note_refused(&self) {
        self.refused_since.send_if_modified(|since| since.is_none() && since.replace(Instant::now()).is_none());
    }

    /// Set while every request is refused.
    pub fn refusal(&self) -> Option<String> {
        let text = "the API server does not accept the host's credentials (401 Unauthorized); \
                    renew its token or certificate, and the host reads them again by itself";
        self.refused_since.borrow().is_some_and(|since| since.elapsed() >= PATIENCE).then(|| text.into())
    }

    /// Never ends. While the credentials are refused, it tries those that are on disk now.
    pub async fn keep_authenticated(&self) {
        let mut refusals = self.refused_since.subscribe();
        while refusals.wait_for(Option::is_some).await.is_ok() {
            let (mut attempts, mut is_reported) = (0_u32, false);
            while refusals.borrow().is_some() {
                attempts = attempts.saturating_add(1);
                sleep(RETRY.delay(attempts)).await;
                let _ = tokio::time::timeout(PROBE_TIMEOUT, self.try_again()).await;
                if let Some(refusal) = self.refusal().filter(|_| !is_reported) {
                    tracing::error!("{refusal}");
                    is_reported = true;
                }
            }
            if is_reported {
                tracing::info!("the API server accepts the host's credentials again");
            }
        }
    }

    async fn try_again(&self) {
        // A kubeconfig that now names another cluster must not get writes that were planned for this one.
        let current = self.client();
        let reread = self.connection.client().await.ok();
        let reread = reread.filter(|client| client.config.cluster_url == current.config.cluster_url);
        for client in reread.map(Arc::new).into_iter().chain([current]) {
            // Unlike `/version`, this is not open to anonymous users.
            let probe = || http::Request::get(client.url("/api")).body(Default::default()).map_err(ApiError::no_answer);
            if client.send(&probe).await.is_ok_and(|response| response.status().is_success()) {
                *self.client.lock() = client;
                return self.note_accepted();
            }
        }
    }
}
