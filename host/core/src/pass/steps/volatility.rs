//! Whether a plan changes something only because the guest read the clock or drew a random value.

use super::Pass;
use crate::{
    api::request::Method,
    k8s::{drift::Comparison, field_ownership::Owners, json},
    pass::{
        evaluate::Inputs,
        plan::Plan,
        queue::Cause,
        subject::Subject,
        write::{Action, Write, changed_fields},
    },
    spec::call::HttpMode,
};
use foldhash::HashSet;
use serde_json::Value;
use std::time::Duration;

/// A guest that asks to run at least this far apart may mean to write the time, as a heartbeat.
const HEARTBEAT: Duration = Duration::from_secs(1);

impl Pass<'_> {
    /// `earlier` are this pass's inputs with the time and seed of the last pass that wrote. A write that
    /// those do not call for has no other cause.
    pub(super) async fn find_volatile(&self, subject: &Subject, plan: &Plan, earlier: Inputs) -> Option<String> {
        let deleted: HashSet<_> = plan.prune.iter().map(|write| &write.kind.name).collect();
        let is_edit = |write: &&Write| match write.action {
            Action::Update | Action::Recreate => true,
            Action::Create => deleted.contains(&write.kind.name),
            Action::Write => matches!(write.method, Method::Apply | Method::MergePatch),
            _ => false,
        };
        let edits: Vec<_> = plan.children.iter().chain(&plan.writes).filter(is_edit).collect();
        (!edits.is_empty() || plan.status.is_some()).then_some(())?;
        let http = HttpMode::Recorded(self.record.call.as_ref()?.called.transcript.http.clone());
        let then = subject.evaluate(Inputs { http, ..earlier }, None).await.plan.ok()?;
        if std::mem::discriminant(&then.outcome) != std::mem::discriminant(&plan.outcome) {
            return None;
        }
        if edits.is_empty() {
            let stored = self.parent.tree_at("status");
            let comparison = Comparison::of(&self.reconciler.controller.parent.name);
            let differs = |status: &Value| {
                let fields = json::members(status).filter(|(key, value)| !json::contains(&stored[key], value));
                let wanted = fields.map(|(key, value)| (key, value.clone())).collect();
                comparison.differences(&wanted, &stored, &Owners::default()).into_iter().next()
            };
            let field = differs(plan.status.as_ref()?)
                .filter(|_| then.status.as_ref().is_some_and(|then| differs(then).is_none()))?;
            return Some(format!("status.{} of the parent", field.path));
        }
        let due = [&then.children, &then.deferred, &then.writes].into_iter().flatten();
        let due: HashSet<_> = due.map(|write| (&write.kind.name, &write.key)).collect();
        let write = edits.into_iter().find(|write| !due.contains(&(&write.kind.name, &write.key)))?;
        let (kind, fields) = (&write.kind.name.kind, changed_fields(write));
        let field = match fields.first() {
            _ if write.action == Action::Create => return Some(format!("metadata.name of a {kind}")),
            field => &field?.path,
        };
        let is_heartbeat =
            self.turn.cause == Cause::Requeue && plan.requeue_after >= Some(HEARTBEAT) && !field.contains("template.");
        (!is_heartbeat).then(|| format!("{field} of {kind} {}", write.key))
    }
}
