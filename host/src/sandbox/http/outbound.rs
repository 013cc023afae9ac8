//! Sends a plugin's requests to its granted origins, with credentials that the guest never sees.

use super::{
    body::read_body,
    children::ChildNetwork,
    exchange::{NOT_GRANTED, failed},
    sigv4,
};
use crate::loopback::is_loopback;
use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderName, HeaderValue, Method, Request, Response, header};
use std::sync::{Arc, atomic::AtomicUsize};
use tokio::sync::OnceCell;
use url::Url;
use windlass_core::{
    access::dry_run,
    spec::{
        call::Cluster,
        contract::Problem,
        http_grant::{HttpGrant, SecretHeader, Signing},
        limits,
    },
};

const MAX_RESPONSE_HEADER_BYTES: usize = 16 << 10;
/// Masking a value shorter than this would damage innocent text.
const MIN_MASKED_BYTES: usize = 8;

/// Reads one key of a Secret that the operator named in a grant.
pub trait Secrets: Send + Sync {
    fn value<'a>(&'a self, namespace: &'a str, name: &'a str, key: &'a str) -> BoxFuture<'a, Result<Vec<u8>, Problem>>;
}

pub struct Outbound {
    grants: Vec<HttpGrant>,
    /// Set if it may call its parents' children.
    children: Option<ChildNetwork>,
    secrets: Arc<dyn Secrets>,
    /// Built on first use, since they load the system's certificates.
    client: OnceCell<reqwest::Client>,
    loopback_client: OnceCell<reqwest::Client>,
    signer: sigv4::Signer,
}

impl Outbound {
    pub fn new(
        grants: &[HttpGrant],
        children: Option<ChildNetwork>,
        secrets: Arc<dyn Secrets>,
    ) -> anyhow::Result<Arc<Self>> {
        for (index, grant) in grants.iter().enumerate() {
            let origin = &grant.origin;
            ensure!(!grants[..index].iter().any(|earlier| earlier.covers(origin)), "{origin} is granted twice");
            if let Some(SecretHeader { name, .. }) = &grant.header {
                HeaderName::try_from(name)
                    .with_context(|| format!("the grant for {origin} names the header {name:?}"))?;
            }
        }
        let (client, loopback_client) = Default::default();
        Ok(Arc::new(Self {
            grants: grants.to_vec(),
            children,
            secrets,
            client,
            loopback_client,
            signer: Default::default(),
        }))
    }

    pub(super) async fn send(
        &self,
        mut request: Request<Bytes>,
        cluster: Option<&dyn Cluster>,
        total: &AtomicUsize,
    ) -> Result<Response<Bytes>, Problem> {
        // The grant check, the signature and the connection all use this one reading of the URL.
        let url = Url::parse(&request.uri().to_string()).map_err(failed)?;
        check_request(request.method(), &url)?;
        let grant = self.grant_for(&url);
        let (client, url) = match (grant, self.children.zip(cluster)) {
            (Some(_), _) => (self.client_for(&url).await.map_err(failed)?.clone(), url),
            (None, Some((network, cluster))) => network.reach(cluster, url, builder())?,
            (None, None) => {
                let origin = url.origin().ascii_serialization();
                return Err(Problem::new(NOT_GRANTED, format!("the origin {origin} is not granted")));
            }
        };
        *request.uri_mut() = url.as_str().parse().map_err(failed)?;
        // A compressed response could carry a credential past `mask`.
        request.headers_mut().remove(header::ACCEPT_ENCODING);
        request.headers_mut().remove(header::CONTENT_LENGTH);

        let mut credentials = Vec::new();
        if let Some(header) = grant.and_then(|grant| grant.header.as_ref()) {
            credentials.push(self.add_secret(header, &mut request).await?);
        }
        if grant.is_some_and(|grant| grant.sign == Some(Signing::AwsSigv4)) {
            credentials.extend(self.signer.sign(&mut request).await.map_err(failed)?);
        }

        let response = client.execute(request.try_into().map_err(failed)?).await;
        let (mut head, body) = Response::from(response.map_err(|error| failed(error.without_url()))?).into_parts();
        let header_bytes: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        if header_bytes > MAX_RESPONSE_HEADER_BYTES {
            return Err(limits::exceeded(format!(
                "the response's headers exceed {} KiB",
                MAX_RESPONSE_HEADER_BYTES >> 10
            )));
        }
        // A session cookie is as good as the credential that earned it.
        if !credentials.is_empty() {
            head.headers.remove(header::SET_COOKIE);
        }
        for value in head.headers.values_mut() {
            *value = HeaderValue::try_from(mask(value.as_bytes().into(), &credentials)).map_err(failed)?;
        }
        let body = mask(read_body(body, total).await?.into(), &credentials);
        Ok(Response::from_parts(head, body.into()))
    }

    pub(super) fn only_reads(&self, request: &Request<Bytes>) -> bool {
        let url = Url::parse(&request.uri().to_string()).ok();
        let grant = url.and_then(|url| self.grant_for(&url));
        let service = request.headers().get(sigv4::SERVICE).and_then(|name| name.to_str().ok()).unwrap_or_default();
        let is_signed = grant.is_some_and(|grant| grant.sign == Some(Signing::AwsSigv4));
        dry_run::only_reads(request, is_signed.then_some(service))
    }

    fn grant_for(&self, url: &Url) -> Option<&HttpGrant> {
        let origin = url.origin().ascii_serialization();
        self.grants.iter().find(|grant| grant.covers(&origin))
    }

    async fn client_for(&self, url: &Url) -> reqwest::Result<&reqwest::Client> {
        // Through a proxy, a loopback origin would be another machine's.
        if is_loopback(url) {
            self.loopback_client.get_or_try_init(async || builder().no_proxy().build()).await
        } else {
            self.client.get_or_try_init(async || builder().build()).await
        }
    }

    /// Returns the secret.
    async fn add_secret(&self, header: &SecretHeader, request: &mut Request<Bytes>) -> Result<Vec<u8>, Problem> {
        let source = &header.secret_key_ref;
        let secret = self.secrets.value(&source.namespace, &source.name, &source.key).await;
        // Under its own reason, a missing Secret could pass for an ungranted origin or a time-out.
        let secret = secret.map_err(failed)?;
        // A Secret made from a file usually ends with a newline.
        let secret = secret.trim_ascii();
        let mut value = HeaderValue::try_from([header.prefix.as_bytes(), secret].concat())
            .with_context(|| format!("key {} of Secret {}/{}", source.key, source.namespace, source.name))
            .map_err(failed)?;
        value.set_sensitive(true);
        request.headers_mut().insert(HeaderName::try_from(&header.name).map_err(failed)?, value);
        Ok(secret.to_vec())
    }
}

fn check_request(method: &Method, url: &Url) -> Result<(), Problem> {
    let refuse = |message: String| Err(Problem::new(NOT_GRANTED, message));
    if matches!(*method, Method::CONNECT | Method::TRACE) {
        return refuse(format!("{method} requests are never sent"));
    } else if !url.username().is_empty() || url.password().is_some() {
        return refuse(format!("a URL for {} may not name a user", url.origin().ascii_serialization()));
    }
    Ok(())
}

fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(8)
}

/// Servers quote credentials back in errors: AWS does so with the session token when a signature does not match.
fn mask(mut text: Vec<u8>, credentials: &[Vec<u8>]) -> Vec<u8> {
    for credential in credentials.iter().filter(|credential| credential.len() >= MIN_MASKED_BYTES) {
        for start in memchr::memmem::find_iter(&text, credential).collect::<Vec<_>>() {
            text[start..start + credential.len()].fill(b'*');
        }
    }
    text
}
