//! Who may do what at the admin address.
//!
//! A user's RBAC decides by the tokens that it lets them have: each right is a ServiceAccount in the state namespace
//! with no permissions of its own.

use crate::{loopback::is_loopback, runtime::now_ms, services::Services};
use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::Semaphore;
use windlass_core::api::request::Method;

/// A web page cannot send this to another origin without asking first, and is never told yes.
pub const COMMAND_HEADER: &str = "windlass-command";
/// Not `Authorization`, which the API server's proxy keeps for itself.
pub const TOKEN_HEADER: &str = "windlass-token";
/// The sender's name, a space, and its proof.
pub const REPLICA_HEADER: &str = "windlass-replica";
/// Such a token is of no use at the API server.
pub const AUDIENCE: &str = "windlass.dev/admin";
const REVIEW_KEPT_FOR: Duration = Duration::from_secs(10);
const MAX_TOKEN_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Right {
    Read,
    Act,
    SeeSecrets,
}

impl Right {
    const ALL: [Self; 3] = [Self::Read, Self::Act, Self::SeeSecrets];

    /// The name of its ServiceAccount, without `windlass-`, and of the chart's Role.
    pub fn role(self) -> &'static str {
        match self {
            Self::Read => "viewer",
            Self::Act => "operator",
            Self::SeeSecrets => "secret-reader",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// The command line on this machine. In a cluster that means `kubectl exec` or `port-forward`.
    Local,
    /// Another replica, which has checked its own caller.
    Replica,
    With(Right),
}

pub type Refusal = (StatusCode, String);

impl Caller {
    pub fn needs(self, right: Right) -> Result<(), Refusal> {
        match self {
            Self::With(held) if right != Right::Read && right != held => Err((
                StatusCode::FORBIDDEN,
                format!("this needs the windlass command line and the role {}", right.role()),
            )),
            _ => Ok(()),
        }
    }

    /// One that shows no credentials.
    pub fn of(peer: SocketAddr, headers: &HeaderMap) -> Option<Self> {
        let is_relayed = headers.contains_key("x-forwarded-for") || headers.contains_key("x-forwarded-uri");
        if !peer.ip().to_canonical().is_loopback() || is_relayed || !headers.contains_key(COMMAND_HEADER) {
            return None;
        }
        match headers.get(header::ORIGIN) {
            None => Some(Self::Local),
            // Not a page whose own name has been pointed at this machine.
            Some(origin) => is_loopback(&origin.to_str().ok()?.parse().ok()?).then_some(Self::With(Right::Read)),
        }
    }
}

pub struct Doorkeeper {
    services: Arc<Services>,
    reviewed: parking_lot::Mutex<HashMap<String, (Instant, Right)>>,
    /// So that strangers cannot load the API server through the host.
    reviews: Semaphore,
}

impl Doorkeeper {
    pub fn new(services: Arc<Services>) -> Arc<Self> {
        Arc::new(Self { services, reviewed: Default::default(), reviews: Semaphore::new(2) })
    }

    async fn review(&self, token: &str) -> Result<Right, String> {
        let known = {
            let mut reviewed = self.reviewed.lock();
            reviewed.retain(|_, (at, _)| at.elapsed() < REVIEW_KEPT_FOR);
            reviewed.get(token).map(|(_, right)| *right)
        };
        if let Some(right) = known {
            return Ok(right);
        }
        let _turn = self.reviews.acquire().await;
        let (path, api) = ("/apis/authentication.k8s.io/v1/tokenreviews", self.services.api.unfenced());
        let review = json!({"spec": {"token": token, "audiences": [AUDIENCE]}});
        let answer = api.write(Method::Post, path, "windlass", &review).await;
        let answer = answer.map_err(|error| format!("the host cannot check the token: {error}"))?;
        let status = serde_json::from_slice::<Value>(&answer).unwrap_or_default()["status"].take();
        let account = |right: &Right| {
            format!("system:serviceaccount:{}:windlass-{}", self.services.state_namespace, right.role())
        };
        let is_good = status["authenticated"] == true && status["audiences"] == json!([AUDIENCE]);
        let right = Right::ALL.into_iter().find(|right| is_good && status["user"]["username"] == account(right));
        let right = right.ok_or("the token is not one for this host")?;
        self.reviewed.lock().insert(token.into(), (Instant::now(), right));
        Ok(right)
    }

    async fn identify(&self, peer: SocketAddr, headers: &HeaderMap, path: &str) -> Result<Caller, String> {
        let text =
            |name| headers.get(name).map(|value| value.to_str().ok().filter(|text| text.len() < MAX_TOKEN_BYTES));
        if let Some(claim) = text(REPLICA_HEADER) {
            let is_proven = || {
                let ((sender, proof), table) = (claim?.split_once(' ')?, self.services.shard_table.as_ref()?);
                table
                    .contacts()
                    .remove(sender)??
                    .has_signed(proof, &table.id(), path, now_ms())
                    .then_some(Caller::Replica)
            };
            return is_proven().ok_or("it does not know the sender as a replica".into());
        }
        match text(TOKEN_HEADER) {
            Some(token) => self.review(token.ok_or("the token is malformed")?).await.map(Caller::With),
            None => Caller::of(peer, headers).ok_or(
                "from beyond loopback, use the windlass command line with a kubeconfig, such as `windlass ui`".into(),
            ),
        }
    }
}

/// Turns strangers away, and tells the routes who the others are.
pub async fn admit(
    State(keeper): State<Arc<Doorkeeper>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path_and_query().map_or("", |path| path.as_str());
    match keeper.identify(peer, request.headers(), path).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(why) => (StatusCode::FORBIDDEN, format!("{why}\n")).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(peer: &str, headers: &[(&'static str, &str)]) -> Option<Caller> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Caller::of(peer.parse().unwrap(), &headers.collect())
    }

    #[test]
    fn a_command_needs_a_loopback_peer_and_the_header() {
        for peer in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert_eq!(caller(peer, &[(COMMAND_HEADER, "1")]), Some(Caller::Local), "{peer}");
            assert_eq!(caller(peer, &[]), None, "{peer}");
            assert_eq!(caller(peer, &[(COMMAND_HEADER, "1"), ("x-forwarded-for", "192.0.2.1")]), None, "{peer}");
        }
        // Addresses reserved for documentation. Nothing is sent to them.
        for peer in ["192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"] {
            assert_eq!(caller(peer, &[(COMMAND_HEADER, "1")]), None, "{peer}");
        }
    }

    #[test]
    fn a_page_may_only_read_and_only_if_it_came_from_this_machine() {
        let page = |origin| caller("127.0.0.1:1", &[(COMMAND_HEADER, "1"), ("origin", origin)]);
        assert_eq!(page("http://localhost:8080"), Some(Caller::With(Right::Read)));
        assert_eq!((page("http://rebound.example:8080"), page("null")), (None, None));
    }

    #[test]
    fn acting_and_seeing_secrets_do_not_imply_each_other() {
        let allowed = |held| Right::ALL.map(|right| Caller::With(held).needs(right).is_ok());
        assert_eq!(Right::ALL.map(allowed), [[true, false, false], [true, true, false], [true, false, true]]);
    }
}
