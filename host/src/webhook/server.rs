//! HTTPS for the API server. Its threads run no pass, so a busy host still answers.

use super::{
    review::{Admission, Conversion, Review, Route},
    shared::Webhooks,
};
use crate::{runtime::run_cpu_bound, tls};
use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::de::DeserializeOwned;
use std::{convert::Infallible, num::NonZero, pin::pin, sync::Arc, time::Duration};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use windlass_core::{k8s::json, spec::webhooks::Export};

/// Two objects of the largest size that the API server takes.
const MAX_ADMISSION_BYTES: usize = 8 << 20;
/// A whole list is converted in one request.
const MAX_CONVERSION_BYTES: usize = 128 << 20;
/// Larger bodies take turns, within the size of the largest.
const SMALL_BYTES: usize = 1 << 20;
const MAX_CONNECTIONS: usize = 1024;
const MAX_THREADS: usize = 4;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// As long as the API server waits for a conversion.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than Go keeps an idle connection, so that this side never closes one under a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// For a Service to stop sending requests to a Pod that is going.
const LINGER: Duration = Duration::from_secs(5);

type Refusal = (StatusCode, String);

#[derive(Clone)]
pub struct Server {
    pub webhooks: Arc<Webhooks>,
    large_bodies: Arc<Semaphore>,
    /// From then on, no connection is kept for another request.
    leaving: CancellationToken,
    closing: CancellationToken,
    connections: TaskTracker,
}

impl Server {
    pub(super) fn start(listener: std::net::TcpListener, webhooks: Arc<Webhooks>) -> Result<Self> {
        let config = rustls::ServerConfig::builder_with_provider(tls::provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        let acceptor = TlsAcceptor::from(Arc::new(config.with_cert_resolver(webhooks.identity.resolver())));
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        // It is never shut down, since a connection to the API server that a read opened may be running on it.
        let runtime = Box::leak(Box::new(runtime.worker_threads(threads).thread_name("webhook").enable_all().build()?));
        let _entered = runtime.enter();
        listener.set_nonblocking(true)?;
        let (leaving, closing, connections) = Default::default();
        let large_bodies = Semaphore::new(MAX_CONVERSION_BYTES).into();
        let server = Self { webhooks: webhooks.clone(), large_bodies, leaving, closing, connections };
        runtime.spawn(server.clone().accept(TcpListener::from_std(listener)?, acceptor));
        runtime.spawn(async move { webhooks.identity.keep().await });
        Ok(server)
    }

    /// Goes on answering, if there are other replicas for the API server to turn to, until it has done so.
    pub async fn leave(&self, has_peers: bool) {
        self.leaving.cancel();
        if has_peers && self.webhooks.identity.is_needed() {
            sleep(LINGER).await;
        }
    }

    /// Waits for the requests in progress.
    pub async fn close(&self) {
        self.closing.cancel();
        self.connections.close();
        let _ = timeout(LINGER, self.connections.wait()).await;
    }

    async fn accept(self, listener: TcpListener, acceptor: TlsAcceptor) {
        while let Some(accepted) = self.closing.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _)) if self.connections.len() < MAX_CONNECTIONS => {
                    self.connections.spawn(self.clone().serve(stream, acceptor.clone()));
                }
                Ok(_) => {}
                // Such as too many open files.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn serve(self, stream: TcpStream, acceptor: TlsAcceptor) {
        let _ = stream.set_nodelay(true);
        let handshake = async {
            self.webhooks.identity.has_certificate().await;
            acceptor.accept(stream).await
        };
        let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, handshake).await else { return };
        let service = service_fn(|request| {
            let server = self.clone();
            async move { Ok::<_, Infallible>(server.respond(request).await) }
        });
        let mut builder = http1::Builder::new();
        let builder = builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if self.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let late = |_| Err((StatusCode::GATEWAY_TIMEOUT, "the request took too long".into()));
        let (status, media_type, body) = match timeout(REQUEST_TIMEOUT, self.answer(request)).await.unwrap_or_else(late)
        {
            Ok(review) => (StatusCode::OK, "application/json", review),
            Err((status, why)) => (status, "text/plain; charset=utf-8", format!("{why}\n").into()),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(media_type));
        if self.leaving.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("close"));
        }
        response
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Vec<u8>, Refusal> {
        let (head, body) = request.into_parts();
        let route = route(head.uri.path()).filter(|_| head.method == Method::POST);
        let route = route.ok_or((StatusCode::NOT_FOUND, "there is no such webhook".into()))?;
        let limit = if route.export == Export::Convert { MAX_CONVERSION_BYTES } else { MAX_ADMISSION_BYTES };
        let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB", limit >> 20));
        let size = body.size_hint().exact().unwrap_or(limit as u64);
        if size > limit as u64 {
            return Err(too_large());
        }
        let _turn = self.large_bodies.acquire_many(if size > SMALL_BYTES as u64 { size as u32 } else { 0 }).await;
        let body = Limited::new(body, limit).collect().await.map_err(|error| match error.is::<LengthLimitError>() {
            true => too_large(),
            false => (StatusCode::BAD_REQUEST, "the body was cut short".into()),
        })?;
        let body = body.to_bytes();
        let review = match route.export {
            Export::Convert => self.webhooks.convert(&route, parse(&body, Conversion::is_whole).await?).await,
            _ => self.webhooks.admit(&route, parse(&body, Admission::is_whole).await?).await,
        };
        // No review, so that the API server goes by the webhook's failure policy.
        let Some(review) = review else {
            let why = "is not loaded, or may not run; mend it, or run `windlass uninstall`";
            return Err((StatusCode::SERVICE_UNAVAILABLE, format!("the Windlass plugin {} {why}", route.plugin)));
        };
        Ok(run_cpu_bound(body.len(), || json::to_bytes(&review)).await)
    }
}

/// A proxy may leave its own prefix on the path.
fn route(path: &str) -> Option<Route<'_>> {
    let mut parts = path.rsplit('/');
    let (version, plugin, export) = (parts.next()?, parts.next()?, parts.next()?);
    Some(Route { export: Export::ALL.into_iter().find(|one| one.name() == export)?, plugin, version })
}

async fn parse<T: DeserializeOwned + Send>(body: &[u8], is_whole: fn(&T) -> bool) -> Result<T, Refusal> {
    let review = run_cpu_bound(body.len(), || serde_json::from_slice::<Review<T>>(body)).await;
    let request = review.ok().map(|review| review.request).filter(is_whole);
    request.ok_or((StatusCode::BAD_REQUEST, "the body is not a review of the kind that this path takes".into()))
}
