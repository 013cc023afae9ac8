//! How a connection to the API server is made: TCP, the kubeconfig's proxy, then TLS.

use super::exec::Certificate;
use crate::tls;
use anyhow::{Context, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use kube::{client::ConfigExt, config::Config};
use rustls::{ClientConfig, RootCertStore, client::WebPkiServerVerifier};
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Reaches the server's port. Any TLS in it is the proxy's.
type Route = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<tokio::net::TcpStream>>, BoxError>;
pub type Dialer = HttpsConnector<Route>;

/// One that offers HTTP/2, and one that does not.
pub fn dialers(config: &Config, issued: Option<&Certificate>) -> Result<(Dialer, Dialer)> {
    // Given the user, kube would run the credential plugin once more.
    let mut config = config.clone();
    let user = serde_json::to_value(std::mem::take(&mut config.auth_info))?;
    let (mut tls, route) = (trusting(&config)?, route(&config)?);
    match (issued, pem(&user, "client-certificate")?, pem(&user, "client-key")?) {
        (Some(issued), ..) => {
            tls.client_auth_cert_resolver = tls::identity(issued.chain.as_ref(), issued.key.as_ref())?
        }
        (None, Some(chain), Some(key)) => tls.client_auth_cert_resolver = tls::identity(&chain, &key)?,
        (None, Some(_), None) => bail!("the user has a client certificate and no client key"),
        (None, None, _) => {}
    }
    let name = config.tls_server_name.clone().map(TryInto::try_into).transpose().context("tls-server-name")?;
    let builder = || {
        let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        match Option::clone(&name) {
            Some(name) => builder.with_server_name_resolver(FixedServerNameResolver::new(name)),
            None => builder,
        }
    };
    Ok((builder().enable_all_versions().wrap_connector(route.clone()), builder().enable_http1().wrap_connector(route)))
}

fn trusting(config: &Config) -> Result<ClientConfig> {
    let mut tls = config.rustls_client_config()?;
    // A Pod's authorities are in a file that kube reads again as it rotates.
    if let (Some(roots), None, false) = (&config.root_cert, &config.root_cert_file, config.accept_invalid_certs) {
        let (authorities, mut store) = (roots.iter().cloned().map(Into::into).collect(), RootCertStore::empty());
        store.add_parsable_certificates(Vec::clone(&authorities));
        let verifier = WebPkiServerVerifier::builder_with_provider(store.into(), tls.crypto_provider().clone());
        let verifier = verifier.build().context("certificate-authority")?;
        tls.dangerous().set_certificate_verifier(Arc::new(tls::OrSelfSigned { verifier, authorities }));
    }
    Ok(tls)
}

/// What the user has under `FIELD-data`, or else in the file that `FIELD` names.
fn pem(user: &Value, field: &str) -> Result<Option<Vec<u8>>> {
    if let Some(data) = user[format!("{field}-data")].as_str() {
        return STANDARD.decode(data).map(Some).with_context(|| format!("{field}-data is not base64"));
    }
    let read = |path| std::fs::read(path).with_context(|| format!("cannot read the {field} {path}"));
    user[field].as_str().map(read).transpose()
}

fn route(config: &Config) -> Result<Route> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(TIMEOUT));
    // HTTP/1.1 has no pings, and these notice a dead peer as soon.
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));
    let Some(proxy) = &config.proxy_url else {
        return Ok(Route::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let scheme = if proxy.scheme().is_none() { "http://" } else { "" };
    let url = url::Url::parse(&format!("{scheme}{proxy}")).context("the proxy's URL")?;
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = (!url.username().is_empty()).then(|| (decode(url.username()), decode(url.password().unwrap_or(""))));
    match url.scheme() {
        // Either way the proxy resolves the name, as it does for Go.
        "socks5" | "socks5h" => {
            let address = format!("socks5://{}:{}", url.host_str().unwrap_or(""), url.port().unwrap_or(1080));
            let mut socks = SocksV5::new(address.parse()?, tcp);
            if let Some((user, password)) = login {
                socks = socks.with_auth(user, password);
            }
            Ok(Route::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)))
        }
        "http" | "https" => {
            let mut tunnel = Tunnel::new(url.as_str().parse()?, config.rustls_https_connector_with_connector(tcp)?);
            if let Some((user, password)) = login {
                tunnel = tunnel.with_auth(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).parse()?);
            }
            Ok(Route::new(tunnel.map_err(BoxError::from)))
        }
        other => bail!("the proxy's scheme is {other:?}, and not http, https or socks5"),
    }
}
