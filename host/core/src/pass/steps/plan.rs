//! The guest's call, and the plan that is made of its response.

use super::{Pass, Record};
use crate::{
    k8s::object::Object,
    pass::{
        evaluate::{Evaluation, Inputs, Verifier},
        outcome::Stop,
        plan::Plan,
        subject::Subject,
        trace::{CallRecord, Step},
    },
};
use std::sync::Arc;

impl Pass<'_> {
    pub(super) async fn plan(&mut self, subject: &Subject) -> Result<Plan, Stop> {
        self.shown = self.parent.clone();
        let departed = self.context.triggers.departed.lock().remove(&self.turn.key).into_iter().flatten();
        let is_ours = |job: &Arc<Object>| self.reconciler.controller.owner(&self.parent).has_marked(job);
        self.state.departed.extend(departed.filter(is_ours).map(|job| (job.key.clone(), job)));
        self.state.loops.note_children(subject.observed.iter().flatten().map(|child| &**child));
        let inputs = Inputs {
            rejected_writes: self.state.rejected.clone(),
            rewrites: std::mem::take(&mut self.state.rewrites),
            departed: self.state.departed.clone(),
            moment: self.moment,
            ..Inputs::default()
        };
        let earlier = self.state.loops.moment_to_retry().map(|moment| Inputs { moment, ..inputs.clone() });
        let verifier = Verifier { executor: self.executor(), is_thorough: self.state.is_catching_up };
        let evaluation = subject.evaluate(Inputs { listener: Some(self.listener()), ..inputs }, Some(verifier)).await;

        self.context.observer.called(&evaluation);
        let Evaluation { request, seed, called, plan, mut reads, rewrites } = evaluation;
        self.record = Record {
            call: CallRecord::new(self.reconciler, request, seed, called).map(Box::new),
            planned: plan.as_ref().map(Step::of_plan).unwrap_or_default(),
            blocked: vec![],
        };
        reads.subscriptions.append(&mut self.reads.subscriptions);
        (self.reads, self.state.rewrites) = (reads, rewrites);
        if let Some(problem) = self.reads.premature.take() {
            return Err(Stop::Passing(Some(problem)));
        }
        let plan = plan?;
        if let Some(earlier) = earlier {
            let earlier = Inputs { rewrites: self.state.rewrites.clone(), ..earlier };
            self.volatile = Box::pin(self.find_volatile(subject, &plan, earlier)).await;
        }
        Ok(plan)
    }
}
