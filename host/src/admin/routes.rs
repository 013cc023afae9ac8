//! Health, metrics, and the routes behind the lifecycle commands.

use crate::{
    explain::Question,
    plugin::{PluginStatus, Plugins, State as PluginState},
};
use anyhow::{Context, Result, bail};
use axum::{
    Json, Router,
    extract::{ConnectInfo, Path, Query, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::Deserialize;
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio::net::TcpListener;

pub const DEFAULT_ADDR: &str = "127.0.0.1:8080";
/// A web page cannot send this to another origin without asking first, and is never told yes.
const COMMAND_HEADER: &str = "windlass-command";

pub async fn listen(addr: &str) -> Result<TcpListener> {
    TcpListener::bind(addr).await.with_context(|| format!("cannot listen on {addr}; pass another --admin-addr"))
}

pub async fn serve(listener: TcpListener, plugins: Arc<Plugins>) -> Result<()> {
    let commands = Router::new()
        .route("/plugins/{name}/uninstall", post(uninstall))
        .route("/plugins/{name}/approve", post(approve))
        .route("/plugins/{name}/rollback", post(roll_back))
        .route("/explain", post(explain))
        .route("/record", post(record))
        .layer(middleware::from_fn(local_only));
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/plugins", get(statuses))
        .merge(commands)
        .with_state(plugins);
    tracing::info!(addr = %listener.local_addr()?, "admin server listening");
    Ok(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

/// In a cluster, loopback means `kubectl exec` or `port-forward`, which Kubernetes authorises.
async fn local_only(ConnectInfo(peer): ConnectInfo<SocketAddr>, request: Request, next: Next) -> Response {
    if is_local_command(peer, request.headers()) {
        return next.run(request).await;
    }
    (StatusCode::FORBIDDEN, "commands are taken only from the windlass command line, over loopback\n").into_response()
}

fn is_local_command(peer: SocketAddr, headers: &HeaderMap) -> bool {
    peer.ip().to_canonical().is_loopback() && headers.contains_key(COMMAND_HEADER)
}

async fn ready(State(plugins): State<Arc<Plugins>>) -> impl IntoResponse {
    if plugins.is_ready() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "loading\n") }
}

async fn statuses(State(plugins): State<Arc<Plugins>>) -> Json<Vec<PluginStatus>> {
    Json(plugins.statuses())
}

async fn metrics(State(plugins): State<Arc<Plugins>>) -> impl IntoResponse {
    let metrics = &plugins.host.metrics;
    let (watches, failing, objects) = plugins.host.cache.size();
    metrics.watches.set(watches as i64);
    metrics.failing_watches.set(failing as i64);
    metrics.cached_objects.set(objects as i64);
    metrics.history_bytes.set(plugins.host.history.bytes() as i64);
    let of_plugins = [&metrics.plugin_up, &metrics.plugin_refused, &metrics.plugin_held, &metrics.plugin_upgrading];
    for family in [&metrics.queue_depth, &metrics.in_progress, &metrics.concurrency, &metrics.failing_parents]
        .into_iter()
        .chain(of_plugins)
    {
        family.clear();
    }
    for controller in plugins.controllers() {
        let (queued, running) = controller.load();
        metrics.queue_depth.get_or_create(&controller.metrics().queue_labels).set(queued as i64);
        metrics.in_progress.get_or_create(&controller.metrics().labels).set(running as i64);
        let concurrency = controller.reconciler().controller.spec.concurrency;
        metrics.concurrency.get_or_create(&controller.metrics().labels).set(concurrency.into());
        for (reason, count) in controller.failing_parents() {
            let labels = [&controller.metrics().labels[..], &[("reason", reason.into())]].concat();
            metrics.failing_parents.get_or_create(&labels).set(count);
        }
    }
    for status in plugins.statuses() {
        let labels = vec![("plugin", status.name.into())];
        metrics.plugin_up.get_or_create(&labels).set((status.state == PluginState::Running).into());
        metrics.plugin_refused.get_or_create(&labels).set(status.error.is_some().into());
        metrics.plugin_upgrading.get_or_create(&labels).set(status.upgrade.is_some().into());
        if let Some(hold) = status.hold {
            metrics.plugin_held.get_or_create(&[labels, vec![("reason", hold.reason.into())]].concat()).set(1);
        }
    }
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.encode())
}

#[derive(Deserialize)]
struct Patience {
    seconds: u32,
}

async fn uninstall(
    State(plugins): State<Arc<Plugins>>,
    Path(name): Path<String>,
    Query(patience): Query<Patience>,
) -> impl IntoResponse {
    plugins.uninstall(&name, Duration::from_secs(patience.seconds.into())).await.map_err(refusal)
}

async fn approve(State(plugins): State<Arc<Plugins>>, Path(name): Path<String>) -> impl IntoResponse {
    plugins.approve(&name).await.map_err(refusal)
}

async fn roll_back(State(plugins): State<Arc<Plugins>>, Path(name): Path<String>) -> impl IntoResponse {
    plugins.roll_back(&name).await.map_err(refusal)
}

async fn explain(State(plugins): State<Arc<Plugins>>, Query(question): Query<Question>) -> impl IntoResponse {
    question.explain(&plugins).await.map(Json).map_err(refusal)
}

async fn record(State(plugins): State<Arc<Plugins>>, Query(question): Query<Question>) -> impl IntoResponse {
    question.record(&plugins).await.map(Json).map_err(refusal)
}

fn refusal(error: anyhow::Error) -> (StatusCode, String) {
    (StatusCode::CONFLICT, format!("{error:#}"))
}

/// Sends a command to a running host, and returns its answer.
pub async fn command(addr: &str, path: &str) -> Result<String> {
    let request =
        reqwest::Client::builder().no_proxy().build()?.post(format!("http://{addr}{path}")).header(COMMAND_HEADER, "1");
    let response =
        request.send().await.with_context(|| format!("no Windlass host answers at {addr}; pass --admin-addr"))?;
    let succeeded = response.status().is_success();
    let text = response.text().await?;
    if !succeeded {
        bail!("{}", text.trim_end());
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_needs_a_loopback_peer_and_the_header() {
        let headers = HeaderMap::from_iter([(COMMAND_HEADER.parse().unwrap(), 1.into())]);
        for peer in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(is_local_command(peer.parse().unwrap(), &headers), "{peer}");
            assert!(!is_local_command(peer.parse().unwrap(), &HeaderMap::new()), "{peer}");
        }
        // Addresses reserved for documentation. Nothing is sent to them.
        for peer in ["192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"] {
            assert!(!is_local_command(peer.parse().unwrap(), &headers), "{peer}");
        }
    }
}
