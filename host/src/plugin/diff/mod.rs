//! What a version would change in the live cluster.

mod brief;
mod changes;
mod preview;
mod text;

pub use brief::Brief;
pub use changes::{Change, Diff};
pub use preview::{Preview, presentable};

use super::{
    archive,
    assessing::{check_manifest, open_gate},
    crds, record,
    resolved::{self, ResolvedPlugin},
    version::Version,
};
use crate::{runtime::System, services::Services};
use anyhow::Result;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use std::sync::Arc;
use windlass_core::{
    api::request::Method,
    lifecycle::{record::Record, version::PluginVersion},
    pass::shadow::Shadow,
    spec::crd,
};

const DRY_RUNS_AT_ONCE: usize = 16;

impl Diff {
    /// Sends the server nothing but reads and dry runs. Past `most` parents that lose something, and as many that do
    /// not, writes are only counted.
    pub async fn run(
        services: &Services,
        plugin: &str,
        version: Arc<Version>,
        bar: &ProgressBar,
        most: usize,
    ) -> Result<Self> {
        let record = record::load(services, plugin).await?;
        let candidate = resolved::survey(services, plugin, &version, &record).await?;
        let mut diff = Self::default();
        let baseline = diff.place_last_good(services, plugin, &version, &record).await;
        let id = version.release_id();
        let (last_good, waived) = (record.releases.last_good.as_ref(), record.releases.approved(&id));
        let gate = open_gate(services, &candidate, baseline.as_ref(), last_good, waived)?.exhaustive();
        for definition in
            crds::survey(&services.api, plugin, &version.manifest).await?.iter().filter(|one| one.is_due())
        {
            diff.crds.push(crd::name(definition.wanted).to_owned());
            diff.notes.extend(definition.changed_rules());
        }
        let down = candidate.unanswered.iter();
        diff.notes.extend(down.map(|kind| format!("The API of {kind} is down, so it counts as not served")));
        let unserved = candidate.unserved_parents();
        diff.notes
            .extend(unserved.iter().map(|kind| format!("The cluster does not serve {kind} yet, so it was not run")));

        let (mut shadows, mut kept, mut left_out) = (vec![], [0, 0], 0);
        let keep = |shadow: Option<Shadow>, total| {
            bar.set_length(total as u64);
            bar.inc(1);
            diff.summary.parents += usize::from(shadow.is_some());
            match shadow {
                Some(shadow) if shadow.subject.parent.marks.paused => diff.summary.paused += 1,
                Some(shadow) => {
                    let (destroys, writes) = (shadow.deletes().next().is_some(), shadow.writes().next().is_some());
                    let is_quiet = !writes && shadow.failure().is_none() && most < usize::MAX;
                    if !is_quiet && kept[usize::from(destroys)] < most {
                        kept[usize::from(destroys)] += 1;
                        return shadows.push(shadow);
                    }
                    left_out += usize::from(!is_quiet);
                    diff.summary.failures += usize::from(shadow.failure().is_some());
                    for write in shadow.writes() {
                        diff.summary.count(write.action, write.before.is_some(), write.method != Method::Delete);
                    }
                }
                None => {}
            }
        };
        bar.set_message("Running the plugin");
        let assessment = gate.run(&System, keep).await?;
        diff.notes.extend((left_out > 0).then(|| format!("{left_out} more parents are counted and not shown")));
        diff.holds = record.releases.objections(&id).to_vec();
        if diff.holds.is_empty() && record.releases.is_gated(&*version) {
            diff.holds = check_manifest(services, &gate, &candidate, baseline.as_ref()).await?;
            diff.holds.extend(assessment.objections);
        }
        if diff.holds.iter().all(|hold| record.releases.is_waived_by_document(&*version, &hold.reason)) {
            let approved = diff.holds.drain(..);
            diff.notes.extend(approved.map(|hold| format!("Its document approves it, although {}", hold.message)));
        } else if most == usize::MAX {
            diff.notes.push(format!("To approve it in its document, set `upgrade.approve: \"{id}\"`"));
        }

        bar.set_message("Asking the server");
        bar.set_length(shadows.len() as u64);
        bar.reset();
        shadows.sort_by(|a, b| a.subject.parent.key.cmp(&b.subject.parent.key));
        let mut previews =
            stream::iter(shadows).map(|shadow| Preview::of(&services.api, shadow)).buffered(DRY_RUNS_AT_ONCE);
        let mut estimated = 0;
        while let Some(preview) = previews.next().await {
            bar.inc(1);
            estimated += preview.estimated;
            diff.add(preview);
        }
        if estimated > 0 {
            diff.notes
                .push(format!("The server allowed no dry run of {estimated} writes, so their diffs are estimates"));
        }
        Ok(diff)
    }

    async fn place_last_good(
        &mut self,
        services: &Services,
        plugin: &str,
        candidate: &Arc<Version>,
        record: &Record,
    ) -> Option<ResolvedPlugin> {
        let Some(release) = &record.releases.last_good else {
            let namespace = &services.state_namespace;
            self.notes.push(format!(
                "No plugin named {plugin} has its state in namespace {namespace}, so this is a first install, \
                 judged by the live objects alone. If that is wrong, pass --name or --state-namespace"
            ));
            return None;
        };
        let place = async {
            let version =
                archive::restore(&services.sandbox, release, &candidate.spec, std::slice::from_ref(candidate)).await?;
            resolved::survey(services, plugin, &version.into(), record).await
        };
        let note = format!("The running version, {release}, cannot be run here, so a host may rule differently");
        place.await.inspect_err(|_| self.notes.push(note)).ok()
    }

    fn add(&mut self, Preview { changes, failure, skipped, .. }: Preview) {
        for change in &changes {
            self.summary.count(change.action, !change.before.is_null(), !change.after.is_null());
        }
        self.summary.failures += usize::from(failure.is_some());
        self.changes.extend(changes);
        self.failures.extend(failure);
        self.skipped_requests.extend(skipped);
    }

    pub fn is_empty(&self) -> bool {
        let unchanged = self.changes.is_empty() && self.crds.is_empty() && self.skipped_requests.is_empty();
        unchanged && self.failures.is_empty() && self.holds.is_empty()
    }
}
