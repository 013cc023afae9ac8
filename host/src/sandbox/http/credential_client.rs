//! How AWS's credential chain reaches STS and the other sources: through the same proxy as a guest's requests.

use super::body::read_body;
use crate::loopback::is_loopback;
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        http::{HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector},
        orchestrator::{HttpRequest, HttpResponse},
        result::ConnectorError,
        runtime_components::RuntimeComponents,
    },
};
use bytes::Bytes;
use std::sync::atomic::AtomicUsize;
use url::{Host, Url};

#[derive(Debug)]
pub struct CredentialClient;

#[derive(Debug)]
struct Connector(HttpConnectorSettings);

impl HttpClient for CredentialClient {
    fn http_connector(&self, settings: &HttpConnectorSettings, _: &RuntimeComponents) -> SharedHttpConnector {
        SharedHttpConnector::new(Connector(settings.clone()))
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let settings = self.0.clone();
        HttpConnectorFuture::new(async move {
            send(request, settings).await.map_err(|error| match error.downcast_ref::<reqwest::Error>() {
                Some(cause) if cause.is_timeout() => ConnectorError::timeout(error),
                _ => ConnectorError::io(error),
            })
        })
    }
}

/// Credentials are fetched minutes apart, so no connection is kept.
async fn send(request: HttpRequest, settings: HttpConnectorSettings) -> Result<HttpResponse, BoxError> {
    let request = request.try_into_http1x()?.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
    let request = reqwest::Request::try_from(request)?;
    let mut builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if is_on_this_node(request.url()) {
        builder = builder.no_proxy();
    }
    if let Some(time) = settings.connect_timeout() {
        builder = builder.connect_timeout(time);
    }
    if let Some(time) = settings.read_timeout() {
        builder = builder.read_timeout(time);
    }
    let (head, body) = http::Response::from(builder.build()?.execute(request).await?).into_parts();
    let body = read_body(body, &AtomicUsize::default()).await.map_err(|problem| problem.message)?;
    Ok(HttpResponse::try_from(http::Response::from_parts(head, body.into()))?)
}

/// Instance metadata and the container agents. A proxy would answer with its own machine's credentials.
fn is_on_this_node(url: &Url) -> bool {
    is_loopback(url)
        || match url.host() {
            Some(Host::Ipv4(address)) => address.is_link_local(),
            Some(Host::Ipv6(address)) => address.segments().starts_with(&[0xfd00, 0xec2]),
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sources_on_this_node_bypass_the_proxy() {
        let bypasses = |host: &str| is_on_this_node(&format!("http://{host}/").parse().unwrap());
        assert!(["localhost", "127.0.0.1:80", "[::1]", "169.254.0.1", "[fd00:ec2::1]"].into_iter().all(bypasses));
        assert!(!["sts.example.com", "10.0.0.1", "[fd00:1::1]"].into_iter().any(bypasses));
    }
}
