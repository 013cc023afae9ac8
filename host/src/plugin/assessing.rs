//! Takes a candidate through the gate, in the background of its driver.

use super::{
    bounds, crds,
    resolved::{self, ResolvedPlugin},
    webhooks::{stored, wiring},
};
use crate::{runtime::System, services::Services};
use anyhow::Result;
use std::{collections::BTreeSet, time::Instant};
use windlass_core::{
    lifecycle::{
        gate::{Assessment, Gate},
        reason,
        releases::Release,
    },
    spec::contract::Problem,
};

pub struct Assessed {
    pub assessment: Assessment,
    /// Keeps the watches open until the controllers have them.
    _gate: Gate,
}

pub fn open_gate(
    services: &Services,
    candidate: &ResolvedPlugin,
    baseline: Option<&ResolvedPlugin>,
    last_good: Option<&Release>,
    waived: BTreeSet<String>,
) -> Result<Gate> {
    Gate::new(candidate, baseline, last_good.cloned(), waived, |resolved| resolved::bind(services, resolved))
}

pub async fn check_manifest(
    services: &Services,
    gate: &Gate,
    candidate: &ResolvedPlugin,
    baseline: Option<&ResolvedPlugin>,
) -> Result<Vec<Problem>> {
    let definitions = crds::survey(&services.api, &candidate.access.plugin, &candidate.version.manifest).await?;
    let breaks = definitions.iter().filter_map(crds::Definition::breakage);
    let mut objections = Vec::from_iter(breaks.map(|how| Problem::new(reason::BREAKS_CRD, how)));
    for definition in definitions.iter().filter(|definition| definition.is_due() && definition.breakage().is_none()) {
        objections.extend(bounds::objection(services, definition).await?);
    }
    objections.extend(stored::objections(services, candidate, baseline).await?);
    Ok(gate.check_manifest(candidate, objections).await)
}

pub async fn assess(
    services: &Services,
    mut candidate: ResolvedPlugin,
    baseline: Option<ResolvedPlugin>,
    last_good: Option<&Release>,
    waived: BTreeSet<String>,
) -> Result<Assessed> {
    let mut gate = open_gate(services, &candidate, baseline.as_ref(), last_good, waived.clone())?;
    let objections = check_manifest(services, &gate, &candidate, baseline.as_ref()).await?;
    // Nothing can be run on a kind that is not served, so a CRD that adds one has to go in first.
    if !candidate.awaited().is_empty() {
        if !objections.is_empty() {
            return Ok(Assessed { assessment: Assessment { parents: 0, objections, members: vec![] }, _gate: gate });
        }
        let conversion = wiring::conversion(services, &candidate).await?;
        resolved::install(services, &mut candidate, &conversion, waived.contains(reason::BREAKS_CRD)).await?;
        gate = open_gate(services, &candidate, baseline.as_ref(), last_good, waived)?;
    }
    let started = Instant::now();
    let mut assessment = gate.run(&System, |_, _| {}).await?;
    assessment.objections.splice(..0, objections);
    let (plugin, seconds) = (candidate.access.plugin, started.elapsed().as_secs_f64());
    if last_good.is_some() || assessment.parents > 0 {
        tracing::info!(
            parents = assessment.parents,
            seconds,
            objections = assessment.objections.len(),
            "shadow run ended"
        );
        services.metrics.shadow_time.get_or_create(&vec![("plugin", plugin.into())]).set(seconds);
    }
    Ok(Assessed { assessment, _gate: gate })
}
