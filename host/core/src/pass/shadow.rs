//! A pass that is planned from the cache and never carried out.

use super::{
    evaluate::{Evaluation, Inputs, Moment},
    plan::verdict,
    reconciler::ObservedChildren,
    redact::Redactor,
    rewrites::Rewrites,
    status::{Report, Verdict},
    subject::Subject,
    write::{Action, Write},
};
use crate::{
    api::request::Method,
    k8s::{health::Lagging, object::Object},
    spec::{
        call::HttpMode,
        contract::{Outcome, Phase, Problem},
        transcript::Exchange,
    },
};
use anyhow::{Result, ensure};
use serde_json::Value;
use std::{collections::HashMap, sync::Arc, time::Duration};

const LIST_PATIENCE: Duration = Duration::from_secs(120);

pub struct Shadow {
    pub subject: Subject,
    /// Changes of ownership and marks. The plan is the one that would follow them.
    pub first: Vec<Write>,
    pub evaluation: Evaluation,
}

impl Subject {
    pub async fn shadow(self, moment: Moment) -> Result<Shadow> {
        self.shadow_after(vec![], moment).await
    }

    /// As if these merge patches to children had been made.
    pub(super) async fn shadow_after(self, mut first: Vec<Write>, moment: Moment) -> Result<Shadow> {
        first.extend(self.finalizer_write().into_iter().chain(self.claims(|_, _| {})));
        let mut evaluation = self.evaluate_after(&first, moment).await?;
        let taken_back =
            evaluation.plan.as_ref().map(|plan| self.take_back_missing(plan, &self.probed)).unwrap_or_default();
        if !taken_back.is_empty() {
            first.extend(taken_back);
            evaluation = self.evaluate_after(&first, moment).await?;
        }
        // A change of marks goes alone, and would hide a recreate that comes right after it.
        let planned = evaluation.plan.iter().flat_map(|plan| plan.children.iter().chain(&plan.deferred));
        let marks: Vec<_> = planned.filter(|write| write.action == Action::Mark).cloned().collect();
        if !marks.is_empty() {
            first.extend(marks);
            evaluation = self.evaluate_after(&first, moment).await?;
        }
        Ok(Shadow { subject: self, first, evaluation })
    }

    fn observed_after(&self, patches: &[Write]) -> ObservedChildren {
        let mut observed = self.observed.clone();
        for (kind, children) in self.reconciler.controller.children.iter().zip(&mut observed) {
            let last: HashMap<_, _> =
                patches.iter().filter(|write| write.kind == kind.kind).map(|write| (&write.key, write)).collect();
            children.retain(|child| !last.contains_key(&child.key));
            let patched = last.into_values().filter_map(patched);
            children.extend(patched.filter(|child| self.reconciler.controller.owns(&self.parent, kind, child)));
            children.sort_by(|a, b| a.key.cmp(&b.key));
        }
        observed
    }

    async fn evaluate_after(&self, after: &[Write], moment: Moment) -> Result<Evaluation> {
        let subject = Self { observed: self.observed_after(after), ..self.clone() };
        let inputs = Inputs { moment, http: HttpMode::ReadOnly, rewrites: Rewrites::assumed(), ..Inputs::default() };
        let runtime = &self.reconciler.runtime;
        let (started, mut watches) = (runtime.now(), vec![]);
        loop {
            let mut evaluation = subject.evaluate(inputs.clone(), None).await;
            if evaluation.reads.premature.is_none() {
                return Ok(evaluation);
            }
            ensure!(runtime.now() - started < LIST_PATIENCE, "a kind that the guest reads is still being listed");
            watches.append(&mut evaluation.reads.subscriptions);
        }
    }
}

pub(super) fn patched(write: &Write) -> Option<Arc<Object>> {
    let before = write.before.as_ref()?;
    let mut value = before.value();
    json_patch::merge(&mut value, &write.body);
    let object = Object::parse(&value.to_string(), &write.kind.name).ok()?;
    Some(Object { managed: before.managed.clone(), ..object }.into())
}

impl Shadow {
    /// Those of later waves included.
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        let planned = self.evaluation.plan.iter();
        let planned = planned.flat_map(|plan| [&plan.children, &plan.prune, &plan.writes, &plan.deferred]);
        self.first.iter().chain(planned.flatten())
    }

    /// The writes that destroy an object. The children of a parent that is being deleted go anyway.
    pub fn deletes(&self) -> impl Iterator<Item = &Write> {
        self.writes().filter(|write| {
            let destroys = write.method == Method::Delete || write.subresource.as_deref() == Some("eviction");
            destroys && !(self.subject.parent.terminating && write.action == Action::Delete)
        })
    }

    /// The HTTP requests that were not sent, since they could change something.
    pub fn skipped(&self) -> impl Iterator<Item = &Exchange> {
        self.evaluation.called.transcript.http.iter().filter(|exchange| exchange.skipped())
    }

    /// `None` too when a request was skipped, since the guest may have failed for that alone.
    pub fn failure(&self) -> Option<Problem> {
        let problem = match &self.evaluation.plan {
            _ if self.skipped().next().is_some() => return None,
            Err(problem) => problem.clone(),
            Ok(plan) => match (verdict::of_failures(&plan.failures), &plan.outcome) {
                (Some(Verdict::Stalled(problem) | Verdict::Reconciling(problem)), _) => problem,
                (_, Outcome::Retry(problem) | Outcome::Stalled(problem)) => problem.clone(),
                _ => plan.failed_read.clone()?,
            },
        };
        Some(self.redactor().problem(&problem))
    }

    /// `written` are the children that its writes would leave unhealthy.
    pub fn verdict(&self, written: &[Lagging]) -> Verdict {
        match &self.evaluation.plan {
            Ok(plan) => plan.verdict(&plan.failures, written),
            Err(problem) => verdict::of_problem(problem.clone()),
        }
    }

    /// The status that it would write.
    pub fn status(&self, written: &[Lagging]) -> Option<Value> {
        let Subject { reconciler, parent, phase, .. } = &self.subject;
        let report = Report {
            status: self.evaluation.plan.as_ref().ok().and_then(|plan| plan.status.as_ref()),
            verdict: &self.verdict(written),
            generation: parent.generation,
            now_ms: self.evaluation.request.now_ms,
        };
        reconciler.controller.next_status(parent, &report).filter(|_| *phase == Phase::Active)
    }

    pub fn redactor(&self) -> Redactor {
        let mut secrets = self.subject.reconciler.secrets_of(&self.subject.parent);
        secrets
            .extend(self.writes().filter(|write| write.kind.name.is_secret()).flat_map(|write| write.before.clone()));
        Redactor::of_call(&self.evaluation.request, &self.evaluation.called).knowing(&secrets)
    }
}
