//! A plugin among replicas: it runs only on the shards that this one is granted.

use super::{State, runner::Runner};
use crate::replicas::Want;
use anyhow::{Context, Result};
use std::time::Duration;

impl Runner {
    /// Offers to run the newest version that loaded, if there is one.
    pub fn volunteer(&self) {
        if let Some(ticket) = &self.ticket {
            ticket.want(
                self.latest.as_ref().map(|version| Want { shards: version.spec.shard_count(), exclusive: false }),
            );
        }
    }

    /// Whether other replicas have all of this plugin, which the status then shows.
    pub fn stands_by(&self) -> bool {
        let stands_by = self.ticket.is_some() && self.shards.is_none();
        if stands_by {
            let mut status = self.slot.status.lock();
            (status.state, status.version, status.digest, status.error) = (State::Standby, None, None, None);
        }
        stands_by
    }

    /// Starts over on the shards now granted, just as after a restart.
    pub async fn follow_grant(&mut self) {
        self.stop().await;
        let Some(ticket) = &mut self.ticket else { return };
        self.shards = ticket.accept();
        tracing::info!(shards = %self.shards, "this replica's share changed");
        self.slot.status.lock().shards = Some(self.shards.to_string());
        self.waiting = self.latest.clone();
        // A watch that other plugins kept open may not have shown the last holder's writes yet.
        if let Some(version) = self.latest.as_ref().filter(|_| !self.shards.is_none()) {
            self.plugins.host.cache.relist(version.manifest.kinds()).await;
        }
        self.try_waiting().await;
    }

    /// Waits until this replica has the whole plugin. Call `volunteer` to share it again.
    pub async fn gather_shards(&mut self, patience: Duration) -> Result<()> {
        let Some(ticket) = &self.ticket else { return Ok(()) };
        ticket.want(Some(Want {
            shards: self.latest.as_ref().map_or(1, |version| version.spec.shard_count()),
            exclusive: true,
        }));
        let deadline = tokio::time::Instant::now() + patience;
        while !self.shards.is_all() {
            tokio::time::timeout_at(deadline, grant_changed(&mut self.ticket))
                .await
                .context("other replicas did not hand the plugin over")?;
            self.follow_grant().await;
        }
        Ok(())
    }
}

/// Never resolves for a host that runs alone.
pub async fn grant_changed(ticket: &mut Option<crate::replicas::Ticket>) {
    match ticket {
        Some(ticket) => ticket.changed().await,
        None => std::future::pending().await,
    }
}
