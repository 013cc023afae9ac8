//! Plugins from `Plugin` custom resources.

mod context;
#[cfg(test)]
mod definition;
mod pruning;
mod reconciler;
mod source;
mod status;

use super::{document, registry::Plugins};
use crate::{
    oci::{Transport, pull::Puller, signature::TrustedKeys},
    paths,
};
use anyhow::{Result, ensure};
use context::{Bell, Context};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use reconciler::PluginReconciler;
use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};
use tokio::sync::watch;
use tracing::Instrument;
use windlass_core::{
    cache::subscribers::Listener,
    k8s::{
        key::is_dns_label,
        kind::{Kind, KindName},
        quantity,
        selector::{LabelSelector, Operator, Requirement},
    },
};

const CLASS_LABEL: &str = "windlass.dev/class";

#[derive(clap::Args, Clone, Debug)]
pub struct Options {
    /// Also run the cluster's Plugin resources
    #[arg(long)]
    plugin_resources: bool,
    /// Run those with this windlass.dev/class label [default: those with none]
    #[arg(long, value_name = "NAME", requires = "plugin_resources")]
    plugin_class: Option<String>,
    /// A cosign public key; may be repeated. With any, a Plugin resource's code must be signed by one
    #[arg(long, value_name = "FILE", requires = "plugin_resources")]
    trusted_key: Vec<PathBuf>,
    /// How much the pulled plugins may take of the cache folder. What runs, or is kept for a rollback, always stays
    #[arg(long, value_name = "SIZE", default_value = "1Gi", value_parser = parse_size)]
    oci_cache_size: u64,
    #[command(flatten)]
    transport: Transport,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    quantity::whole(text).ok_or("it must be a whole quantity, such as 512Mi")
}

pub struct Resources {
    oci_cache_size: u64,
    selector: LabelSelector,
    puller: Arc<Puller>,
}

impl Options {
    /// `None` unless resources were asked for.
    pub fn open(self) -> Result<Option<Resources>> {
        if !self.plugin_resources {
            return Ok(None);
        }
        ensure!(self.plugin_class.as_deref().is_none_or(is_dns_label), "--plugin-class must be a DNS label");
        let operator = if self.plugin_class.is_some() { Operator::In } else { Operator::DoesNotExist };
        let class = Requirement { key: CLASS_LABEL.into(), operator, values: self.plugin_class.into_iter().collect() };
        Ok(Some(Resources {
            selector: LabelSelector { match_expressions: vec![class], ..LabelSelector::default() },
            puller: Puller::new(self.transport, TrustedKeys::read(&self.trusted_key)?, &paths::cache_dir()?)?.into(),
            oci_cache_size: self.oci_cache_size,
        }))
    }
}

impl Resources {
    /// Never ends. The host is not ready until the Plugins that exist now have been offered.
    pub fn follow(self, plugins: &Arc<Plugins>) -> impl Future<Output = ()> + Send + use<> {
        plugins.resources_pending.store(true, Ordering::SeqCst);
        plugins.puller.get_or_init(|| self.puller.clone());
        self.keep_all(plugins.clone())
    }

    async fn keep_all(self, plugins: Arc<Plugins>) {
        let name = KindName::new(document::API_VERSION, "Plugin");
        let kind = Arc::new(Kind { namespaced: false, ..Kind::assume(&name, &[]) });
        let view = plugins.services.cache.view(&kind, &self.selector);
        let bell = Arc::new(Bell(watch::Sender::new(())));
        let mut rings = bell.0.subscribe();
        let _subscription = view.subscribe(None, &(bell.clone() as Arc<dyn Listener>));
        // Files come first, since a file keeps its name from a resource.
        while view.synced().await.is_err() || !plugins.sources_read.load(Ordering::SeqCst) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let mut names: Vec<_> = view.all().iter().map(|plugin| plugin.key.name.clone()).collect();
        plugins.resources_pending.store(!names.is_empty(), Ordering::SeqCst);
        let starting = Mutex::new(names.iter().cloned().collect());
        let fetched = Mutex::default();
        let context = Arc::new(Context { plugins, puller: self.puller, kind, view, bell, starting, fetched });

        let mut pruning = std::pin::pin!(pruning::keep_within(&context, self.oci_cache_size));
        let (mut kept, mut reconcilers) = (BTreeSet::new(), FuturesUnordered::new());
        loop {
            for name in names.into_iter().filter(|name| kept.insert(name.clone())) {
                let span = tracing::info_span!(parent: None, "plugin", plugin = &*name);
                reconcilers.push(PluginReconciler::new(context.clone(), &name).run().instrument(span).map(|()| name));
            }
            tokio::select! {
                Some(name) = reconcilers.next() => drop(kept.remove(&name)),
                _ = rings.changed() => {}
                () = &mut pruning => return,
            }
            names = context.view.all().iter().map(|plugin| plugin.key.name.clone()).collect();
        }
    }
}
