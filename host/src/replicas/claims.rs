//! Keeps two replicas from running plugins that write one kind's status.
//!
//! A replica puts its claim in its member Lease and then reads all the Leases. Of two that do so at once, at least
//! one sees the other.

use super::{
    leases::{Lease, Leases},
    shard_table::ShardTable,
};
use crate::api::Api;
use anyhow::{Result, ensure};
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use windlass_core::{cache::watches::Cache, k8s::kind::KindName, lifecycle::claims::Conflict};

const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);

/// One plugin's bid for the statuses of some kinds.
pub struct Bid<'a> {
    leases: Leases,
    shard_table: &'a ShardTable,
    plugin: &'a str,
    kinds: BTreeSet<KindName>,
}

impl<'a> Bid<'a> {
    /// Fails if another replica has one of the kinds for another plugin.
    pub async fn open(
        (api, cache, namespace): (&Api, &Arc<Cache>, &str),
        shard_table: &'a ShardTable,
        plugin: &'a str,
        kinds: BTreeSet<KindName>,
    ) -> Result<Self> {
        let bid = Self { leases: Leases::new(api, cache, namespace), shard_table, plugin, kinds };
        match bid.look().await? {
            (_, Some(conflict)) => Err(conflict.into()),
            (_, None) => Ok(bid),
        }
    }

    /// Call once the shard table has the claim. If this fails, take the claim back.
    pub async fn confirm(self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let has_time = Instant::now() < deadline;
            match self.look().await? {
                (true, None) => return Ok(()),
                (false, None) => ensure!(has_time, "this replica's lease does not show its claim to a status yet"),
                // Of two that see each other, the later name gives way.
                (_, Some(conflict)) if has_time && self.plugin < conflict.owner.as_str() => {}
                (_, Some(conflict)) => return Err(conflict.into()),
            }
            sleep(POLL).await;
        }
    }

    /// Whether this replica's Lease shows the claim, and any other's that is in its way.
    async fn look(&self) -> Result<(bool, Option<Conflict>)> {
        let (me, mut is_shown, mut conflict) = (self.shard_table.id(), false, None);
        for lease in &self.leases.list().await? {
            let Some(Lease::Member { id, duties, .. }) = Lease::read(lease) else { continue };
            if id == me {
                is_shown = duties.statuses.lacking(self.plugin, &self.kinds).is_empty();
            } else {
                conflict = conflict.or(duties.statuses.check(self.plugin, &self.kinds).err());
            }
        }
        Ok((is_shown, conflict))
    }
}
