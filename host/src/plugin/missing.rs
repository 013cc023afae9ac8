//! Finds the installed plugins that an empty folder fails to supply, as after a failed mount.

use super::{installed, record, registry::Plugins};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::Duration,
};
use tokio::{sync::watch, time::sleep};

/// How often the records are read, to notice an uninstall.
const RECHECK: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

/// `empty` has the folders that are empty now.
pub async fn follow(plugins: &Plugins, mut empty: watch::Receiver<Vec<PathBuf>>) {
    while !plugins.sources_read.load(Ordering::SeqCst) {
        sleep(POLL).await;
    }
    loop {
        let folder = empty.borrow_and_update().first().cloned();
        let report = async {
            if let Some(folder) = folder {
                report_until_none(plugins, &folder).await;
            }
            *plugins.missing.lock() = Some(BTreeMap::new());
            std::future::pending().await
        };
        tokio::select! {
            () = report => {}
            changed = empty.changed() => if changed.is_err() { return },
        }
    }
}

async fn report_until_none(plugins: &Plugins, folder: &Path) {
    while plugins.resources_pending.load(Ordering::SeqCst) {
        sleep(POLL).await;
    }
    let mut suspects = loop {
        match installed::names(&plugins.services).await {
            Ok(names) => break names,
            Err(error) if error.code() == Some(403) => {
                return tracing::warn!("cannot tell whether {} should be empty: {error}", folder.display());
            }
            Err(_) => sleep(RECHECK).await,
        }
    };
    loop {
        let mut missing = BTreeMap::new();
        for name in suspects.into_iter().filter(|name| plugins.origin(name).is_none()) {
            let record = record::load(&plugins.services, &name).await;
            if !record.is_ok_and(|record| record.releases.last_good.is_none() || record.uninstalled.is_some()) {
                let error = format!(
                    "it is installed, but the plugin folder {} is empty; mend the mount, or run `windlass uninstall {name}`",
                    folder.display()
                );
                missing.insert(name, error);
            }
        }
        suspects = missing.keys().cloned().collect();
        let known = plugins.missing.lock().replace(missing.clone()).unwrap_or_default();
        for (name, error) in missing.iter().filter(|(name, _)| !known.contains_key(*name)) {
            tracing::error!(plugin = name, "the plugin is not running: {error}");
        }
        if suspects.is_empty() {
            return;
        }
        sleep(RECHECK).await;
    }
}
