//! Where the webhooks listen, and how the API server gets there.

use super::{identity::Identity, server::Server, shared::Webhooks};
use crate::{api::Api, metrics::WebhookMetrics};
use anyhow::{Context, Result, ensure};
use std::{net::TcpListener, path::PathBuf, sync::Arc};
use url::{Host, Url};
use windlass_core::{k8s::key::is_dns_label, webhook::configuration::Address};

const DEFAULT_SERVICE: &str = "windlass-webhook";

#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "webhook-options")]
pub struct Options {
    /// Where to serve the plugins' validation, defaults and conversion, such as 0.0.0.0:9443
    #[arg(long, value_name = "ADDR")]
    webhook_addr: Option<String>,
    /// How the API server reaches a host outside the cluster [default: the address, if it is loopback]
    #[arg(long, value_name = "URL", requires = "webhook_addr")]
    webhook_url: Option<Url>,
    /// The Service in the state namespace whose port 443 leads to the address [default: windlass-webhook]
    #[arg(long, value_name = "NAME", requires = "webhook_addr", conflicts_with = "webhook_url")]
    webhook_service: Option<String>,
    /// Serve the tls.crt, tls.key and ca.crt in this folder, as from cert-manager [default: the host makes its own]
    #[arg(long, value_name = "DIR", requires = "webhook_addr")]
    webhook_cert_dir: Option<PathBuf>,
}

impl Options {
    pub fn on_loopback() -> Self {
        Self { webhook_addr: Some("127.0.0.1:0".into()), ..Self::default() }
    }

    /// `None` for a host that serves no webhooks.
    pub fn start(
        &self,
        api: &Api,
        state_namespace: &str,
        confined: &[String],
        metrics: &Arc<WebhookMetrics>,
    ) -> Result<Option<Server>> {
        let Some(addr) = &self.webhook_addr else { return Ok(None) };
        let listener =
            TcpListener::bind(addr).with_context(|| format!("cannot listen on {addr}; pass another --webhook-addr"))?;
        let local = listener.local_addr()?;
        let is_local = local.ip().is_loopback() && self.webhook_service.is_none();
        let (address, name) = match &self.webhook_url {
            Some(url) => at_url(url)?,
            None if is_local => at_url(&format!("https://{local}").parse()?)?,
            None => {
                let service = self.webhook_service.as_deref().unwrap_or(DEFAULT_SERVICE);
                ensure!(is_dns_label(service), "{service:?} is not the name of a Service");
                (Address::Service(service.into()), format!("{service}.{state_namespace}.svc"))
            }
        };
        let identity = Identity::new(api, state_namespace, name, self.webhook_cert_dir.clone())?;
        let (table, failures, api, metrics) = (Default::default(), Default::default(), api.clone(), metrics.clone());
        let webhooks = Webhooks { address, table, identity, failures, api, confined: confined.into(), metrics };
        tracing::info!(addr = %local, "webhook server listening");
        Server::start(listener, webhooks.into()).map(Some)
    }
}

/// With the name that the certificate needs.
fn at_url(url: &Url) -> Result<(Address, String)> {
    let is_plain = url.query().or(url.fragment()).or(url.password()).is_none() && url.username().is_empty();
    ensure!(url.scheme() == "https" && is_plain, "--webhook-url must be https://HOST[:PORT][/PATH]");
    let name = match url.host().context("--webhook-url has no host")? {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    };
    Ok((Address::Url(url.as_str().trim_end_matches('/').into()), name))
}
