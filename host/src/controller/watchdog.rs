//! Reports for a pass that cannot: one that waits on the API server, or has panicked.

use super::{Controller, binding::Binding, evaluate::now_ms, lasting::GRACE, troubles::topic};
use crate::{
    api::traffic::Traffic,
    execute::{Effect, Executor, events::Occurrence},
    plan::{
        contract::{Event, Problem},
        failure::Class,
        object::Key,
        status::{Report, Verdict},
    },
};

impl Controller {
    /// Never returns, so run it beside the pass.
    pub(super) async fn watch_for_hang<T>(&self, binding: &Binding, key: &Key, traffic: &Traffic) -> T {
        let request = traffic.unanswered_for(GRACE).await;
        let problem = Class::Unreachable.problem(&format!("no answer from the API server to {request}"));
        Box::pin(self.report_beside_pass(binding, key, problem)).await;
        std::future::pending().await
    }

    pub(super) async fn report_beside_pass(&self, binding: &Binding, key: &Key, problem: Problem) {
        let (charter, now_ms) = (&binding.charter, now_ms());
        self.metrics.count_error();
        self.troubles.set(key, &problem, None);
        let Some(parent) = binding.parents.get(key).filter(|parent| !parent.marks.paused) else { return };
        let event = Event { warning: true, reason: problem.reason.clone(), message: problem.message.clone() };
        let occurrence = Occurrence { topic: topic(&event.reason), event, is_ongoing: false };
        let write_status = async {
            let report =
                Report { status: None, verdict: &Verdict::Reconciling(problem), generation: parent.generation, now_ms };
            let Some(status) = charter.next_status(&parent, &report) else { return };
            let api = self.api.acting_as(binding.service_account());
            let executor =
                Executor { api: &api, reader: &self.api, identity: &charter.identity, brake: None, dry_run: false };
            if let Effect::Stored(parent) = executor.attempt(&charter.status_write(&parent, &status)).await {
                binding.cache.learn(&charter.parent.name, &parent, false);
            }
        };
        tokio::join!(write_status, self.events.record(&self.api, charter.owner(&parent), &occurrence, now_ms));
    }
}
