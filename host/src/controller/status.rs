//! Writes the parent's status, and notices what the server does not store of it.

use super::{ending::Ending, pass::Pass};
use crate::{execute::Effect, runtime::run_cpu_bound};
use windlass_core::{
    k8s::{json, object::Object},
    pass::status::Report,
    spec::manifest::StatusOwner,
};

impl Pass<'_> {
    /// A guest's own status is written whole, so it would erase what another writer added during the pass.
    /// That change has queued the parent again.
    fn would_undo_status_change(&self, seen: &Object) -> bool {
        self.reconciler.controller.spec.status_owner() == StatusOwner::Guest
            && seen.version != self.parent.version
            && seen.value()["status"] != self.parent.value()["status"]
    }

    pub(super) async fn write_status(&mut self, ending: &Ending, generation: Option<i64>) {
        let (controller, seen) = (&self.reconciler.controller, self.parent.clone());
        // A parent with a newer spec is already queued.
        if self.refresh_parent().is_none()
            || self.parent.generation != generation
            || self.would_undo_status_change(&seen)
        {
            return;
        }
        let report = &Report {
            status: ending.status.as_ref(),
            verdict: &ending.verdict,
            generation,
            now_ms: self.moment.now_ms,
        };
        let bytes = self.parent.json.len() + self.witness.status_bytes();
        let Some(status) = run_cpu_bound(bytes, || controller.next_status(&self.parent, report)).await else {
            self.memory.altered_status = None;
            self.memory.status_complaint = None;
            return;
        };
        let kind = &controller.parent.name;
        if !controller.parent.has_status {
            let complaint =
                format!("{kind} has no status subresource; add `subresources: {{status: {{}}}}` to its CRD");
            self.memory.status_complaint = Some(complaint);
            return;
        }
        let digest = || json::hash(status.clone());
        if self.memory.altered_status.as_ref().is_some_and(|last| last.1 == self.parent.version && last.0 == digest()) {
            return;
        }
        let done = self.executor().one(controller.status_write(&self.parent, &status)).await;
        if let Effect::Stored(parent) = &done.effect {
            self.parent = parent.clone();
            // Defaults and pruning make it differ for good, and sending it again would change nothing.
            let compare = || {
                let stored = json::raw::tree_at(&parent.json, "status");
                (stored != status && controller.next_status(parent, report).is_some(), stored)
            };
            let (altered, stored) = run_cpu_bound(bytes, compare).await;
            self.memory.altered_status = altered.then(|| (digest(), parent.version));
            self.memory.status_complaint = None;
            if altered && !kind.is_built_in() {
                let dropped = json::members(&status).filter(|(field, _)| stored.get(field).is_none());
                let dropped: Vec<_> = dropped.map(|(field, _)| format!("status.{field}")).collect();
                let complaint = || {
                    let dropped = json::clip(&dropped.join(", "), 512);
                    format!("the server dropped {dropped}; add to the schema in the CRD of {kind}")
                };
                self.memory.status_complaint = (!dropped.is_empty()).then(complaint);
            }
        }
        self.record_results(vec![done]).await;
    }
}
