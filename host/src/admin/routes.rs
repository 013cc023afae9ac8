//! Health, metrics, and the routes behind the commands and the console.

use super::{
    access::{Caller, Doorkeeper, Refusal, Right, admit},
    console,
    gather::{Gatherer, successes},
    peers::{Errand, Peers},
};
use crate::{
    adopt::Order,
    inspect::{question::Question, scrape::scrape},
    plugin::Plugins,
    replicas::Seal,
};
use anyhow::{Context, Result};
use axum::{
    Extension, Json, RequestExt, Router,
    extract::{FromRequest, Path, Query, Request, State},
    http::{StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio::net::TcpListener;

type Host = State<Arc<Gatherer>>;
type Answer<T> = Result<T, Refusal>;

pub async fn listen(addr: &str) -> Result<TcpListener> {
    TcpListener::bind(addr).await.with_context(|| format!("cannot listen on {addr}; pass another --admin-addr"))
}

pub async fn serve(listener: TcpListener, plugins: Arc<Plugins>) -> Result<()> {
    let (services, seal) = (plugins.services.clone(), Seal::new()?);
    if let Some(table) = &services.shard_table {
        table.show_contact(seal.contact(listener.local_addr()?, &services.api.url()));
    }
    let gatherer =
        Gatherer { plugins, peers: Peers::new(services.shard_table.clone(), seal)?, held_diffs: Default::default() };
    let guarded = Router::new()
        .route("/plugins/{name}/uninstall", post(uninstall))
        .route("/plugins/{name}/approve", post(approve))
        .route("/plugins/{name}/rollback", post(roll_back))
        .route("/plugins/{name}/diff", post(held_diff))
        .route("/adopt", post(adopt))
        .route("/status", post(fleet))
        .route("/parents", post(parents))
        .route("/locate", post(locate))
        .route("/explain", post(explain))
        .route("/record", post(record))
        .route("/explain/webhooks", post(explain_webhooks))
        .route("/record/webhooks", post(record_webhook))
        .route_layer(middleware::from_fn_with_state(Doorkeeper::new(services), admit));
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/plugins", get(async |host: Host| Json(host.plugins.statuses())))
        .merge(guarded)
        .with_state(Arc::new(gatherer))
        .merge(console::pages());
    tracing::info!(addr = %listener.local_addr()?, "admin server listening");
    Ok(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

impl<S: Send + Sync> FromRequest<S> for Errand {
    type Rejection = Response;

    async fn from_request(mut request: Request, _: &S) -> Result<Self, Response> {
        let Extension(caller) =
            request.extract_parts::<Extension<Caller>>().await.map_err(IntoResponse::into_response)?;
        let path = request.uri().path_and_query().map(ToString::to_string).unwrap_or_default();
        Ok(Self { caller, path, body: request.extract::<String, _>().await.map_err(IntoResponse::into_response)? })
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Answer<T> {
    serde_json::from_str(json).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}

fn refusal(error: anyhow::Error) -> Refusal {
    (StatusCode::CONFLICT, format!("{error:#}"))
}

async fn ready(host: Host) -> impl IntoResponse {
    host.plugins.readiness().map(|()| "ok\n").map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")))
}

async fn metrics(host: Host) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], scrape(&host.plugins))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Uninstall {
    seconds: u32,
    #[serde(default)]
    drop_versions: bool,
}

async fn uninstall(
    host: Host,
    Path(name): Path<String>,
    Query(how): Query<Uninstall>,
    errand: Errand,
) -> Answer<String> {
    errand.caller.needs(Right::Act)?;
    let patience = Duration::from_secs(how.seconds.into());
    host.plugins.uninstall(&name, patience, how.drop_versions).await.map(|()| String::new()).map_err(refusal)
}

async fn approve(host: Host, Path(name): Path<String>, errand: Errand) -> Answer<String> {
    errand.caller.needs(Right::Act)?;
    host.plugins.approve(&name).await.map_err(refusal)
}

async fn roll_back(host: Host, Path(name): Path<String>, errand: Errand) -> Answer<String> {
    errand.caller.needs(Right::Act)?;
    host.plugins.roll_back(&name).await.map_err(refusal)
}

async fn adopt(host: Host, errand: Errand) -> Answer<String> {
    errand.caller.needs(Right::Act)?;
    let order: Order = parse(&errand.body)?;
    let Some(question) = order.question() else { return order.carry_out(&host.plugins).await.map_err(refusal) };
    let question = question.resolved(&host.plugins).await;
    let answers = host.about_parent(&errand, &question, order.carry_out(&host.plugins)).await;
    answers.and_then(|answers| answers.into_iter().collect()).map_err(refusal)
}

async fn held_diff(host: Host, Path(name): Path<String>, errand: Errand) -> Answer<Json<Value>> {
    host.held_diff(&errand, &name).await.map(Json).map_err(refusal)
}

#[derive(Deserialize)]
struct OfPlugin {
    #[serde(default)]
    plugin: String,
}

async fn fleet(host: Host, errand: Errand) -> Answer<impl IntoResponse> {
    Ok(Json(host.fleet(&errand, &parse::<OfPlugin>(&errand.body)?.plugin).await))
}

async fn parents(host: Host, errand: Errand) -> Answer<impl IntoResponse> {
    Ok(Json(host.parents(&errand, &parse(&errand.body)?).await))
}

async fn locate(host: Host, Json(question): Json<Question>) -> impl IntoResponse {
    Json(question.locate(&host.plugins))
}

async fn explain(host: Host, Query(question): Query<Question>, errand: Errand) -> Answer<Json<Vec<Value>>> {
    let question = question.resolved(&host.plugins).await;
    let own = async { Ok(serde_json::to_string(&question.explain(&host.plugins).await?)?) };
    let answers = host.about_parent(&errand, &question, own).await.and_then(successes).map_err(refusal)?;
    Ok(Json(answers.iter().map(|answer| parse::<Vec<_>>(answer)).collect::<Answer<Vec<_>>>()?.concat()))
}

fn may_record(question: &Question, errand: &Errand) -> Answer<()> {
    errand.caller.needs(if question.secrets { Right::SeeSecrets } else { Right::Read })
}

async fn record(host: Host, Query(question): Query<Question>, errand: Errand) -> Answer<impl IntoResponse> {
    may_record(&question, &errand)?;
    let question = question.resolved(&host.plugins).await;
    let own = async { Ok(serde_json::to_string(&question.record(&host.plugins).await?)?) };
    let first =
        host.about_parent(&errand, &question, own).await.and_then(successes).map_err(refusal)?.into_iter().next();
    Ok(([(header::CONTENT_TYPE, "application/json")], first.unwrap_or_default()))
}

async fn explain_webhooks(host: Host, Query(question): Query<Question>, errand: Errand) -> Answer<impl IntoResponse> {
    let own = question.resolved(&host.plugins).await.failed_calls(&host.plugins);
    Ok(Json(Vec::from_iter(host.any_of(&errand, own).await.map_err(refusal)?.into_iter().flatten())))
}

async fn record_webhook(host: Host, Query(question): Query<Question>, errand: Errand) -> Answer<impl IntoResponse> {
    may_record(&question, &errand)?;
    let own = question.resolved(&host.plugins).await.record_failed_call(&host.plugins).await;
    Ok(Json(host.any_of(&errand, own).await.map_err(refusal)?.into_iter().next()))
}
