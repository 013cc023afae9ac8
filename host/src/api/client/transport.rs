//! The connections to one API server: as few over HTTP/2 as its limit on streams allows, or else HTTP/1.1.

use super::{
    dial::{self, Dialer},
    exec::Certificate,
    http2::Connection,
};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream::BoxStream};
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::{
    client::legacy::{Client, connect::Connection as _},
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::Config;
use parking_lot::Mutex;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};
use tower::ServiceExt;
use windlass_core::api::error::ApiError;

/// For a server that turns away one connection after another.
const MAX_RESENDS: u32 = 5;

pub type Body = BoxStream<'static, Result<Bytes, ApiError>>;
/// Called just before each attempt, so that a write that had to wait for a connection can still be called off.
pub type MakeRequest<'a> = &'a (dyn Fn() -> Result<Request<Bytes>, ApiError> + Sync);

pub struct Transport {
    server: Uri,
    dialer: Dialer,
    dialing: tokio::sync::Mutex<()>,
    http2: Mutex<Vec<Arc<Connection>>>,
    http1: Client<Dialer, Full<Bytes>>,
    is_http1: AtomicBool,
}

impl Transport {
    pub fn new(config: &Config, issued: Option<&Certificate>) -> anyhow::Result<Self> {
        let (dialer, http1_dialer) = dial::dialers(config, issued)?;
        let is_disabled = std::env::var_os("DISABLE_HTTP2").is_some_and(|value| !value.is_empty());
        Ok(Self {
            server: config.cluster_url.clone(),
            dialer,
            dialing: Default::default(),
            http2: Default::default(),
            http1: Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(http1_dialer),
            is_http1: (is_disabled || config.cluster_url.scheme_str() != Some("https")).into(),
        })
    }

    pub async fn send(&self, make: MakeRequest<'_>) -> Result<Response<Body>, ApiError> {
        let mut resends = 0;
        while let Some(connection) = self.http2_connection().await.map_err(ApiError::no_answer)? {
            match connection.send(make()?).await {
                Ok(response) => return Ok(response.map(|body| body.map_err(ApiError::no_answer).boxed())),
                Err(failure) if failure.is_unprocessed && resends < MAX_RESENDS => resends += 1,
                Err(failure) => return Err(ApiError::no_answer(failure.error)),
            }
        }
        let response = self.http1.request(make()?.map(Full::new)).await.map_err(ApiError::no_answer)?;
        Ok(response.map(|body| body.into_data_stream().map_err(ApiError::no_answer).boxed()))
    }

    fn connection_with_room(&self) -> Option<Arc<Connection>> {
        let mut connections = self.http2.lock();
        connections.retain(|connection| connection.is_open());
        connections.iter().find(|connection| connection.has_room()).cloned()
    }

    /// `None` if the server does not speak HTTP/2.
    async fn http2_connection(&self) -> anyhow::Result<Option<Arc<Connection>>> {
        let existing = || match self.is_http1.load(Ordering::Relaxed) {
            true => Some(None),
            false => self.connection_with_room().map(Some),
        };
        if let Some(existing) = existing() {
            return Ok(existing);
        }
        // One at a time, or a thousand watches that start together would open a thousand.
        let _turn = self.dialing.lock().await;
        match existing() {
            Some(existing) => Ok(existing),
            None => tokio::time::timeout(dial::TIMEOUT, self.dial()).await?,
        }
    }

    async fn dial(&self) -> anyhow::Result<Option<Arc<Connection>>> {
        let connecting = self.dialer.clone().oneshot(self.server.clone()).boxed();
        let stream = connecting.await.map_err(anyhow::Error::from_boxed)?;
        if !stream.connected().is_negotiated_h2() {
            self.is_http1.store(true, Ordering::Relaxed);
            return Ok(None);
        }
        let connection = Connection::open(TokioIo::new(stream)).await?;
        self.http2.lock().push(connection.clone());
        Ok(Some(connection))
    }
}
