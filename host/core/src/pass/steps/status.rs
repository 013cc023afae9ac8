//! Writes the parent's status, and notices what the server does not store of it.

use super::Pass;
use crate::{
    k8s::{json, object::Object},
    pass::{
        result::Effect,
        state::UnstoredStatus,
        status::{Report, Verdict},
    },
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

    pub(super) async fn write_status(&mut self, verdict: &Verdict, generation: Option<i64>) {
        let (controller, seen) = (&self.reconciler.controller, self.parent.clone());
        // A parent with a newer spec is already queued.
        if self.refresh_parent().is_none()
            || self.parent.generation != generation
            || self.would_undo_status_change(&seen)
        {
            return;
        }
        let status = self.remainder.status.take();
        let report = &Report { status: status.as_ref(), verdict, generation, now_ms: self.moment.now_ms };
        let response = self.record.call.as_ref().and_then(|call| call.called.result.as_ref().ok());
        let bytes = self.parent.text.text_bytes()
            + response.and_then(|response| response.status.as_ref()).map_or(0, String::len);
        let Some(status) = self.runtime().run_cpu_bound(bytes, || controller.next_status(&self.parent, report)).await
        else {
            self.state.altered_status = None;
            self.state.unstored_status = None;
            return;
        };
        let kind = &controller.parent.name;
        if !controller.parent.has_status {
            self.state.unstored_status = Some(UnstoredStatus::NoSubresource);
            return;
        }
        let digest = || json::hash(status.clone());
        if self.state.altered_status.as_ref().is_some_and(|last| last.1 == self.parent.version && last.0 == digest()) {
            return;
        }
        let done = self.executor().one(controller.status_write(&self.parent, &status)).await;
        if let Effect::Stored(parent) = &done.effect {
            self.parent = parent.clone();
            // Defaults and pruning make it differ for good, and sending it again would change nothing.
            let compare = || {
                let stored = parent.tree_at("status");
                (stored != status && controller.next_status(parent, report).is_some(), stored)
            };
            let (altered, stored) = self.runtime().run_cpu_bound(bytes, compare).await;
            self.state.altered_status = altered.then(|| (digest(), parent.version));
            self.state.unstored_status = None;
            if altered && !kind.is_built_in() {
                let dropped = json::members(&status).filter(|(field, _)| stored.get(field).is_none());
                let dropped: Vec<_> = dropped.map(|(field, _)| field.clone()).collect();
                self.state.unstored_status = (!dropped.is_empty()).then_some(UnstoredStatus::Dropped(dropped));
            }
        }
        self.record_results(vec![done]).await;
    }
}
