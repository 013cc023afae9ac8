//! What a pass leaves for `windlass explain` and `status`, and for a roll-out that is watching.

use super::{Pass, Record};
use crate::{
    api::failure::Class,
    k8s::{json, kind::KindName},
    pass::{
        outcome::{Consequences, PassOutcome},
        reconciler::Finding,
        redact::Redactor,
        result::{Effect, WriteResult},
        standing::Condition,
        status::Verdict,
        trace::{Fate, Step, Trace},
    },
    spec::{contract::Problem, limits::clean_reason},
};
use foldhash::HashSet;

impl Pass<'_> {
    pub(super) fn finding(&self, outcome: &PassOutcome, consequences: &Consequences) -> Finding {
        let why = match consequences.verdict {
            Some(Verdict::Reconciling(why) | Verdict::Stalled(why)) => Some(why),
            _ => None,
        };
        let redactor = || self.record.call.as_ref().map(|call| Redactor::of_call(&call.request, &call.called));
        match (self.hindrance(outcome), consequences.fitness) {
            (Some(class), _) => Finding::Hindered(class, consequences.warning.cloned()),
            (None, Some(fitness)) => {
                Finding::Fitness(fitness, why.map(|why| redactor().unwrap_or_default().problem(why)))
            }
            (None, None) => Finding::NeedsNothing,
        }
    }

    pub(super) fn note_standing(&self, consequences: &Consequences) {
        let Some(condition) = Condition::after(consequences) else { return };
        let controller = &self.reconciler.controller;
        let unstored = self.state.unstored_status.as_ref().map(|why| why.problem(&controller.parent.name));
        let (condition, why) = match (consequences.verdict, &unstored) {
            (_, Some(why)) if condition > Condition::Failing => (Condition::Failing, Some(why)),
            (Some(Verdict::Reconciling(why) | Verdict::Stalled(why)), _) => (condition, Some(why)),
            _ => (condition, None),
        };
        let masked = why.map(|why| {
            let call = self.record.call.as_ref().filter(|_| controller.kinds.keys().any(KindName::is_secret));
            let redactor = call.map(|call| Redactor::of_call(&call.request, &call.called)).unwrap_or_default();
            let why = redactor.knowing(&self.reconciler.secrets_of(&self.parent)).problem(why);
            Problem::new(clean_reason(&why.reason), json::clip(&why.message, 1024))
        });
        self.context.standings.set(&self.turn.key, condition, masked);
    }

    /// A lost race, or an API server that is away or overloaded, says nothing about a version.
    fn hindrance(&self, outcome: &PassOutcome) -> Option<Class> {
        let worst = self.failures.iter().map(|failure| failure.class).filter(|class| *class != Class::Held).min();
        let class = match outcome {
            _ if self.state.throttled.is_some() || self.api.retry_after().is_some() => Class::Throttled,
            PassOutcome::Interrupted => Class::Stale,
            PassOutcome::Failed(Verdict::Reconciling(why)) if why.reason == "ReadFailed" => Class::ServerError,
            PassOutcome::Failed(Verdict::Reconciling(why)) => worst.or(Class::of_reason(&why.reason))?,
            PassOutcome::Failed(_) => return None,
            _ => worst?,
        };
        class.is_beyond_the_plugin().then_some(class)
    }

    pub(super) fn trace(&mut self, verdict: Option<&Verdict>) -> Trace {
        let Record { call, mut planned, blocked } = std::mem::take(&mut self.record);
        if !planned.is_empty() {
            let sent = self.done.iter().map(|WriteResult { write, .. }| (write.action, &write.kind.name, &write.key));
            let sent: HashSet<_> = sent.collect();
            planned.retain(|step| !sent.contains(&(step.action, &step.kind.name, &step.key)));
        }
        let fate = |done: &WriteResult| match done.failure() {
            Some(failure) => Fate::Failed(failure.message.as_str().into()),
            None if done.changed() => Fate::Written,
            None => Fate::NoChange,
        };
        let step = |done: &WriteResult| {
            let sides = match &done.effect {
                Effect::Stored(after) => [done.write.before.clone(), Some(after.clone())],
                Effect::Deleted(last) => [Some(last.clone()), None],
                _ => Default::default(),
            };
            Step { sides, ..Step::new(&done.write, fate(done)) }
        };
        Trace {
            parents: Some([self.shown.clone(), self.parent.clone()]),
            controller: self.reconciler.controller.clone(),
            parent: self.turn.key.clone(),
            cause: Some(self.turn.cause.clone()),
            at_ms: self.moment.now_ms,
            call,
            call_was_dropped: false,
            steps: self.done.iter().map(step).chain(planned).collect(),
            blocked,
            verdict: verdict.cloned(),
            next: None,
        }
    }
}
