//! Binds each waiting Pod to a Node that admits it and has room for it.

mod node;
mod pod;
mod resources;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_sdk::prelude::*;
use windlass_workloads::UNFINISHED;

use node::Node;
use pod::Pod;
use resources::Amounts;

/// How many Nodes are compared first. Only if none has room does a pass read every Pod in the cluster.
const SAMPLE: usize = 4;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The spec.schedulerName of the Pods to schedule.
    #[schemars(pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    scheduler_name: String,
}

impl Default for Config {
    fn default() -> Self {
        Self { scheduler_name: "windlass".into() }
    }
}

fn plugin(config: &Config) -> Result<Plugin<Config>> {
    Ok(Plugin::new().controller(
        Controller::new("scheduler", reconcile)
            .field_selector(format!("spec.nodeName=,spec.schedulerName={},{UNFINISHED}", config.scheduler_name))
            .read(Kind::of::<Node>().fields(Node::FIELDS))
            .read(Kind::of::<Pod>().fields(Pod::FOOTPRINT).any_namespace())
            .write(Kind::of::<Pod>().subresource("binding"), &[Verb::Create])
            .write(Kind::of::<Pod>().subresource("status"), &[Verb::Merge])
            // Each pass then sees every earlier binding, so the same room is never given out twice.
            .concurrency(1),
    ))
}

windlass_sdk::export!(plugin);

/// Why Nodes were turned down, and how many for each reason.
type Refusals = BTreeMap<String, usize>;

fn reconcile(pod: &Pod, context: &Context<Config>) -> Result<Response> {
    if !pod.spec.scheduling_gates.is_empty() {
        return Ok(Response::leave_children());
    }
    if let Some(field) = pod.unsupported() {
        return Ok(unschedulable(pod, format!("This scheduler does not support {field}."), context));
    }

    let nodes = context.read(Query::<Node>::all())?;
    let mut refusals = Refusals::new();
    let mut candidates = Vec::new();
    for node in &nodes {
        match node.objection(pod) {
            Some(objection) => *refusals.entry(objection).or_default() += 1,
            None => candidates.push(node),
        }
    }
    if !candidates.is_empty() {
        let start = u64::from_le_bytes(context.random_bytes()) % candidates.len() as u64;
        candidates.rotate_left(start as usize);
    }

    let needs = pod.requests();
    let sample = &candidates[..candidates.len().min(SAMPLE)];
    let mut neighbours = Vec::new();
    for node in sample {
        neighbours.extend(context.read(bound(&format!("spec.nodeName={}", node.name())).unwatched())?);
    }
    let mut chosen = emptiest(sample, &neighbours, &needs, &mut Refusals::new());
    if chosen.is_none() && !candidates.is_empty() {
        // Watched, so that the Pod is tried again when another leaves.
        chosen = emptiest(&candidates, &context.read(bound("spec.nodeName!="))?, &needs, &mut refusals);
    }
    Ok(match chosen {
        Some(node) => bind(pod, node),
        None => unschedulable(pod, explain(nodes.len(), &refusals), context),
    })
}

/// Terminating Pods are included: they hold their room until they have gone.
fn bound(nodes: &str) -> Query<Pod> {
    Query::all().fields(format!("{nodes},{UNFINISHED}"))
}

/// Of the Nodes with room, the one that will be least full.
fn emptiest<'a>(nodes: &[&'a Node], pods: &[Pod], needs: &Amounts, refusals: &mut Refusals) -> Option<&'a Node> {
    let mut used = BTreeMap::<&str, Amounts>::new();
    for pod in pods {
        used.entry(&pod.spec.node_name).or_default().add(&pod.requests());
    }
    let mut fitting = Vec::new();
    for node in nodes {
        let mut after = used.remove(node.name()).unwrap_or_default();
        after.add(needs);
        let shortages = after.shortages(needs, node.allocatable());
        if shortages.is_empty() {
            fitting.push((after.fullness(node.allocatable()), *node));
        }
        shortages.into_iter().for_each(|shortage| *refusals.entry(shortage).or_default() += 1);
    }
    fitting.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, node)| node)
}

fn explain(nodes: usize, refusals: &Refusals) -> String {
    if nodes == 0 {
        return "no nodes available to schedule pods".into();
    }
    let reasons: Vec<_> = refusals.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    format!("0/{nodes} nodes are available: {}.", reasons.join(", "))
}

fn bind(pod: &Pod, node: &Node) -> Response {
    let binding = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name(), "uid": pod.metadata.uid},
        "target": {"apiVersion": Node::API_VERSION, "kind": Node::KIND, "name": node.name()},
    });
    let message = format!("Successfully assigned {}/{} to {}", pod.namespace(), pod.name(), node.name());
    Response::leave_children()
        .write(Write::new(Verb::Create, binding).subresource("binding"))
        .event(Event::normal("Scheduled", message))
}

fn unschedulable(pod: &Pod, message: String, context: &Context<Config>) -> Response {
    let response = Response::leave_children().event(Event::warning("FailedScheduling", &message));
    let (mut said, mut conditions): (Vec<_>, Vec<_>) =
        pod.status.conditions.iter().cloned().partition(|condition| condition["type"] == "PodScheduled");
    let mut condition = match said.pop() {
        Some(condition) if condition["message"] == message => return response,
        Some(condition) if condition["status"] == "False" => condition,
        _ => json!({"type": "PodScheduled", "status": "False", "lastTransitionTime": format!("{:.0}", context.now())}),
    };
    (condition["reason"], condition["message"]) = ("Unschedulable".into(), message.into());
    conditions.push(condition);
    let metadata = json!({"resourceVersion": pod.metadata.resource_version});
    let patch = json!({"metadata": metadata, "status": {"conditions": conditions}});
    response.write(Write::new(Verb::Merge, patch).subresource("status"))
}

#[cfg(test)]
mod tests;
