//! Keeps the pulled plugins within their share of the disk.

use super::{context::Context, source::Wanted};
use crate::{
    oci::{self, Digest},
    plugin::{installed, record},
};
use anyhow::Result;
use std::{collections::BTreeSet, time::Duration};
use tokio::time::{Instant, sleep};

const INTERVAL: Duration = Duration::from_secs(5);
/// For a cache that is too large with nothing but what is needed.
const SELDOM: Duration = Duration::from_secs(300);

/// Never ends.
pub async fn keep_within(context: &Context, max_bytes: u64) {
    let mut last_pruned: Option<(u64, Instant)> = None;
    let mut last_size = 0;
    loop {
        sleep(INTERVAL).await;
        let bytes = context.puller.cached_bytes().await;
        if bytes <= max_bytes || last_pruned.is_some_and(|(then, at)| then == bytes && at.elapsed() < SELDOM) {
            continue;
        }
        match needed(context).await {
            Ok(needed) => context.puller.prune(max_bytes, needed).await,
            Err(error) => {
                tracing::warn!("the pulled plugins are not pruned, since it is not known which are needed: {error:#}")
            }
        }
        // A file that has just been written was spared, so it takes a second look to know that nothing can go.
        last_pruned = (std::mem::replace(&mut last_size, bytes) == bytes).then(|| (bytes, Instant::now()));
    }
}

/// What the Plugins name, and what their records can go back to. The cluster is asked, since a standby knows no record.
async fn needed(context: &Context) -> Result<BTreeSet<Digest>> {
    let (services, mut digests) = (&context.plugins.services, vec![]);
    for wanted in context.view.all().iter().filter_map(|plugin| Wanted::read(plugin).ok()) {
        let reference = wanted.source.oci.and_then(|text| oci::parse_reference(&text).ok());
        digests.extend(reference.and_then(|reference| reference.digest().map(Digest::to_string)));
        digests.extend(wanted.resolved.map(|resolved| resolved.digest));
    }
    for name in installed::names(services).await? {
        let releases = record::load(services, &name).await?.releases;
        digests.extend(releases.last_good.into_iter().chain(releases.previous).map(|release| release.digest));
    }
    let fetched = context.fetched.lock().clone();
    Ok(digests.iter().filter_map(|digest| Digest::parse(digest).ok()).chain(fetched.into_values()).collect())
}
