//! Reports for a pass that cannot: one that waits on the API server, or has panicked.

use super::{Controller, evaluate::now_ms, lasting::GRACE, reconciler::Reconciler, troubles::topic};
use crate::{
    api::traffic::Traffic,
    execute::{Effect, Executor, events::Occurrence},
};
use windlass_core::{
    api::failure::Class,
    k8s::key::Key,
    pass::status::{Report, Verdict},
    spec::contract::{Event, Problem},
};

impl Controller {
    /// Never returns, so run it beside the pass.
    pub(super) async fn watch_for_hang<T>(&self, reconciler: &Reconciler, key: &Key, traffic: &Traffic) -> T {
        let request = traffic.unanswered_for(GRACE).await;
        let problem = Class::Unreachable.problem(&format!("no answer from the API server to {request}"));
        Box::pin(self.report_beside_pass(reconciler, key, problem)).await;
        std::future::pending().await
    }

    pub(super) async fn report_beside_pass(&self, reconciler: &Reconciler, key: &Key, problem: Problem) {
        let (controller, now_ms) = (&reconciler.controller, now_ms());
        self.metrics.count_error();
        self.troubles.set(key, &problem, None);
        let Some(parent) = reconciler.parents.get(key).filter(|parent| !parent.marks.paused) else { return };
        let event = Event { warning: true, reason: problem.reason.clone(), message: problem.message.clone() };
        let occurrence = Occurrence { topic: topic(&event.reason), event, is_ongoing: false };
        let write_status = async {
            let report =
                Report { status: None, verdict: &Verdict::Reconciling(problem), generation: parent.generation, now_ms };
            let Some(status) = controller.next_status(&parent, &report) else { return };
            let api = self.api.acting_as(reconciler.service_account());
            let executor =
                Executor { api: &api, reader: &self.api, identity: &controller.identity, brake: None, dry_run: false };
            if let Effect::Stored(parent) = executor.attempt(&controller.status_write(&parent, &status)).await {
                reconciler.cache.learn(&controller.parent.name, &parent, false);
            }
        };
        tokio::join!(write_status, self.events.record(&self.api, controller.owner(&parent), &occurrence, now_ms));
    }
}
