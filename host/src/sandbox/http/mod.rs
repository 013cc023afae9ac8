//! `wasi:http` for guests. Requests and responses are whole and bounded, so each can be signed and recorded.

mod body;
mod children;
mod credential_client;
mod exchange;
mod outbound;
mod sigv4;

pub use children::ChildNetwork;
pub use outbound::{Outbound, Secrets};

use super::journal::Journal;
use body::read_body;
use exchange::{NOT_GRANTED, TIMED_OUT};
use http::{Method, Request, Response};
use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};
use tokio::time::Instant;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};
use windlass_core::spec::{
    call::Cluster,
    contract::Problem,
    limits,
    transcript::{Body, Exchange, LogLevel, SKIPPED},
};

const MAX_REQUESTS: usize = 256;
const MAX_URL_BYTES: usize = 16 << 10;
const MAX_REQUEST_TIME: Duration = Duration::from_secs(30);

/// Where a call's requests go.
#[derive(Clone)]
pub enum Http {
    Off,
    Live(Arc<Outbound>),
    /// Only requests that read. The others fail in the guest, and are [`Exchange::skipped`] in the transcript.
    ReadOnly(Arc<Outbound>),
    /// A request takes the first unused exchange with its method and URL.
    Recorded(Vec<Exchange>),
}

/// The HTTP of one call.
pub struct Session {
    http: Http,
    cluster: Option<Arc<dyn Cluster>>,
    journal: Journal,
    deadline: Instant,
    requests: usize,
    bytes: Arc<AtomicUsize>,
}

enum Route {
    Send(Arc<Outbound>),
    SendIfRead(Arc<Outbound>),
    Replay(Exchange),
    Refuse(Problem),
}

type Driver = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl Session {
    pub fn new(http: Http, cluster: Option<Arc<dyn Cluster>>, timeout: Duration, journal: Journal) -> Self {
        // Requests give up before the call does, so that the guest can still say what it was waiting for.
        Self { http, cluster, journal, deadline: Instant::now() + timeout * 4 / 5, requests: 0, bytes: Arc::default() }
    }

    fn route(&mut self, method: &Method, url: &str) -> Route {
        self.journal.note_unrepeatable();
        match &mut self.http {
            Http::Off => Route::Refuse(Problem::new(NOT_GRANTED, "this call may not use HTTP")),
            Http::ReadOnly(outbound) => Route::SendIfRead(outbound.clone()),
            Http::Live(outbound) => Route::Send(outbound.clone()),
            Http::Recorded(unused) => match unused
                .iter()
                .position(|one| one.method == method.as_str() && one.url == url)
            {
                Some(index) => Route::Replay(unused.remove(index)),
                None => Route::Refuse(Problem::new("NotRecorded", format!("no recorded answer for {method} {url}"))),
            },
        }
    }
}

impl WasiHttpHooks for Session {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        64 << 10
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Driver,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Driver), Error>> + Send> {
        self.requests += 1;
        let url = request.uri().to_string();
        if self.requests > MAX_REQUESTS || url.len() + request.method().as_str().len() > MAX_URL_BYTES {
            let message = format!("a pass may send {MAX_REQUESTS} requests, with URLs of {} KiB", MAX_URL_BYTES >> 10);
            return Box::new(std::future::ready(Err(exchange::guest_error(&limits::exceeded(message)))));
        }
        let route = self.route(request.method(), &url);
        let patience = options.and_then(|options| options.first_byte_timeout).unwrap_or(MAX_REQUEST_TIME);
        let deadline = self.deadline.min(Instant::now() + patience.min(MAX_REQUEST_TIME));
        let (journal, bytes, cluster) = (self.journal.clone(), self.bytes.clone(), self.cluster.clone());
        let mut exchange = exchange::begin(request.method(), url);
        Box::new(async move {
            let ended =
                tokio::time::timeout_at(deadline, carry_out(route, request, cluster.as_deref(), &mut exchange, &bytes))
                    .await;
            let timed_out = |_| Err(Problem::new(TIMED_OUT, "the server did not answer in time"));
            if let Err(problem) = ended.unwrap_or_else(timed_out) {
                exchange.failure = Some(problem);
            }
            // The guest's error code has no room for the reason.
            if let Some(problem) = exchange.failure.as_ref().filter(|problem| problem.reason == NOT_GRANTED) {
                journal.log(LogLevel::Warn, &problem.message);
            }
            // Built from the record, so that a replay sees exactly the same.
            let response = exchange::response(&exchange);
            journal.exchanged(exchange);
            Ok((response?, Box::new(async { Ok(()) }) as Driver))
        })
    }
}

async fn carry_out(
    route: Route,
    request: Request<WasiBody>,
    cluster: Option<&dyn Cluster>,
    exchange: &mut Exchange,
    total: &AtomicUsize,
) -> Result<(), Problem> {
    let (head, body) = request.into_parts();
    let body = read_body(body, total).await?;
    exchange.request_body = Body(body.clone());
    let request = Request::from_parts(head, body.clone());
    match route {
        Route::Refuse(problem) => return Err(problem),
        Route::Replay(recorded) => *exchange = Exchange { request_body: Body(body), ..recorded },
        Route::SendIfRead(outbound) if !outbound.only_reads(&request) => {
            return Err(Problem::new(SKIPPED, "only reads are sent in a dry run"));
        }
        Route::Send(outbound) | Route::SendIfRead(outbound) => {
            exchange::answer(exchange, outbound.send(request, cluster, total).await?)
        }
    }
    Ok(())
}
