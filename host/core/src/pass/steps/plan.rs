//! The guest's call, and the plan that is made of its response.

use super::{Pass, Record};
use crate::{
    k8s::{key::is_object_name, object::Object},
    pass::{
        evaluate::{Evaluation, Inputs, Verifier},
        outcome::Stop,
        plan::Plan,
        queue::Cause,
        refreshes::probe,
        subject::Subject,
        trace::{CallRecord, Step},
    },
    spec::contract::Problem,
};
use std::{collections::hash_map, sync::Arc, time::Duration};

const LOOK_AGAIN: Duration = Duration::from_secs(30);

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
        let inputs = Inputs { listener: Some(self.listener()), ..inputs };
        let mut evaluation = match self.reuse_last_call(subject, &inputs).await {
            Some(evaluation) => evaluation,
            None => {
                let verifier = Verifier { executor: self.executor(), is_thorough: self.state.is_catching_up };
                subject.evaluate(inputs, Some(verifier)).await
            }
        };
        self.charge_budget(&mut evaluation);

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

    /// Most changes to a child are in fields that its guest does not read.
    async fn reuse_last_call(&self, subject: &Subject, inputs: &Inputs) -> Option<Evaluation> {
        (matches!(self.turn.cause, Cause::Child { .. }) && !self.state.is_catching_up).then_some(())?;
        let (last, program) = (self.context.observer.last_pass(&self.turn.key)?, self.reconciler.program.as_ref()?);
        let call = last.call.as_ref().filter(|call| call.is_repeatable_by(program.guest.digest()))?;
        Box::pin(subject.reevaluate(call, inputs.clone())).await
    }

    fn charge_budget(&mut self, Evaluation { called, plan, .. }: &mut Evaluation) {
        let Some(program) = &self.reconciler.program else { return };
        let was_throttled = self.reconciler.is_throttled();
        self.state.has_overrun = program.budget.record(called, self.state.has_overrun, self.now());
        if let (true, Err(problem)) = (self.state.has_overrun && self.reconciler.is_throttled(), plan) {
            let plugin = &self.reconciler.controller.identity.plugin;
            problem.message += &format!("; the plugin {plugin} is throttled, since its calls keep doing so");
            if !was_throttled {
                tracing::warn!("{}", problem.message);
            }
        }
    }

    /// Stops the pass if a child that the plan takes for missing may yet be the parent's.
    pub(super) async fn look_before_creating(&mut self, subject: &Subject, plan: &Plan) -> Result<(), Stop> {
        if plan.missing.is_empty() {
            return Ok(());
        }
        let mut writes = subject.take_back_missing(plan, &self.probed);
        // All at once: a guest that is shown some of its children may change them to suit new ones.
        if !writes.is_empty() || (self.state.is_catching_up && subject.may_have_lost_all()) {
            let mut probed = self.probed.clone();
            for (kind, key) in plan.missing.iter().filter(|(_, key)| is_object_name(&key.name)) {
                if let hash_map::Entry::Vacant(unknown) = probed.entry((kind.name.clone(), key.clone())) {
                    unknown.insert(probe(&self.api, &self.reconciler.cache, kind, key, None).await?);
                }
            }
            writes = subject.take_back_missing(plan, &probed);
        }
        if self.send_claims(subject, writes).await? {
            return Err(Stop::Passing(None));
        }
        let Some(left) = subject.awaits_restore(self.moment.now_ms) else { return self.look_for_data(plan).await };
        let (kind, key) = &plan.missing[0];
        let message = format!(
            "{} {key} is not back yet, and is not made anew while a restore may still bring it",
            kind.name.kind
        );
        self.remainder.requeue_after = Some(left);
        Err(Stop::Waiting(Problem::new("WaitingForRestore", message)))
    }

    /// No watch shows data that is not the parent's yet, and a new secret would not open it.
    async fn look_for_data(&mut self, plan: &Plan) -> Result<(), Stop> {
        for [(secret, secret_key), (data, key)] in &plan.unguarded {
            let exists = self.api.get(data, key).await?.is_some_and(|found| !found.terminating);
            // If the secret is there too, the conflict over it says what to do.
            if exists && self.api.get(secret, secret_key).await?.is_none() {
                let message = format!(
                    "{} {secret_key} is not generated, since {} {key} exists already. Restore the first and run \
                     `windlass adopt` on the parent, or delete the second",
                    secret.name.kind, data.name.kind
                );
                self.remainder.requeue_after = Some(LOOK_AGAIN);
                return Err(Stop::Waiting(Problem::new("SecretLost", message)));
            }
        }
        Ok(())
    }
}
