//! How a connection to the API server is made: TCP, the kubeconfig's proxy, then TLS.

use super::exec::Certificate;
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
use kube::{
    client::ConfigExt,
    config::{AuthInfo, Config},
};
use std::time::Duration;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Reaches the server's port. Any TLS in it is the proxy's.
type Route = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<tokio::net::TcpStream>>, BoxError>;
pub type Dialer = HttpsConnector<Route>;

/// One that offers HTTP/2, and one that does not.
pub fn dialers(config: &Config, issued: Option<&Certificate>) -> Result<(Dialer, Dialer)> {
    let config = with_only_certificate(config.clone(), issued);
    let (tls, route) = (config.rustls_client_config()?, route(&config)?);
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

/// Given the rest of the user, kube would run the credential plugin once more.
fn with_only_certificate(mut config: Config, issued: Option<&Certificate>) -> Config {
    let AuthInfo { client_certificate, client_certificate_data, client_key, client_key_data, .. } =
        std::mem::take(&mut config.auth_info);
    let user = &mut config.auth_info;
    (user.client_certificate, user.client_key) = (client_certificate, client_key);
    (user.client_certificate_data, user.client_key_data) = match issued {
        Some(issued) => (Some(STANDARD.encode(&issued.chain)), Some(STANDARD.encode(&issued.key).into())),
        None => (client_certificate_data, client_key_data),
    };
    config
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
    let url = url::Url::parse(&proxy.to_string()).context("the proxy's URL")?;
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
            let mut tunnel = Tunnel::new(proxy.clone(), config.rustls_https_connector_with_connector(tcp)?);
            if let Some((user, password)) = login {
                tunnel = tunnel.with_auth(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).parse()?);
            }
            Ok(Route::new(tunnel.map_err(BoxError::from)))
        }
        other => bail!("the proxy's scheme is {other:?}, and not http, https or socks5"),
    }
}
