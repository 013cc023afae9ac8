//! `windlass approve` and `windlass rollback`.

use super::{resolved::ResolvedPlugin, runner::Runner, upgrading::describe};
use crate::upgrade::releases::Release;
use anyhow::{Context, Result, ensure};

impl Runner {
    /// Waives what the held version was held for. The gate then checks it again for anything else.
    pub async fn approve(&mut self) -> Result<String> {
        let version = self.latest.clone().context("no version of it has loaded")?;
        let (release, mut record) = (Release::of(&version), self.updated_record().await?);
        let objections = record.releases.objections(&release.id).to_vec();
        ensure!(!objections.is_empty(), "no version of {} is held", self.name);
        record.update(&self.plugins.host, &self.name, |record| record.releases.approve(&release.id)).await?;
        tracing::info!(version = release.version, digest = release.digest, "approved");
        self.reconsider().await;
        Ok(format!("Approved {} {release}, although {}.", self.name, describe(&objections)))
    }

    pub async fn roll_back(&mut self) -> Result<String> {
        let document = self.latest.as_ref().context("no version of it has loaded")?.spec.clone();
        let (host, mut record) = (self.plugins.host.clone(), self.updated_record().await?);
        let (from, to) = record.releases.way_back().with_context(|| format!("{} has no earlier version", self.name))?;
        let (from, to) = (from.to_owned(), to.clone());
        let check =
            async { ResolvedPlugin::survey(&host, &self.name, &self.restore(&to, &document).await?, &record).await };
        check.await.with_context(|| format!("cannot go back to {to}"))?;
        record.update(&host, &self.name, |record| record.releases.roll_back(&from)).await?;
        tracing::info!(version = to.version, digest = to.digest, "rolled back");
        self.reconsider().await;
        Ok(format!("{} is back on {to}. The version that it left is held until it is approved.", self.name))
    }
}
