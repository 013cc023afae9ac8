//! HTTP towards registries: whom to trust, where a login may go, and how much is read.

use super::reference::DOCKER_HUB;
use crate::loopback::is_loopback;
use crate::tls;
use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use reqwest::{
    Method, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION},
};
use rustls::{ClientConfig, pki_types::CertificateDer};
use rustls_platform_verifier::Verifier;
use serde_json::Value;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio::time::timeout;
use url::{Origin, Position, Url};
use windlass_core::k8s::json;

const MAX_REDIRECTS: usize = 10;
const MAX_ERROR_BYTES: u64 = 64 << 10;
const MAX_SILENCE: Duration = Duration::from_secs(60);
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 32 << 10;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Transport {
    /// A registry to reach over plain HTTP, as loopback ones may be; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    plain_http: Vec<String>,
    /// Certificate authorities in PEM to trust for registries, besides the system's; may be repeated
    #[arg(long, value_name = "FILE")]
    registry_ca: Vec<PathBuf>,
}

impl Transport {
    pub(super) fn authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        let read = |path: &Path| tls::certificates(&std::fs::read(path)?);
        let mut all = vec![];
        for path in &self.registry_ca {
            all.extend(read(path).with_context(|| format!("cannot use --registry-ca {}", path.display()))?);
        }
        Ok(all)
    }

    fn tls(&self) -> Result<ClientConfig> {
        let (authorities, builder) = (self.authorities()?, ClientConfig::builder_with_provider(tls::provider().into()));
        let builder = builder.with_safe_default_protocol_versions()?;
        let verifier = Verifier::new_with_extra_roots(authorities.clone(), builder.crypto_provider().clone());
        let verifier = tls::OrSelfSigned { verifier: Arc::new(verifier.context("cannot set up TLS")?), authorities };
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
    }

    /// The authorities are read each time, so a renewed one needs no restart.
    pub(super) async fn client(&self, registry: &str) -> Result<Client> {
        let transport = self.clone();
        let is_local = is_loopback(&api_root("https", registry)?);
        tokio::task::spawn_blocking(move || {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(10))
                .redirect(reqwest::redirect::Policy::none())
                .tls_backend_preconfigured(transport.tls()?);
            // Through a proxy, a loopback registry would be another machine's.
            let http = if is_local { builder.no_proxy() } else { builder }.build().context("cannot set up TLS")?;
            Ok(Client { http, transport })
        })
        .await?
    }

    fn names(&self, url: &Url) -> bool {
        self.plain_http.iter().any(|named| api_root("http", named).is_ok_and(|root| root.origin() == url.origin()))
    }

    /// Whether a login for the registry at `root` may go to `url`.
    fn is_private_enough(&self, url: &Url, root: &Url) -> bool {
        url.scheme() == "https" || self.names(url) || self.names(root) || (is_loopback(url) && is_loopback(root))
    }
}

fn api_root(scheme: &str, registry: &str) -> Result<Url> {
    let host = if registry == DOCKER_HUB { "registry-1.docker.io" } else { registry };
    Ok(format!("{scheme}://{host}/v2/").parse()?)
}

pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    pub accept: String,
    /// With its media type.
    pub body: Option<(&'static str, Bytes)>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, accept: "*/*".into(), body: None }
    }
}

/// An `Authorization` header, and the one origin that may see it.
pub(super) struct Authorization {
    origin: Origin,
    header: HeaderValue,
}

impl Authorization {
    pub fn new(url: &Url, header: &str) -> Result<Self> {
        let mut header = HeaderValue::from_str(header).context("the token does not fit in an HTTP header")?;
        header.set_sensitive(true);
        Ok(Self { origin: url.origin(), header })
    }
}

pub(super) struct Client {
    http: reqwest::Client,
    transport: Transport,
}

impl Client {
    /// The URL of the registry's `/v2/`, and its answer there to a stranger.
    pub async fn greet(&self, registry: &str) -> Result<(Url, Response)> {
        let greet = |root: Url| async move {
            let response = self.send(&Request::new(Method::GET, root.clone()), None).await?;
            anyhow::Ok((root, response))
        };
        let plain = api_root("http", registry)?;
        if self.transport.names(&plain) {
            return greet(plain).await;
        }
        // A port that speaks TLS hangs up on plain HTTP, or answers 400.
        if is_loopback(&plain)
            && let Ok((root, response)) = greet(plain).await
            && response.status() != StatusCode::BAD_REQUEST
            && response.url().scheme() == "http"
        {
            return Ok((root, response));
        }
        greet(api_root("https", registry)?).await
    }

    pub fn check_token_service(&self, url: &Url, root: &Url) -> Result<()> {
        let service = &url[Position::BeforeHost..Position::AfterPort];
        let is_private = self.transport.is_private_enough(url, root);
        ensure!(
            is_private,
            "its token service has no TLS; to send it a login all the same, add --plain-http {service}"
        );
        Ok(())
    }

    /// Follows redirects, since most registries keep their layers elsewhere. No login and no body goes with them.
    pub async fn send(&self, request: &Request, authorization: Option<&Authorization>) -> Result<Response> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(request, &url, authorization).await?;
            match location(&response).filter(|_| response.status().is_redirection()) {
                Some(next) if request.body.is_none() || next.origin() == url.origin() => url = next,
                _ => return Ok(response),
            }
        }
        bail!("the registry redirected more than {MAX_REDIRECTS} times")
    }

    async fn send_once(&self, request: &Request, url: &Url, authorization: Option<&Authorization>) -> Result<Response> {
        let mut builder = self.http.request(request.method.clone(), url.clone()).header(ACCEPT, &request.accept);
        if let Some(authorization) = authorization.filter(|authorization| authorization.origin == url.origin()) {
            builder = builder.header(AUTHORIZATION, &authorization.header);
        }
        let mut patience = MAX_SILENCE;
        if let Some((media_type, body)) = &request.body {
            builder = builder.header(CONTENT_TYPE, *media_type).header(CONTENT_LENGTH, body.len()).body(body.clone());
            patience += Duration::from_secs(body.len() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        }
        wait_for(url, patience, builder.send()).await
    }
}

/// The error leaves out the rest of the URL, whose query may be a credential.
async fn wait_for<T>(url: &Url, patience: Duration, step: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let cause = match timeout(patience, step).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => anyhow::Error::new(error.without_url()).root_cause().to_string(),
        Err(_) => format!("waited {} s", patience.as_secs()),
    };
    ensure!(
        !cause.contains("UnknownIssuer"),
        "no trusted authority issued the certificate of {host}; name a private one with --registry-ca"
    );
    bail!("no answer from {host}: {cause}")
}

pub(super) fn location(response: &Response) -> Option<Url> {
    response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

/// `None` as soon as it is known to be longer than `max_bytes`.
pub(super) async fn read_body(mut response: Response, max_bytes: u64) -> Result<Option<Bytes>> {
    let announced = response.content_length().unwrap_or(0);
    if announced > max_bytes {
        return Ok(None);
    }
    let (url, mut body) = (response.url().clone(), Vec::with_capacity(announced as usize));
    while let Some(chunk) = wait_for(&url, MAX_SILENCE, response.chunk()).await.context("the answer is cut short")? {
        if (body.len() + chunk.len()) as u64 > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body.into()))
}

/// An unwanted answer as an error, with the reason that a registry or an OAuth 2 service gives in it.
pub(super) async fn complaint(who: &str, response: Response) -> anyhow::Error {
    let status = response.status();
    let body = read_body(response, MAX_ERROR_BYTES).await.unwrap_or_default().unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let places = ["/errors/0/message", "/errors/0/code", "/error_description", "/error", "/details"];
    match places.iter().find_map(|place| body.pointer(place)?.as_str()) {
        Some(reason) => anyhow!("{who} answered {status}: {}", json::clip(reason, 256)),
        None => anyhow!("{who} answered {status}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_without_tls_only_within_loopback_or_where_the_operator_said() {
        let transport = Transport { plain_http: vec!["inside.test:5000".into()], ..Transport::default() };
        for (service, root, is_allowed) in [
            ("https://auth.test", "https://a.test", true),
            ("http://inside.test:5000", "https://a.test", true),
            ("http://auth.test", "http://inside.test:5000", true),
            ("http://localhost:1", "https://127.0.0.1:2", true),
            ("http://[::1]:1", "http://localhost", true),
            ("http://inside.test", "https://a.test", false),
            ("http://localhost:1", "https://a.test", false),
            ("http://localhost.test", "https://localhost", false),
            ("http://127.0.0.1.test", "https://localhost", false),
            ("http://192.0.2.1", "https://localhost", false),
        ] {
            let [service, root] = [service, root].map(|url| Url::parse(url).unwrap());
            assert_eq!(transport.is_private_enough(&service, &root), is_allowed, "{service} for {root}");
        }
    }
}
