//! One call for each parent in the input, and the children that it asks for.

use super::{
    case::Case,
    harness::{Defaults, Harness, log_lines},
    stage::{content_of, identified, name_write},
};
use crate::{plugin::version::Version, runtime::now_ms};
use anyhow::Result;
use serde_json::Value;
use std::{collections::HashMap, sync::Arc};
use windlass_core::{
    k8s::{kind::KindName, object::Object},
    pass::{
        desired::{Desired, Listed},
        plan::{Plan, verdict},
        subject::Subject,
        write::Action,
    },
    simulation::{cluster::describe, stepper::CallSummary},
    spec::contract::{Child, Outcome, Phase, Update},
};

#[derive(Default)]
pub struct Rendering {
    pub children: Vec<Value>,
    /// The guest's log, and what a pass would do besides.
    pub notes: Vec<String>,
    /// The plugin reported a failure, or a child cannot be written.
    pub troubled: bool,
}

pub async fn render(version: &Arc<Version>, case: &Case, plugin: Option<&str>, namespace: &str) -> Result<Rendering> {
    // A password that is rendered and then applied must not be one that anybody could render again.
    let defaults = Defaults { plugin, namespace, now_ms: now_ms(), seed: rand::random() };
    let harness = Harness::new(version, case, defaults).await?;
    let (parents, mut rendering) = (
        harness.parents(),
        Rendering { notes: [&harness.notes[..], &harness.admitted].concat(), ..Rendering::default() },
    );
    for (index, key) in &parents {
        harness.environment.catch_up();
        let written = harness.stepper.prepare(&harness.stepper.workers[*index], key).await;
        let claims = written.iter().map(|written| &written.write);
        let claims = claims.filter(|write| matches!(write.action, Action::Adopt | Action::Release));
        rendering.notes.extend(claims.map(|write| format!("would {}", name_write(write, &write.key))));
    }
    let mut has_parent = false;
    for parent in &parents {
        let Some((subject, evaluation)) = harness.peek(parent).await else { continue };
        let (title, call) = (harness.title(parent), CallSummary::of(&evaluation));
        harness.accept(parent, &call)?;
        harness.environment.clock.change_seed();
        has_parent = true;
        let mut notes: Vec<_> = log_lines(&call).collect();
        let (plan, response) = (evaluation.plan?, evaluation.called.result?);
        notes.extend(subject.parent.marks.paused.then(|| "it is paused, so the host would write nothing".into()));
        notes.extend(remarks(&plan));
        rendering.notes.extend(notes.iter().map(|note| format!("{title}: {note}")));
        rendering.troubled |= verdict::of_failures(&plan.failures).is_some()
            || matches!(plan.outcome, Outcome::Retry(_) | Outcome::Stalled(_));
        rendering.children.extend(match &response.children {
            Some(children) => listed(&subject, children),
            None => observed(&subject).map(|(kind, child)| content_of(kind, child)).collect(),
        });
    }
    if has_parent || harness.has_hooked_objects() { Ok(rendering) } else { Err(harness.no_parent()) }
}

fn remarks(plan: &Plan) -> impl Iterator<Item = String> {
    let outcome = match &plan.outcome {
        Outcome::Done => None,
        Outcome::Waiting(problem) => Some(format!("waiting: {problem}")),
        Outcome::Retry(problem) => Some(format!("failed, and would be retried: {problem}")),
        Outcome::Stalled(problem) => Some(format!("stalled: {problem}")),
    };
    let failures = (plan.failures.iter())
        .map(|failure| format!("{} {}", describe(&(failure.kind.clone(), failure.key.clone())), failure.message));
    let writes = [&plan.children, &plan.prune, &plan.deferred, &plan.writes].into_iter().flatten();
    let unseen = writes.filter(|write| matches!(write.action, Action::Delete | Action::Recreate | Action::Write));
    outcome.into_iter().chain(failures).chain(unseen.map(|write| format!("would {}", name_write(write, &write.key))))
}

fn observed(subject: &Subject) -> impl Iterator<Item = (&KindName, &Object)> {
    let kinds = subject.reconciler.controller.children.iter().zip(&subject.observed);
    kinds.flat_map(|(kind, children)| children.iter().map(|child| (&kind.kind.name, &**child)))
}

/// Each child as it would be once every wave has been written.
fn listed(subject: &Subject, children: &[Child]) -> Vec<Value> {
    let parse = |child| match subject.reconciler.controller.parse_child(&subject.parent, 0, child) {
        Ok(Listed::Child(desired)) => Some(desired),
        _ => None,
    };
    let mut desired: Vec<_> = children.iter().filter_map(parse).collect();
    desired.sort_by_key(|child| child.wave);
    let existing: HashMap<_, _> = observed(subject).map(|(kind, child)| ((kind, &child.key), child)).collect();
    let outcome = |desired: &Desired| {
        let kind = &desired.kind.kind.name;
        let as_desired = || identified(kind, &desired.key, desired.generated, desired.content.clone());
        match (desired.update, existing.get(&(kind, &desired.key)).filter(|_| !desired.generated)) {
            (Update::Keep | Update::CreateOnly, Some(live)) => Some(content_of(kind, live)),
            (Update::Merge, Some(live)) => {
                let mut merged = content_of(kind, live);
                json_patch::merge(&mut merged, &desired.enforced());
                Some(merged)
            }
            (Update::Keep | Update::Merge, None) => None,
            (_, None) if subject.phase == Phase::Deleting && desired.options.during_teardown => Some(as_desired()),
            (_, None) if subject.phase != Phase::Active => None,
            _ => Some(as_desired()),
        }
    };
    desired.iter().filter_map(outcome).collect()
}
