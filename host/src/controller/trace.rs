//! What a pass leaves for `windlass explain`, and for a roll-out that is watching.

use super::{
    pass::{Ending, Pass},
    trial::Fitness,
};
use crate::{
    execute::Done,
    explain::{
        history::{Call, Fate, Step, Trace},
        redact::Redactor,
    },
    plan::{
        Plan,
        contract::{Problem, Request},
        status::Verdict,
        write::Class,
    },
    sandbox::Called,
};
use foldhash::HashSet;

/// The part of a trace that is known once the guest has answered.
#[derive(Default)]
pub struct Witness {
    call: Option<Box<Call>>,
    planned: Vec<Step>,
    blocked: Vec<String>,
}

impl Pass<'_> {
    pub(super) fn witness(&mut self, request: Request, seed: [u8; 32], called: Called, plan: Option<&Plan>) {
        self.witness = Witness {
            call: Call::new(self.binding, request, seed, called).map(Box::new),
            planned: plan.map(Step::of_plan).unwrap_or_default(),
            blocked: plan.iter().flat_map(|plan| &plan.failures).map(ToString::to_string).collect(),
        };
    }

    pub(super) fn trace(&mut self, ending: Option<&Ending>) -> Trace {
        let Witness { call, mut planned, blocked } = std::mem::take(&mut self.witness);
        if let Some(ending) = ending.filter(|ending| !self.is_beyond_the_guest(ending)) {
            self.binding.report_fitness(&self.parent, || fitness(ending, call.as_deref()));
        }
        if !planned.is_empty() {
            let sent = self.done.iter().map(|Done { write, .. }| (write.action, &write.kind.name, &write.key));
            let sent: HashSet<_> = sent.collect();
            planned.retain(|step| !sent.contains(&(step.action, &step.kind.name, &step.key)));
        }
        let fate = |done: &Done| match done.failure() {
            Some(failure) => Fate::Failed(failure.message.as_str().into()),
            None if done.changed() => Fate::Written,
            None => Fate::NoChange,
        };
        Trace {
            charter: self.binding.charter.clone(),
            parent: self.turn.key.clone(),
            cause: Some(self.turn.cause.clone()),
            at_ms: self.now_ms,
            call,
            call_was_dropped: false,
            steps: self.done.iter().map(|done| Step::new(&done.write, fate(done))).chain(planned).collect(),
            blocked,
            verdict: ending.map(|ending| ending.verdict.clone()),
            next: None,
        }
    }

    /// A lost race, or an API server that is away, says nothing about a version.
    fn is_beyond_the_guest(&self, ending: &Ending) -> bool {
        let worst = self.failures.iter().map(|failure| failure.class).min();
        matches!(&ending.verdict, Verdict::Reconciling(why) if why.reason == "ReadFailed")
            || (!ending.failed && worst.is_some_and(|class| class >= Class::Unknown))
    }
}

fn fitness(ending: &Ending, call: Option<&Call>) -> Option<(Fitness, Option<Problem>)> {
    let masked = |why: &Problem| match call {
        Some(call) => Some(Redactor::of_call(&call.request, &call.called).problem(why)),
        None => Some(why.clone()),
    };
    match &ending.verdict {
        Verdict::Paused => None,
        Verdict::Ready => Some((Fitness::Ready, None)),
        Verdict::Stalled(why) => Some((Fitness::Stalled, masked(why))),
        Verdict::Reconciling(why) if ending.troubled => Some((Fitness::Troubled, masked(why))),
        Verdict::Reconciling(why) => Some((Fitness::Working, masked(why))),
    }
}
