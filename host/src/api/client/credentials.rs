//! What a kubeconfig's user authenticates with now.

use super::exec;
use anyhow::{Context, Result, ensure};
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderMap, HeaderValue, Request, Response, header::AUTHORIZATION};
use jiff::{SignedDuration, Timestamp};
use kube::{
    client::{ConfigExt, middleware::AuthLayer},
    config::{Config, ExecConfig},
};
use std::future::ready;
use tower::{BoxError, Layer, Service, ServiceExt, util::BoxCloneService};

/// The kubelet replaces a projected token well before it expires.
const REREAD: SignedDuration = SignedDuration::from_mins(1);

pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<exec::Certificate>,
    pub expires: Option<Timestamp>,
}

impl Credential {
    pub fn is_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.certificate == other.certificate
    }

    fn for_a_while(authorization: Option<HeaderValue>) -> Self {
        Self { authorization, certificate: None, expires: Some(Timestamp::now() + REREAD) }
    }
}

pub enum Source {
    TokenFile(String),
    Exec(Box<ExecConfig>),
    /// An inline token or password, a legacy `auth-provider`, or nothing.
    Kubeconfig(Option<AuthLayer>),
}

impl Source {
    /// With client-go's precedence: a token file over an inline token, and anything over `exec`.
    pub async fn of(config: &Config) -> Result<Self> {
        let mut config = config.clone();
        let user = &mut config.auth_info;
        let (file, exec) = (user.token_file.take(), user.exec.take());
        if let Some(path) = file.filter(|path| user.token.is_none() || std::path::Path::new(path).exists()) {
            return Ok(Self::TokenFile(path));
        }
        // kube panics on one that a header cannot hold.
        if user.token.is_some() {
            bearer(serde_json::to_value(&*user)?["token"].as_str().unwrap_or_default())?;
        }
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        // A provider may run a program, and wait for it.
        Ok(match (tokio::task::spawn_blocking(move || config.auth_layer()).await??, exec) {
            (None, Some(exec)) if !has_certificate => Self::Exec(exec.into()),
            (layer, _) => Self::Kubeconfig(layer),
        })
    }

    pub async fn fetch(&self) -> Result<Credential> {
        match self {
            Self::TokenFile(path) => {
                let read = async { bearer(&encoding_rs::UTF_8.decode(&tokio::fs::read(path).await?).0) };
                let token = read.await.with_context(|| format!("cannot use the token file {path}"))?;
                Ok(Credential::for_a_while(Some(token)))
            }
            Self::Exec(plugin) => {
                let exec::Issued { token, certificate, expires } = exec::run(plugin).await?;
                Ok(Credential { authorization: token.as_deref().map(bearer).transpose()?, certificate, expires })
            }
            Self::Kubeconfig(None) => Ok(Credential { authorization: None, certificate: None, expires: None }),
            Self::Kubeconfig(Some(layer)) => {
                Ok(Credential::for_a_while(headers_from(layer).await?.remove(AUTHORIZATION)))
            }
        }
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    ensure!(!token.trim().is_empty(), "the token is empty");
    let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut value = value.ok().context("the token is not one line of text")?;
    value.set_sensitive(true);
    Ok(value)
}

type Echo = BoxCloneService<Request<String>, Response<String>, BoxError>;

/// The headers that one of kube's layers adds to a request.
pub fn headers_from<L>(layer: &L) -> BoxFuture<'static, Result<HeaderMap>>
where
    L: Layer<Echo>,
    L::Service: Service<Request<String>, Response = Response<String>, Error = BoxError, Future: Send> + Send + 'static,
{
    let echo = Echo::new(tower::service_fn(|request: Request<String>| {
        let mut response = Response::default();
        *response.headers_mut() = request.into_parts().0.headers;
        ready(Ok(response))
    }));
    let response = layer.layer(echo).oneshot(Request::default());
    response.map_ok(|response| response.into_parts().0.headers).map_err(anyhow::Error::from_boxed).boxed()
}
