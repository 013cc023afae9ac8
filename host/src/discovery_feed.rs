//! Keeps the cache's account of what the cluster is current. Nothing announces a change, so it is asked now and then.

use crate::api::Api;
use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};
use windlass_core::{
    cache::watch::{SyncState, Watch},
    k8s::{discovery::Fact, object::Object},
};

const INTERVAL: Duration = Duration::from_secs(5);

/// Runs only while some guest has asked. What is known goes on being served through a failure.
pub async fn run(api: Api, watch: Weak<Watch>) {
    let mut known = BTreeMap::<String, (Fact, Arc<Object>)>::new();
    for round in 1.. {
        let Some(watch) = watch.upgrade() else { return };
        watch.store.write().begin_list();
        let answer = api.facts().await;
        match answer {
            Ok(facts) => {
                let current = |(name, fact): (String, Fact)| {
                    let same = known.remove(&name).filter(|(old, _)| *old == fact || fact == Fact::Down);
                    let entry = same.or_else(|| Some((fact.clone(), fact.to_object(&name, round).ok()?.into())))?;
                    Some((name, entry))
                };
                known = facts.into_iter().filter_map(current).collect();
                let listed = known.values().map(|(_, object)| (object.key.clone(), object.clone()));
                watch.finish_list(listed.collect(), round);
            }
            Err(error) if known.is_empty() => {
                watch.set_state(SyncState::Failed(error.read_problem("cannot discover the cluster's kinds")));
            }
            Err(error) => tracing::debug!("cannot discover the cluster's kinds: {error}"),
        }
        let relist = watch.relist.clone();
        drop(watch);
        let _ = tokio::time::timeout(INTERVAL, relist.raised()).await;
    }
}
