//! `windlass approve` and `windlass rollback`.

use super::{
    machine::Lifecycle,
    pending::{ApprovalStep, Pending, Then, WayBack},
    protocol::{Answer, Request},
    reason,
    record::Edit,
    releases::{Release, describe},
    version::PluginVersion,
};
use anyhow::{Context, Result, anyhow, ensure};
use std::sync::Arc;

impl<V: PluginVersion> Lifecycle<V> {
    /// Waives what the held version was held for. The gate then checks it again for anything else.
    pub(super) fn approve(&mut self) {
        self.begin_approval(ApprovalStep::ReadingToApprove);
    }

    pub(super) fn roll_back(&mut self) {
        self.begin_approval(ApprovalStep::ReadingToRollBack);
    }

    fn begin_approval(&mut self, step: fn(Arc<V>) -> ApprovalStep<V>) {
        match self.latest().cloned() {
            Some(version) => self.sync_record(Pending::Approval(step(version))),
            None => self.then = Some(Then::Reply(Err(anyhow!("no version of it has loaded")))),
        }
    }

    pub(super) fn continue_approval(&mut self, step: ApprovalStep<V>, answer: Answer<V>) {
        if let Err(error) = self.advance_approval(step, answer) {
            self.then = Some(Then::Reply(Err(error)));
        }
    }

    fn advance_approval(&mut self, step: ApprovalStep<V>, answer: Answer<V>) -> Result<()> {
        use ApprovalStep as Step;
        let name = self.settings.plugin.clone();
        match (step, answer) {
            (Step::ReadingToApprove(version), Answer::Recorded(record)) => {
                self.unrecorded = None;
                let release = Release::of(&*version);
                let objections = record.releases.objections(&release.id);
                ensure!(!objections.is_empty(), "no version of {name} is held");
                let reply = format!("Approved {name} {release}, although {}.", describe(objections));
                let edits = vec![Edit::Approve(release.id.clone())];
                self.edit_record(Some(record), edits, Pending::Approval(Step::Approving { release, reply }));
            }
            (Step::Approving { release, reply }, Answer::Recorded(_)) => {
                tracing::info!(version = release.version, digest = release.digest, "approved");
                self.then = Some(Then::Reply(Ok(reply)));
                self.converge();
            }
            (Step::ReadingToRollBack(version), Answer::Recorded(record)) => {
                self.unrecorded = None;
                let (from, to) =
                    record.releases.way_back().with_context(|| format!("{name} has no earlier version"))?;
                ensure!(
                    from != version.release_id()
                        || !record.releases.is_waived_by_document(&*version, reason::ROLLED_BACK),
                    "its document waives {}, and would bring it straight back; remove that first",
                    reason::ROLLED_BACK
                );
                let way = WayBack { from: from.into(), to: to.clone(), record };
                self.restore(way.to.clone(), version.spec().clone(), Pending::Approval(Step::Restoring(way)));
            }
            (Step::Restoring(way), Answer::Loaded(version)) => {
                self.ask(Request::Resolve(version, way.record.clone()), Pending::Approval(Step::Resolving(way)));
            }
            (Step::Resolving(WayBack { from, to, record }), Answer::Resolved(_)) => {
                self.edit_record(Some(record), vec![Edit::RollBack(from)], Pending::Approval(Step::RollingBack(to)));
            }
            (Step::Restoring(way) | Step::Resolving(way), answer) => {
                return Err(answer.into_error().context(format!("cannot go back to {}", way.to)));
            }
            (Step::RollingBack(to), Answer::Recorded(_)) => {
                tracing::info!(version = to.version, digest = to.digest, "rolled back");
                let reply = format!("{name} is back on {to}. The version that it left is held until it is approved.");
                self.then = Some(Then::Reply(Ok(reply)));
                self.converge();
            }
            (Step::Approving { .. } | Step::RollingBack(_), answer) => {
                // The write may have landed all the same.
                self.retries = true;
                return Err(answer.into_error());
            }
            (_, answer) => return Err(answer.into_error()),
        }
        Ok(())
    }
}
