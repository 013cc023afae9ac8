//! Claims the statuses that a plugin writes, on this host and among its replicas.

use super::version::Version;
use crate::{replicas::Bid, services::Services};
use anyhow::Result;
use parking_lot::Mutex;
use std::{collections::BTreeSet, sync::Arc};
use windlass_core::{
    k8s::kind::KindName,
    lifecycle::claims::{Claims, kinds_written_by},
};

pub struct StatusClaims {
    services: Arc<Services>,
    claims: Mutex<Claims>,
}

impl StatusClaims {
    pub fn new(services: Arc<Services>) -> Self {
        Self { services, claims: Mutex::default() }
    }

    /// Claims the statuses of the candidate's parents, and keeps those of the `current` versions.
    pub async fn widen(&self, plugin: &str, current: Vec<Arc<Version>>, candidate: &Arc<Version>) -> Result<()> {
        let kinds = kinds_of(current.iter().chain([candidate]));
        let new = self.claims.lock().lacking(plugin, &kinds);
        let Services { api, cache, state_namespace, shard_table, .. } = &*self.services;
        let Some(shard_table) = shard_table.as_ref().filter(|_| !new.is_empty()) else {
            return self.set(plugin, kinds);
        };
        let bid = Bid::open((api, cache, state_namespace), shard_table, plugin, new).await?;
        self.set(plugin, kinds)?;
        bid.confirm().await.inspect_err(|_| self.narrow(plugin, current.iter()))
    }

    /// Gives up all but the claims of these versions.
    pub fn narrow<'a>(&self, plugin: &str, versions: impl Iterator<Item = &'a Arc<Version>>) {
        // Each of these versions has its claim already.
        let _ = self.set(plugin, kinds_of(versions));
    }

    fn set(&self, plugin: &str, kinds: BTreeSet<KindName>) -> Result<()> {
        let mut claims = self.claims.lock();
        claims.set(plugin, kinds)?;
        self.services.shard_table.iter().for_each(|shard_table| shard_table.set_claims(&claims));
        Ok(())
    }
}

fn kinds_of<'a>(versions: impl Iterator<Item = &'a Arc<Version>>) -> BTreeSet<KindName> {
    kinds_written_by(versions.map(|version| &version.manifest))
}
