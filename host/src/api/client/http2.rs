//! One HTTP/2 connection, which is closed when it does not answer a ping.

use bytes::Bytes;
use futures::Stream;
use h2::{Ping, PingPong, Reason, client::SendRequest};
use http::{Request, Response};
use std::{
    sync::Arc,
    task::{Context, Waker},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{sleep, timeout},
};

/// client-go's figures.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
const STREAM_WINDOW: u32 = 4 << 20;
/// Far above a stream's, so that one slow reader holds up no other.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// Each request in flight holds one `Arc` of it.
pub struct Connection(SendRequest<Bytes>);

impl Connection {
    pub async fn open(io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> anyhow::Result<Arc<Self>> {
        let mut builder = h2::client::Builder::new();
        builder.enable_push(false).initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, mut connection) = builder.handshake(io).await?;
        let mut pings = connection.ping_pong().ok_or_else(|| anyhow::anyhow!("cannot send pings"))?;
        // The server's limit on streams arrives before its first answer.
        tokio::select! {
            pong = pings.ping(Ping::opaque()) => pong.map(|_| ())?,
            ended = &mut connection => anyhow::bail!(ended.map_or_else(|error| error.to_string(), |()| "closed".into())),
        }
        tokio::spawn(async move {
            tokio::select! {
                _ = connection => {}
                () = until_dead(pings) => tracing::warn!("a connection to the API server is dead; opening another"),
            }
        });
        Ok(Arc::new(Self(sender)))
    }

    /// False once it has failed, or the server has asked for no new requests on it.
    pub fn is_open(&self) -> bool {
        matches!(self.0.clone().poll_ready(&mut Context::from_waker(Waker::noop())), std::task::Poll::Ready(Ok(())))
    }

    /// Past the server's limit, a request would wait for a watch to end.
    pub fn has_room(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) <= self.0.current_max_send_streams()
    }

    pub async fn send(
        self: Arc<Self>,
        request: Request<Bytes>,
    ) -> Result<Response<impl Stream<Item = Result<Bytes, h2::Error>>>, Failure> {
        let (head, body) = request.into_parts();
        let started = self.0.clone().send_request(Request::from_parts(head, ()), body.is_empty());
        let (response, mut upload) = started.map_err(|error| Failure { error, is_unprocessed: true })?;
        if !body.is_empty() {
            // If the server has already refused it, the response says why.
            let _ = upload.send_data(body, true);
        }
        let response = response.await.map_err(|error| {
            let is_turned_away = error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM);
            Failure { is_unprocessed: error.is_remote() && is_turned_away, error }
        })?;
        Ok(response.map(|download| {
            futures::stream::try_unfold((download, self), async |(mut download, connection)| {
                let data = match download.data().await {
                    // How a server that answered early says that it wants no more of the request.
                    Some(Err(error)) if error.is_reset() && error.reason() == Some(Reason::NO_ERROR) => None,
                    data => data.transpose()?,
                };
                let Some(data) = data else { return Ok(None) };
                download.flow_control().release_capacity(data.len())?;
                Ok(Some((data, (download, connection))))
            })
        }))
    }
}

pub struct Failure {
    pub error: h2::Error,
    /// The protocol guarantees that the server did nothing, so the request may be sent again.
    pub is_unprocessed: bool,
}

async fn until_dead(mut pings: PingPong) {
    loop {
        sleep(PING_INTERVAL).await;
        if timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await.is_err() {
            return;
        }
    }
}
