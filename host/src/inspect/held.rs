//! The diffs of held versions, worked out when they are first asked for.

use crate::plugin::{
    Plugins,
    diff::{Brief, Diff},
};
use anyhow::{Context, Result, ensure};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};
use windlass_core::lifecycle::version::PluginVersion;

const PARENTS_SHOWN: usize = 20;
/// It runs the version on every parent, which no number of viewers may cause often.
const KEPT_FOR: Duration = Duration::from_secs(300);
const PATIENCE: Duration = Duration::from_millis(400);

type Work = Shared<BoxFuture<'static, Result<Arc<Brief>, String>>>;

/// By plugin and release, with the time at which each was begun.
#[derive(Default)]
pub struct HeldDiffs(Mutex<BTreeMap<[String; 2], (Instant, Work)>>);

impl HeldDiffs {
    /// `None` while it is being worked out.
    pub async fn get(&self, plugins: &Plugins, name: &str) -> Result<Option<Arc<Brief>>> {
        let is_held = plugins.statuses().iter().any(|status| status.name == name && status.hold.is_some());
        ensure!(is_held, "no version of {name} is held");
        let version = BTreeMap::from_iter(plugins.offered()).remove(name).context("the held version has not loaded")?;
        let key = [name.to_owned(), version.release_id()];
        let start = || {
            let (services, name) = (plugins.services.clone(), name.to_owned());
            let run = async move { Diff::run(&services, &name, version, &ProgressBar::hidden(), PARENTS_SHOWN).await };
            let work = tokio::spawn(run).map(|diff| match diff.map_err(anyhow::Error::from).flatten() {
                Ok(diff) => Ok(Arc::new(diff.into())),
                Err(error) => Err(format!("{error:#}")),
            });
            (Instant::now(), work.boxed().shared())
        };
        let work = {
            let mut known = self.0.lock();
            known.retain(|_, (since, work)| since.elapsed() < KEPT_FOR && work.peek().is_none_or(Result::is_ok));
            known.entry(key).or_insert_with(start).1.clone()
        };
        tokio::time::timeout(PATIENCE, work).await.ok().transpose().map_err(anyhow::Error::msg)
    }
}
