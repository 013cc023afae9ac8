//! What a pass leaves for `windlass explain`, and for a roll-out that is watching.

use super::{canary::Fitness, ending::Ending, pass::Pass};
use crate::{
    execute::Done,
    explain::{
        history::{Call, Fate, Step, Trace},
        redact::Redactor,
    },
    sandbox::Called,
};
use foldhash::HashSet;
use windlass_core::{
    api::failure::Class,
    pass::{plan::Plan, status::Verdict},
    spec::contract::{Problem, Request},
};

/// The part of a trace that is known once the guest has answered.
#[derive(Default)]
pub struct CallRecord {
    pub call: Option<Box<Call>>,
    planned: Vec<Step>,
    pub blocked: Vec<String>,
}

impl CallRecord {
    pub fn status_bytes(&self) -> usize {
        let response = self.call.as_ref().and_then(|call| call.called.result.as_ref().ok());
        response.and_then(|response| response.status.as_ref()).map_or(0, String::len)
    }
}

impl Pass<'_> {
    pub(super) fn witness(&mut self, request: Request, seed: [u8; 32], called: Called, plan: Option<&Plan>) {
        self.witness = CallRecord {
            call: Call::new(self.reconciler, request, seed, called).map(Box::new),
            planned: plan.map(Step::of_plan).unwrap_or_default(),
            blocked: vec![],
        };
    }

    pub(super) fn trace(&mut self, ending: Option<&Ending>) -> Trace {
        let CallRecord { call, mut planned, blocked } = std::mem::take(&mut self.witness);
        match (self.hindrance(ending), ending) {
            (Some(class), _) => self.reconciler.report_hindrance(&self.parent, class, ending.and_then(Ending::trouble)),
            (_, Some(ending)) => self.reconciler.report_fitness(&self.parent, || fitness(ending, call.as_deref())),
            _ => {}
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
            controller: self.reconciler.controller.clone(),
            parent: self.turn.key.clone(),
            cause: Some(self.turn.cause.clone()),
            at_ms: self.moment.now_ms,
            call,
            call_was_dropped: false,
            steps: self.done.iter().map(|done| Step::new(&done.write, fate(done))).chain(planned).collect(),
            blocked,
            verdict: ending.map(|ending| ending.verdict.clone()),
            next: None,
        }
    }

    /// A lost race, or an API server that is away or overloaded, says nothing about a version.
    fn hindrance(&self, ending: Option<&Ending>) -> Option<Class> {
        let worst = self.failures.iter().map(|failure| failure.class).filter(|class| *class != Class::Held).min();
        let class = match ending.map(|ending| (&ending.verdict, ending.failed)) {
            _ if self.memory.throttled.is_some() || self.traffic.retry_after().is_some() => Class::Throttled,
            None => Class::Stale,
            Some((_, false)) => worst?,
            Some((Verdict::Reconciling(why), _)) if why.reason == "ReadFailed" => Class::ServerError,
            Some((Verdict::Reconciling(why), _)) => worst.or(Class::of_reason(&why.reason))?,
            Some(_) => return None,
        };
        class.is_beyond_the_plugin().then_some(class)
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
