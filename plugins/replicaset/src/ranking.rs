//! Which Pods go first when there are too many.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use windlass_sdk::{jiff::Timestamp, prelude::*};
use windlass_workloads::{UNFINISHED, set::ReplicaSet, template::HASH_LABEL};

use crate::{Config, pod::Pod};

/// Puts the Pods that will be missed least first.
pub fn sort(pods: &mut [&Pod], set: &ReplicaSet, context: &Context<Config>) -> Result<()> {
    let (now, crowding) = (context.now(), crowding(set, context)?);
    pods.sort_by_cached_key(|pod| {
        let phase = ["Unknown", "Running"].iter().position(|phase| *phase == pod.status.phase);
        // A Deployment that gives up unavailable replicas counts on it being those that go.
        let available = pod.until_available(set.spec.min_ready_seconds, now) == Some(Duration::ZERO);
        (
            (!pod.spec.node_name.is_empty(), phase, pod.ready(), available),
            pod.deletion_cost(),
            Reverse(crowding.get(&pod.spec.node_name).copied()),
            age_bucket(pod.ready_since(), now),
            Reverse(pod.restarts()),
            age_bucket(pod.metadata.creation_timestamp.as_ref().map(|time| time.0), now),
            pod.metadata.uid.as_deref(),
        )
    });
    Ok(())
}

/// How many Pods of the set's owner, of any revision, each Node runs.
fn crowding(set: &ReplicaSet, context: &Context<Config>) -> Result<BTreeMap<String, usize>> {
    let mut counts = BTreeMap::new();
    if set.metadata.owner_references.iter().flatten().any(|owner| owner.controller == Some(true)) {
        let mut selector = set.spec.selector.clone();
        selector.match_labels.get_or_insert_default().remove(HASH_LABEL);
        let related = context.read(Query::<Pod>::all().labels(selector).fields(UNFINISHED).unwatched())?;
        for pod in related.into_iter().filter(Pod::active) {
            *counts.entry(pod.spec.node_name).or_default() += 1;
        }
    }
    Ok(counts)
}

/// Ages within a factor of two count as equal, so that scaling down does not just undo the latest scaling up.
fn age_bucket(since: Option<Timestamp>, now: Timestamp) -> Option<u32> {
    now.duration_since(since?).as_nanos().checked_ilog2()
}
