//! One call for each parent in the input, and the children that it asks for.

use super::{
    Case,
    cluster::describe,
    pass::Pass,
    simulation::{Defaults, Simulation, log_lines, title},
    stage::name_write,
};
use crate::{controller::evaluate::now_ms, plugin::version::Version};
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::HashMap;
use windlass_core::{
    k8s::{json, key::Key, kind::KindName, object::Object},
    pass::{
        desired::{Desired, Listed, normalise},
        plan::{Plan, verdict},
        write::Action,
    },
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

pub async fn render(version: &Version, case: &Case, plugin: Option<&str>, namespace: &str) -> Result<Rendering> {
    // A password that is rendered and then applied must not be one that anybody could render again.
    let defaults = Defaults { plugin, namespace, now_ms: now_ms(), seed: rand::random() };
    let mut simulation = Simulation::new(version, case, defaults).await?;
    let (parents, cluster) = (simulation.parents(), &mut simulation.cluster);
    let claim = |(controller, key): &(_, Key)| Pass::look(cluster, controller, key, false)?.claim(cluster);
    let passes: Vec<_> = parents.iter().filter_map(claim).collect();
    if passes.is_empty() {
        return Err(simulation.no_parent());
    }
    let mut rendering = Rendering { notes: simulation.notes.clone(), ..Rendering::default() };
    let claims = simulation.cluster.journal.iter().map(|record| &record.write);
    let claims = claims.filter(|write| matches!(write.action, Action::Adopt | Action::Release));
    rendering.notes.extend(claims.map(|write| format!("would {}", name_write(write, &write.key))));

    for pass in passes {
        let title = title(&simulation.controllers, &pass.controller, &pass.parent.key);
        let evaluation = simulation.call(&pass, &[]).await?;
        let mut notes: Vec<_> = log_lines(&evaluation).collect();
        let (plan, response) = (evaluation.plan?, evaluation.called.result?);
        notes.extend(pass.parent.marks.paused.then(|| "it is paused, so the host would write nothing".into()));
        notes.extend(remarks(&plan));
        rendering.notes.extend(notes.iter().map(|note| format!("{title}: {note}")));
        rendering.troubled |= verdict::of_failures(&plan.failures).is_some()
            || matches!(plan.outcome, Outcome::Retry(_) | Outcome::Stalled(_));
        rendering.children.extend(match &response.children {
            Some(children) => listed(&pass, children),
            None => observed(&pass).map(|(kind, child)| content_of(kind, child)).collect(),
        });
    }
    Ok(rendering)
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

fn observed(pass: &Pass) -> impl Iterator<Item = (&KindName, &Object)> {
    let kinds = pass.controller.children.iter().zip(&pass.observed);
    kinds.flat_map(|(kind, children)| children.iter().map(|child| (&kind.kind.name, &**child)))
}

/// Each child as it would be once every wave has been written.
fn listed(pass: &Pass, children: &[Child]) -> Vec<Value> {
    let parse = |child| match pass.controller.parse_child(&pass.parent, 0, child) {
        Ok(Listed::Child(desired)) => Some(desired),
        _ => None,
    };
    let mut desired: Vec<_> = children.iter().filter_map(parse).collect();
    desired.sort_by_key(|child| child.wave);
    let existing: HashMap<_, _> = observed(pass).map(|(kind, child)| ((kind, &child.key), child)).collect();
    let outcome = |desired: &Desired| {
        let kind = &desired.kind.kind.name;
        match (desired.update, existing.get(&(kind, &desired.key)).filter(|_| !desired.generated)) {
            (Update::Keep | Update::CreateOnly, Some(live)) => Some(content_of(kind, live)),
            (Update::Merge, Some(live)) => {
                let mut merged = content_of(kind, live);
                json_patch::merge(&mut merged, &desired.enforced());
                Some(merged)
            }
            (Update::Keep | Update::Merge, None) => None,
            (_, None) if pass.phase != Phase::Active => None,
            _ => Some(identified(kind, &desired.key, desired.generated, desired.content.clone())),
        }
    };
    desired.iter().filter_map(outcome).collect()
}

/// An object without its status, the server's metadata and the host's marks.
pub fn content_of(kind: &KindName, object: &Object) -> Value {
    let mut content = object.value();
    normalise(kind, &mut content, false);
    identified(kind, &object.key, false, content)
}

pub fn identified(kind: &KindName, key: &Key, generated: bool, mut content: Value) -> Value {
    let namespace = Some(&key.namespace).filter(|namespace| !namespace.is_empty());
    let mut metadata = json!({if generated { "generateName" } else { "name" }: key.name, "namespace": namespace});
    json::drop_nulls(&mut metadata);
    json::overlay(&mut content, json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}));
    content
}
