//! Finding the cluster, as kubectl does.

use super::client::Client;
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
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?;
                Config::from_custom_kubeconfig(file, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => {
                Config::infer().await.context("no cluster found; pass --kubeconfig, or try `windlass dev`")?
            }
        };
        // kubectl never sends loopback through the environment's proxy, but kube does.
        let is_environments = |proxy: &mut http::Uri| {
            ["HTTPS_PROXY", "https_proxy"]
                .iter()
                .any(|key| std::env::var(key).is_ok_and(|url| url.parse().ok().as_ref() == Some(&*proxy)))
        };
        if config.cluster_url.to_string().parse().is_ok_and(|url| is_loopback(&url)) {
            config.proxy_url.take_if(is_environments);
        }
        Client::new(config).await.context("cannot set up the Kubernetes client")
    }
}
