//! The console's files, and the server behind `windlass ui`.

use super::{
    access::{Caller, Right},
    link::{Address, Link},
};
use anyhow::Result;
use axum::{
    Router,
    extract::{ConnectInfo, Path, Query, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use serde::Deserialize;
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio::{net::TcpListener, sync::Mutex, time::timeout};

macro_rules! embedded {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded!(
    "index.html" "console.css" "icon.svg" "app.js" "dom.js" "fleet.js" "host.js" "parent.js" "plugin.js" "routes.js"
    "upgrade.js" "widgets.js"
);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
/// After this the replica is taken for gone, and another is looked for.
const PATIENCE: Duration = Duration::from_secs(20);

/// They hold no data, so anyone may have them.
pub fn pages() -> Router {
    Router::new()
        .route("/ui", get(async || file("index.html")))
        .route("/ui/", get(async || file("index.html")))
        .route("/ui/{name}", get(async |Path(name): Path<String>| file(&name)))
}

fn file(name: &str) -> Response {
    let Some((_, text)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript",
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, *text).into_response()
}

struct Relay {
    address: Address,
    link: Mutex<Option<Arc<Link>>>,
}

/// Serves the files from this program, and passes the console's questions on to the host.
pub async fn relay(listener: TcpListener, address: Address, link: Link) -> Result<()> {
    let questions = ["/status", "/parents", "/explain", "/record", "/plugins/{name}/diff"];
    let routes = questions.into_iter().fold(Router::new(), |routes, path| routes.route(path, post(pass_on)));
    let routes = routes
        .with_state(Arc::new(Relay { address: link.pin(address), link: Some(link.into()).into() }))
        .merge(pages());
    let routes = routes.route("/", get(async || Redirect::to("/ui")));
    Ok(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

#[derive(Deserialize)]
struct Secrets {
    #[serde(default)]
    secrets: bool,
}

async fn pass_on(
    State(relay): State<Arc<Relay>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Query(Secrets { secrets }): Query<Secrets>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    if secrets || Caller::of(peer, &headers).is_none() {
        return (StatusCode::FORBIDDEN, "only the console may ask, and not for Secret data".into());
    }
    let ask = async {
        let link = {
            let mut known = relay.link.lock().await;
            let link = match known.clone() {
                Some(link) => link,
                None => relay.address.find().await?.into(),
            };
            known.insert(link).clone()
        };
        link.post(Right::Read, uri.path_and_query().map_or("", |path| path.as_str()), body).await
    };
    let answer = timeout(PATIENCE, ask).await.map_err(anyhow::Error::from).flatten();
    let (status, text) = answer.unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}")));
    // The API server's answers for a Pod that is gone.
    if status.is_server_error() || status == StatusCode::NOT_FOUND || status == StatusCode::BAD_REQUEST {
        *relay.link.lock().await = None;
        return (StatusCode::BAD_GATEWAY, text);
    }
    (status, text)
}
