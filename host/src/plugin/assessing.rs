//! Takes a candidate through the gate, in the background of its driver.

use super::resolved::{self, ResolvedPlugin};
use crate::{
    services::Services,
    upgrade::gate::{Assessment, Gate},
};
use anyhow::Result;
use std::{collections::BTreeSet, time::Instant};
use windlass_core::lifecycle::{reason, releases::Release};

pub struct Assessed {
    pub assessment: Assessment,
    /// Keeps the watches open until the controllers have them.
    _gate: Gate,
}

pub async fn assess(
    services: &Services,
    mut candidate: ResolvedPlugin,
    baseline: Option<ResolvedPlugin>,
    last_good: &Release,
    waived: BTreeSet<String>,
) -> Result<Assessed> {
    let mut gate = Gate::new(services, &candidate, baseline.as_ref(), waived.clone())?;
    let objections = gate.check_manifest(services, &candidate, last_good).await?;
    // Nothing can be run on a kind that is not served, so a CRD that adds one has to go in first.
    if !candidate.awaited().is_empty() {
        if !objections.is_empty() {
            return Ok(Assessed { assessment: Assessment { parents: 0, objections, members: vec![] }, _gate: gate });
        }
        resolved::install(services, &mut candidate, waived.contains(reason::BREAKS_CRD)).await?;
        gate = Gate::new(services, &candidate, baseline.as_ref(), waived)?;
    }
    let started = Instant::now();
    let mut assessment = gate.run(|_, _| {}).await?;
    assessment.objections.splice(..0, objections);
    let (plugin, seconds) = (candidate.access.plugin, started.elapsed().as_secs_f64());
    tracing::info!(parents = assessment.parents, seconds, objections = assessment.objections.len(), "shadow run ended");
    services.metrics.shadow_time.get_or_create(&vec![("plugin", plugin.into())]).set(seconds);
    Ok(Assessed { assessment, _gate: gate })
}
