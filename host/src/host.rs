//! The parts that all plugins share, and the host's life from start to drain.

use crate::{
    admin,
    api::{Api, connect::Connection},
    cache::Cache,
    controller::Share,
    explain::history::History,
    metrics::Metrics,
    paths,
    plugin::{Plugins, folder, resource::Resources},
    replicas::{self, ShardTable},
    sandbox::Sandbox,
};
use anyhow::{Context, Result, ensure};
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use windlass_core::k8s::key::is_dns_label;

/// Inside Kubernetes' default 30 seconds between SIGTERM and SIGKILL.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

/// Which cluster, and how much of it.
#[derive(clap::Args, Clone, Debug)]
pub struct ClusterOptions {
    #[command(flatten)]
    pub connection: Connection,
    /// Work only in these namespaces [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NS,...")]
    pub namespaces: Vec<String>,
    /// Where the host keeps a ConfigMap for each plugin [default: the Pod's or the context's namespace]
    #[arg(long, value_name = "NS")]
    pub state_namespace: Option<String>,
    /// Reopen a watch that has been silent for this long
    #[arg(long, default_value = "90s", value_parser = humantime::parse_duration, value_name = "DURATION")]
    pub watch_idle_timeout: Duration,
    /// Only `run` has a flag for this.
    #[arg(skip)]
    pub leader_elect: bool,
}

impl ClusterOptions {
    pub fn for_kubeconfig(kubeconfig: PathBuf) -> Self {
        let connection = Connection { kubeconfig: Some(kubeconfig), context: None };
        Self {
            connection,
            leader_elect: false,
            namespaces: vec![],
            state_namespace: None,
            watch_idle_timeout: Duration::from_secs(90),
        }
    }
}

pub struct Host {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub sandbox: Arc<Sandbox>,
    pub metrics: Metrics,
    pub history: Arc<History>,
    pub state_namespace: String,
    pub share: Share,
    /// Set when this is one of several replicas.
    pub shard_table: Option<Arc<ShardTable>>,
}

impl Host {
    pub async fn connect(options: &ClusterOptions) -> Result<Arc<Self>> {
        for namespace in options.namespaces.iter().chain(&options.state_namespace) {
            ensure!(is_dns_label(namespace), "{namespace:?} is not a namespace");
        }
        let api = options.connection.open().await?;
        Ok(Arc::new(Self {
            cache: Cache::live(api.clone(), options.namespaces.clone(), options.watch_idle_timeout).into(),
            sandbox: Sandbox::new(&paths::cache_dir()?)?,
            metrics: Metrics::new(),
            history: Arc::default(),
            state_namespace: options.state_namespace.clone().unwrap_or_else(|| api.default_namespace().into()),
            share: Share::of_host(),
            shard_table: options.leader_elect.then(Arc::default),
            api,
        }))
    }

    /// Runs the plugins in these folders and resources until SIGTERM, SIGINT or `stop`, then lets passes in progress finish.
    pub async fn run_until(
        self: Arc<Self>,
        folders: Vec<PathBuf>,
        resources: Option<Resources>,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let drained = tokio_util::sync::CancellationToken::new();
        let coordinator = self.shard_table.clone().map(|shard_table| {
            self.api.fence().close();
            tokio::spawn(replicas::coordinate(self.clone(), shard_table, drained.clone()))
        });
        let plugins = Plugins::new(self);
        let resources = resources.map(|resources| resources.follow(&plugins));
        let mut admin = tokio::spawn(admin::serve(listener, plugins.clone()));
        tokio::select! {
            result = folder::follow(folders, &plugins) => result?,
            Some(()) = futures::future::OptionFuture::from(resources) => {}
            result = &mut admin => result??,
            () = stop => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("draining");
        tokio::select! {
            result = tokio::time::timeout(DRAIN_TIMEOUT, plugins.stop()) => result.context("passes were still in progress at shutdown")?,
            _ = interrupt.recv() => anyhow::bail!("interrupted while draining"),
        }
        drained.cancel();
        if let Some(coordinator) = coordinator {
            coordinator.await?;
        }
        tracing::info!("stopped");
        Ok(())
    }
}
