//! The parts that all plugins share.

use crate::{
    api::{Api, connect::Connection},
    controller::{Share, history::History},
    feed::LiveFeeds,
    metrics::Metrics,
    paths,
    replicas::ShardTable,
    sandbox::{ChildNetwork, Sandbox},
    webhook::{self, Webhooks},
};
use anyhow::{Result, ensure};
use std::{path::PathBuf, sync::Arc, time::Duration};
use windlass_core::{cache::watches::Cache, k8s::key::is_dns_label};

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
    /// Only `run` has flags for this and the next.
    #[arg(skip)]
    pub webhooks: webhook::Options,
    #[arg(skip)]
    pub leader_elect: bool,
    #[arg(skip = ChildNetwork::Cluster)]
    pub child_network: ChildNetwork,
    /// Only for `dev`.
    #[arg(skip)]
    pub takes_drafts: bool,
}

impl ClusterOptions {
    pub fn for_local_cluster(kubeconfig: PathBuf) -> Self {
        let connection = Connection { kubeconfig: Some(kubeconfig), context: None };
        Self {
            connection,
            webhooks: webhook::Options::on_loopback(),
            leader_elect: false,
            child_network: ChildNetwork::Loopback,
            takes_drafts: true,
            namespaces: vec![],
            state_namespace: None,
            watch_idle_timeout: Duration::from_secs(90),
        }
    }
}

pub struct Services {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub kind_vanished: tokio::sync::watch::Sender<()>,
    pub sandbox: Arc<Sandbox>,
    pub child_network: ChildNetwork,
    pub metrics: Metrics,
    pub history: Arc<History>,
    pub state_namespace: String,
    pub share: Share,
    /// Set when this is one of several replicas.
    pub shard_table: Option<Arc<ShardTable>>,
    pub webhook_server: Option<webhook::Server>,
}

impl Services {
    pub async fn connect(options: &ClusterOptions) -> Result<Arc<Self>> {
        for namespace in options.namespaces.iter().chain(&options.state_namespace) {
            ensure!(is_dns_label(namespace), "{namespace:?} is not a namespace");
        }
        let api = options.connection.open().await?;
        let (idle_timeout, kind_vanished) = (options.watch_idle_timeout, tokio::sync::watch::Sender::new(()));
        let feeds = LiveFeeds {
            api: api.clone(),
            idle_timeout,
            kind_vanished: kind_vanished.clone(),
            cannot_stream: Arc::default(),
        };
        let state_namespace = options.state_namespace.clone().unwrap_or_else(|| api.default_namespace());
        let metrics = Metrics::new();
        Ok(Arc::new(Self {
            webhook_server: options.webhooks.start(&api, &state_namespace, &options.namespaces, &metrics.webhooks)?,
            cache: Cache::new(Arc::new(feeds), options.namespaces.clone()),
            kind_vanished,
            sandbox: Sandbox::open(&paths::cache_dir()?, options.takes_drafts)?,
            child_network: options.child_network,
            metrics,
            history: Arc::default(),
            state_namespace,
            share: Share::of_host(),
            shard_table: options.leader_elect.then(Arc::default),
            api,
        }))
    }

    /// `None` for a host that serves none.
    pub fn webhooks(&self) -> Option<&Webhooks> {
        self.webhook_server.as_ref().map(|server| &*server.webhooks)
    }
}
