//! Keeps commands to the command line on this machine.

use axum::{
    extract::{ConnectInfo, Request},
    http::{HeaderMap, StatusCode},
    middleware::Next,
    response::{IntoResponse, Response},
};
use std::net::SocketAddr;

/// A web page cannot send this to another origin without asking first, and is never told yes.
pub const COMMAND_HEADER: &str = "windlass-command";

/// In a cluster, loopback means `kubectl exec` or `port-forward`, which Kubernetes authorises.
pub async fn local_only(ConnectInfo(peer): ConnectInfo<SocketAddr>, request: Request, next: Next) -> Response {
    if is_local_command(peer, request.headers()) {
        return next.run(request).await;
    }
    (StatusCode::FORBIDDEN, "commands are taken only from the windlass command line, over loopback\n").into_response()
}

fn is_local_command(peer: SocketAddr, headers: &HeaderMap) -> bool {
    peer.ip().to_canonical().is_loopback() && headers.contains_key(COMMAND_HEADER)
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
