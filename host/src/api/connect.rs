//! Finding the cluster, as kubectl does.

use super::{client::Client, kubeconfig};
use crate::loopback::is_loopback;
use anyhow::{Context, Result};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use std::path::PathBuf;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Connection {
    /// A client with the credentials that are on disk now.
    pub(super) async fn client(&self) -> Result<Client> {
        let files = self.kubeconfig.clone().map_or_else(kubeconfig::default_files, |file| vec![file]);
        let file = kubeconfig::read(&files)?;
        let config = match self.context.clone().or_else(|| file.current_context.clone()) {
            None if self.kubeconfig.is_none() => {
                Config::incluster().ok().context("no cluster found; pass --kubeconfig, or try `windlass dev`")?
            }
            context => from_file(file, context).await?,
        };
        Client::new(config).await.context("cannot set up the Kubernetes client")
    }
}

async fn from_file(file: Kubeconfig, context: Option<String>) -> Result<Config> {
    let named = file.contexts.iter().find(|one| Some(&one.name) == context.as_ref());
    let name = named.and_then(|one| Some(&one.context.as_ref()?.cluster));
    let cluster = file.clusters.iter().find(|one| Some(&one.name) == name);
    let own_proxy = cluster.and_then(|one| one.cluster.as_ref()?.proxy_url.clone());
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, ..Default::default() }).await?;
    // Unlike kube, kubectl applies `NO_PROXY` only to the environment's proxy, and never sends loopback through that.
    if let Some(proxy) = own_proxy {
        config.proxy_url = Some(proxy.parse().context("proxy-url")?);
    } else if config.cluster_url.to_string().parse().is_ok_and(|url| is_loopback(&url)) {
        config.proxy_url = None;
    }
    Ok(config)
}
