//! The host's life from start to drain.

use crate::{
    admin,
    plugin::{Plugins, archive, folder, resource::Resources},
    replicas,
    services::Services,
};
use anyhow::{Context, Result};
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

/// Inside Kubernetes' default 30 seconds between SIGTERM and SIGKILL.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

/// Runs the plugins in these folders and resources until SIGTERM, SIGINT or `stop`, then lets passes in progress finish.
pub async fn run_until(
    services: Arc<Services>,
    folders: Vec<PathBuf>,
    resources: Option<Resources>,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let drained = tokio_util::sync::CancellationToken::new();
    let coordinator = services.shard_table.clone().map(|shard_table| {
        services.api.fence().close();
        let (api, cache, namespace) = (services.api.clone(), services.cache.clone(), services.state_namespace.clone());
        tokio::spawn(replicas::coordinate(api, cache, namespace, shard_table, archive::has, drained.clone()))
    });
    let plugins = Plugins::new(services);
    let resources = resources.map(|resources| resources.follow(&plugins));
    let mut admin = tokio::spawn(admin::serve(listener, plugins.clone()));
    tokio::select! {
        result = folder::follow(folders, &plugins) => result?,
        Some(()) = futures::future::OptionFuture::from(resources) => {}
        () = plugins.services.api.session().keep_authenticated() => {}
        result = &mut admin => result??,
        () = stop => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("draining");
    let (server, has_peers) = (&plugins.services.webhook_server, coordinator.is_some());
    let left = tokio::spawn(futures::future::OptionFuture::from(
        server.clone().map(|server| async move { server.leave(has_peers).await }),
    ));
    tokio::select! {
        result = tokio::time::timeout(DRAIN_TIMEOUT, plugins.stop()) => result.context("passes were still in progress at shutdown")?,
        _ = interrupt.recv() => anyhow::bail!("interrupted while draining"),
    }
    drained.cancel();
    if let Some(coordinator) = coordinator {
        coordinator.await?;
    }
    // Last, since the passes' own writes may be sent here.
    if let Some(server) = server {
        left.await?;
        server.close().await;
    }
    tracing::info!("stopped");
    Ok(())
}
