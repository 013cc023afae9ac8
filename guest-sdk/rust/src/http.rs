//! A blocking HTTP client for the origins that a plugin [declares](crate::Plugin::http) and the operator grants,
//! and for a parent's [own Services and Pods](crate::Plugin::child_http).
//!
//! ```
//! use windlass_sdk::http::{self, Request, Response};
//!
//! # fn main() -> windlass_sdk::Result<()> {
//! let _server = http::fake(|request| Ok(Response::new(format!("you asked for {}", request.uri().path()).into())));
//! let response = http::send(Request::get("https://api.example.com/teams").body("")?)?;
//! assert_eq!(response.body(), b"you asked for /teams");
//! # Ok(()) }
//! ```

pub use ::http::{HeaderMap, Method, Request, Response, StatusCode, header};
#[cfg(not(target_arch = "wasm32"))]
pub use native::{FakeServer, fake};

#[cfg(not(target_arch = "wasm32"))]
use native::exchange;
#[cfg(target_arch = "wasm32")]
use wasi::exchange;

/// The request header that tells the host which AWS service to sign for, such as `iam`.
pub const AWS_SERVICE: &str = "windlass-aws-service";
/// The request header that tells the host which AWS region to sign for.
pub const AWS_REGION: &str = "windlass-aws-region";

/// Why a request got no response. The server may still have carried it out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The operator has not granted this origin.
    NotGranted(String),
    /// The server did not answer in time.
    Timeout,
    /// Anything else, such as a refused connection or a body over the limit.
    Failed(String),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotGranted(origin) => write!(f, "the request to {origin} is not granted"),
            Self::Timeout => f.write_str("the server did not answer in time"),
            Self::Failed(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

/// Sends a request and reads the whole response. Any status is `Ok`, and a redirect is not followed.
pub fn send(request: Request<impl Into<Vec<u8>>>) -> Result<Response<Vec<u8>>, Error> {
    exchange(request.map(Into::into))
}

#[cfg(target_arch = "wasm32")]
mod wasi {
    use super::{Error, Request, Response};
    use std::fmt::Debug;
    use std::io::{Read, Write};
    use wasip2::http::outgoing_handler::handle;
    use wasip2::http::types::{ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme};

    pub fn exchange(request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, Error> {
        let uri = request.uri();
        let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(Error::Failed("a URL needs a scheme and a host".into()));
        };
        let explain = |code| match code {
            ErrorCode::HttpRequestDenied => Error::NotGranted(format!("{scheme}://{authority}")),
            ErrorCode::HttpResponseTimeout => Error::Timeout,
            ErrorCode::InternalError(Some(message)) => Error::Failed(message),
            other => Error::Failed(format!("{other:?}")),
        };
        let headers = request.headers().iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()));
        let outgoing = OutgoingRequest::new(Fields::from_list(&headers.collect::<Vec<_>>()).map_err(bad("headers"))?);
        outgoing.set_method(&Method::Other(request.method().to_string())).map_err(bad("method"))?;
        outgoing.set_scheme(Some(&Scheme::Other(scheme.into()))).map_err(bad("scheme"))?;
        outgoing.set_authority(Some(authority.as_str())).map_err(bad("host"))?;
        outgoing.set_path_with_query(uri.path_and_query().map(|path| path.as_str())).map_err(bad("path"))?;
        let body = outgoing.body().map_err(bad("body"))?;
        let pending = handle(outgoing, None).map_err(explain)?;

        // The host stops reading a request that it refuses, and says why in place of the response.
        let written = body.write().map_err(bad("body"))?.write_all(request.body());
        match written {
            Ok(()) => drop(OutgoingBody::finish(body, None)),
            Err(_) => drop(body),
        }
        pending.subscribe().block();
        read(pending.get().and_then(Result::ok).ok_or(()).map_err(bad("response"))?.map_err(explain)?)
    }

    fn read(incoming: IncomingResponse) -> Result<Response<Vec<u8>>, Error> {
        let head = Response::builder().status(incoming.status());
        let head = incoming.headers().entries().into_iter().fold(head, |head, (name, value)| head.header(name, value));
        let (body, mut bytes) = (incoming.consume().map_err(bad("response"))?, Vec::new());
        body.stream().map_err(bad("response"))?.read_to_end(&mut bytes).map_err(bad("response"))?;
        head.body(bytes).map_err(bad("response"))
    }

    fn bad<E: Debug>(part: &str) -> impl FnOnce(E) -> Error {
        move |error| Error::Failed(format!("bad {part}: {error:?}"))
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use super::{Error, Request, Response};
    use std::cell::RefCell;
    use std::marker::PhantomData;

    type Handler = Box<dyn FnMut(Request<Vec<u8>>) -> Result<Response<Vec<u8>>, Error>>;

    thread_local!(static HANDLER: RefCell<Option<Handler>> = const { RefCell::new(None) });

    /// Answers this thread's requests until it is dropped.
    #[must_use]
    pub struct FakeServer(PhantomData<Handler>);

    /// For native tests, where nothing is ever sent: `handler` answers this thread's requests.
    pub fn fake(handler: impl FnMut(Request<Vec<u8>>) -> Result<Response<Vec<u8>>, Error> + 'static) -> FakeServer {
        HANDLER.set(Some(Box::new(handler)));
        FakeServer(PhantomData)
    }

    impl Drop for FakeServer {
        fn drop(&mut self) {
            HANDLER.set(None);
        }
    }

    pub fn exchange(request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, Error> {
        HANDLER.with_borrow_mut(|handler| match handler {
            Some(handler) => handler(request),
            None => Err(Error::Failed("outside the host, requests need windlass_sdk::http::fake".into())),
        })
    }
}
