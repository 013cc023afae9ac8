//! The versions of each plugin that this replica can answer with.

use super::answerer::Answerer;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{sync::watch, time::timeout};

/// For a version that is still loading. The API server waits ten seconds in all.
const PATIENCE: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Table(watch::Sender<BTreeMap<String, Vec<Arc<Answerer>>>>);

impl Table {
    /// The most trusted first, since that stands in for a version that this replica lacks.
    pub fn set(&self, plugin: &str, answerers: Vec<Arc<Answerer>>) {
        self.0.send_modify(|table| drop(table.insert(plugin.into(), answerers)));
    }

    pub fn of(&self, plugin: &str) -> Vec<Arc<Answerer>> {
        self.0.borrow().get(plugin).cloned().unwrap_or_default()
    }

    pub fn converts_anything(&self) -> bool {
        self.0.borrow().values().flatten().any(|answerer| !answerer.manifest.conversions.is_empty())
    }

    /// One that is able, and if possible the one that was asked for.
    pub(super) async fn find(
        &self,
        plugin: &str,
        is_able: impl Fn(&Answerer) -> bool,
        is_named: impl Fn(&Answerer) -> bool,
    ) -> Option<Arc<Answerer>> {
        let mut changes = self.0.subscribe();
        let found = async {
            loop {
                let able = self.of(plugin).into_iter().filter(|answerer| is_able(answerer));
                if let Some(answerer) = able.min_by_key(|answerer| !is_named(answerer)) {
                    return Some(answerer);
                }
                changes.changed().await.ok()?;
            }
        };
        timeout(PATIENCE, found).await.ok()?
    }
}
