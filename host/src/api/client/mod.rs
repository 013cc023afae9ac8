//! Sends requests to one API server as client-go does, with credentials that are renewed when they expire or are refused.

mod credentials;
mod dial;
mod exec;
mod http2;
mod transport;

pub use transport::{Body, MakeRequest};

use anyhow::Result;
use credentials::{Credential, Source};
use http::{HeaderMap, Response, StatusCode, header::AUTHORIZATION};
use jiff::{SignedDuration, Timestamp};
use kube::{client::ConfigExt, config::Config};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};
use transport::Transport;
use windlass_core::api::error::ApiError;

pub const IMPERSONATE_USER: &str = "impersonate-user";
/// While every request is refused, the credential plugin runs no more often than this.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);
const RENEWAL_LEAD: SignedDuration = SignedDuration::from_secs(30);

pub struct Client {
    pub config: Config,
    /// With the path under which a gateway serves the cluster, and no final slash.
    base_url: String,
    /// The kubeconfig's `as`, `as-groups` and so on.
    impersonation: HeaderMap,
    source: Source,
    login: Mutex<Arc<Login>>,
    last_renewal: tokio::sync::Mutex<Option<Instant>>,
}

/// A client certificate is bound to a connection, so another certificate needs another transport.
struct Login {
    credential: Credential,
    transport: Arc<Transport>,
    renew_at: Option<Timestamp>,
    is_being_renewed: AtomicBool,
}

impl Login {
    /// A plugin that caches may hand out the same credential again, so each try is half-way to the end at the latest.
    fn new(credential: Credential, transport: Arc<Transport>) -> Self {
        let early = |expires: Timestamp| {
            let left = expires.duration_since(Timestamp::now()).max(SignedDuration::ZERO);
            expires.checked_sub(RENEWAL_LEAD.min(left / 2)).unwrap_or(expires)
        };
        Self { renew_at: credential.expires.map(early), credential, transport, is_being_renewed: false.into() }
    }

    fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= Timestamp::now())
    }
}

impl Client {
    pub async fn new(config: Config) -> Result<Self> {
        let source = Source::of(&config).await?;
        let credential = source.fetch().await?;
        let transport = Transport::new(&config, credential.certificate.as_ref())?.into();
        Ok(Self {
            base_url: config.cluster_url.to_string().trim_end_matches('/').into(),
            impersonation: credentials::headers_from(&config.extra_headers_layer()?).await?,
            login: Mutex::new(Login::new(credential, transport).into()),
            last_renewal: None.into(),
            source,
            config,
        })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base_url)
    }

    /// Repeats a request only if the server has certainly not acted on it.
    pub async fn send(self: &Arc<Self>, make: MakeRequest<'_>) -> Result<Response<Body>, ApiError> {
        let mut login = self.login.lock().clone();
        if login.is_due() {
            // In a task of its own, so that no request waits for a slow plugin while the old credential holds.
            let (client, used) = (self.clone(), login.clone());
            if !used.is_being_renewed.swap(true, Ordering::Relaxed) {
                tokio::spawn(async move {
                    client.renew(&used).await;
                    used.is_being_renewed.store(false, Ordering::Relaxed);
                });
            }
            if login.credential.is_expired() {
                login = self.renew(&login).await;
            }
        }
        let response = self.send_as(&login, make).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = self.renew(&login).await;
        if renewed.credential.is_same(&login.credential) { Ok(response) } else { self.send_as(&renewed, make).await }
    }

    async fn send_as(&self, login: &Login, make: MakeRequest<'_>) -> Result<Response<Body>, ApiError> {
        let authenticated = || {
            let mut request = make()?;
            let headers = request.headers_mut();
            headers.extend(login.credential.authorization.clone().map(|value| (AUTHORIZATION, value)));
            // A plugin's writes stay bound to its own ServiceAccount.
            if !headers.contains_key(IMPERSONATE_USER) {
                headers.extend(self.impersonation.clone());
            }
            Ok(request)
        };
        login.transport.send(&authenticated).await
    }

    /// If there is no new credential the old one stays, and the server is the judge of it.
    async fn renew(&self, used: &Arc<Login>) -> Arc<Login> {
        let mut last_renewal = self.last_renewal.lock().await;
        let current = self.login.lock().clone();
        if !Arc::ptr_eq(&current, used) || last_renewal.is_some_and(|at| at.elapsed() < RENEWAL_PAUSE) {
            return current;
        }
        match self.log_in_after(&current).await {
            Ok(login) => *self.login.lock() = login.into(),
            Err(error) => tracing::warn!("cannot renew the host's credentials: {error:#}"),
        }
        *last_renewal = Some(Instant::now());
        self.login.lock().clone()
    }

    async fn log_in_after(&self, old: &Login) -> Result<Login> {
        let credential = self.source.fetch().await?;
        let transport = match credential.certificate == old.credential.certificate {
            true => old.transport.clone(),
            false => Transport::new(&self.config, credential.certificate.as_ref())?.into(),
        };
        Ok(Login::new(credential, transport))
    }
}
