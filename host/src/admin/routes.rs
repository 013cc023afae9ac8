//! Health, metrics, and the routes behind the lifecycle commands.

use super::local::local_only;
use crate::{
    adopt::Order,
    inspect::{question::Question, scrape::scrape},
    plugin::Plugins,
};
use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    middleware,
    response::IntoResponse,
    routing::{get, post},
};
use serde::Deserialize;
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio::net::TcpListener;
use windlass_core::lifecycle::status::PluginStatus;

pub async fn listen(addr: &str) -> Result<TcpListener> {
    TcpListener::bind(addr).await.with_context(|| format!("cannot listen on {addr}; pass another --admin-addr"))
}

pub async fn serve(listener: TcpListener, plugins: Arc<Plugins>) -> Result<()> {
    let commands = Router::new()
        .route("/plugins/{name}/uninstall", post(uninstall))
        .route("/plugins/{name}/approve", post(approve))
        .route("/plugins/{name}/rollback", post(roll_back))
        .route("/adopt", post(adopt))
        .route("/explain", post(explain))
        .route("/record", post(record))
        .route("/explain/webhooks", post(explain_webhooks))
        .route("/record/webhooks", post(record_webhook))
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

async fn ready(State(plugins): State<Arc<Plugins>>) -> impl IntoResponse {
    plugins.readiness().map(|()| "ok\n").map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")))
}

async fn statuses(State(plugins): State<Arc<Plugins>>) -> Json<Vec<PluginStatus>> {
    Json(plugins.statuses())
}

async fn metrics(State(plugins): State<Arc<Plugins>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], scrape(&plugins))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Uninstall {
    seconds: u32,
    #[serde(default)]
    drop_versions: bool,
}

async fn uninstall(
    State(plugins): State<Arc<Plugins>>,
    Path(name): Path<String>,
    Query(Uninstall { seconds, drop_versions }): Query<Uninstall>,
) -> impl IntoResponse {
    plugins.uninstall(&name, Duration::from_secs(seconds.into()), drop_versions).await.map_err(refusal)
}

async fn approve(State(plugins): State<Arc<Plugins>>, Path(name): Path<String>) -> impl IntoResponse {
    plugins.approve(&name).await.map_err(refusal)
}

async fn roll_back(State(plugins): State<Arc<Plugins>>, Path(name): Path<String>) -> impl IntoResponse {
    plugins.roll_back(&name).await.map_err(refusal)
}

async fn adopt(State(plugins): State<Arc<Plugins>>, Json(order): Json<Order>) -> impl IntoResponse {
    order.carry_out(&plugins).await.map_err(refusal)
}

async fn explain(State(plugins): State<Arc<Plugins>>, Query(question): Query<Question>) -> impl IntoResponse {
    question.explain(&plugins).await.map(Json).map_err(refusal)
}

async fn record(State(plugins): State<Arc<Plugins>>, Query(question): Query<Question>) -> impl IntoResponse {
    question.record(&plugins).await.map(Json).map_err(refusal)
}

async fn explain_webhooks(State(plugins): State<Arc<Plugins>>, Query(question): Query<Question>) -> impl IntoResponse {
    question.failed_calls(&plugins).map(Json).map_err(refusal)
}

async fn record_webhook(State(plugins): State<Arc<Plugins>>, Query(question): Query<Question>) -> impl IntoResponse {
    question.record_failed_call(&plugins).await.map(Json).map_err(refusal)
}

fn refusal(error: anyhow::Error) -> (StatusCode, String) {
    (StatusCode::CONFLICT, format!("{error:#}"))
}
