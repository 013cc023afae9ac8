//! The ReplicaSet controller. It needs no expectations: the host shows each pass the Pods of all earlier ones.

mod pod;
mod ranking;

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_sdk::{RejectedWrite, prelude::*};
use windlass_workloads::{
    set::ReplicaSet,
    status::{Condition, REPLICA_FAILURE},
};

use pod::Pod;

/// The most Pods that one pass creates or deletes.
const BURST: usize = 500;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// Report status.terminatingReplicas. Needs the API server's DeploymentReplicaSetTerminatingReplicas gate.
    terminating_replicas: bool,
}

fn plugin() -> Plugin<Config> {
    Plugin::new().controller(
        Controller::new("replicaset", reconcile)
            .on(Phase::Deleting, count_only)
            .child(Kind::of::<Pod>().fields(Pod::FIELDS).adopt("/spec/selector"))
            .read(Kind::of::<Pod>().fields(&["/spec/nodeName"]))
            .status(StatusOwner::Guest),
    )
}

windlass_sdk::export!(plugin);

fn reconcile(set: &ReplicaSet, context: &Context<Config>) -> Result<Response> {
    let pods = context.children::<Pod>()?;
    let (mut active, inactive): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.active());
    let wanted = usize::try_from(set.spec.replicas).or_stall("InvalidReplicas", "spec.replicas")?;
    let missing = wanted.saturating_sub(active.len()).min(BURST);
    let surplus = active.len().saturating_sub(wanted).min(BURST);
    if surplus > 0 && surplus < active.len() {
        ranking::sort(&mut active, set, context)?;
    }
    let (doomed, staying) = active.split_at(surplus);

    let mut response = Response::new()
        .children(staying.iter().chain(&inactive).map(|pod| Child::keep(*pod)))
        .children(std::iter::repeat_n(new_pod(set), missing));
    // Naming the count reached keeps the host from taking a second batch's event for a repeat.
    if missing > 0 {
        let message = format!("Created {missing} pod(s), to make {}", active.len() + missing);
        response = response.event(Event::normal("SuccessfulCreate", message));
    }
    if let Some(first) = doomed.first() {
        let others = if surplus > 1 { format!(" and {} more", surplus - 1) } else { String::new() };
        response = response.event(Event::normal("SuccessfulDelete", format!("Deleted pod: {}{others}", first.name())));
    }

    let still_matters = |write: &RejectedWrite| if write.verb == Verb::Delete { surplus > 0 } else { missing > 0 };
    let failure = context.rejected_writes()?.into_iter().find(|write| still_matters(write) && is_failure(write));
    Ok(report(response, set, &pods, failure, context))
}

fn count_only(set: &ReplicaSet, context: &Context<Config>) -> Result<Response> {
    Ok(report(Response::leave_children(), set, &context.children()?, None, context))
}

fn new_pod(set: &ReplicaSet) -> Child {
    let template = &set.spec.template;
    let mut metadata = json!({"generateName": format!("{}-", set.name())});
    for key in ["labels", "annotations", "finalizers"] {
        metadata[key] = template["metadata"][key].clone();
    }
    let pod =
        json!({"apiVersion": Pod::API_VERSION, "kind": Pod::KIND, "metadata": metadata, "spec": template["spec"]});
    Child::new(pod).update(Update::CreateOnly)
}

/// A lost race and a namespace that is going away are nothing to report.
fn is_failure(write: &RejectedWrite) -> bool {
    !["NotFound", "Conflict"].contains(&write.reason.as_str()) && !write.message.contains("is being terminated")
}

/// Adds the status, which describes the Pods as they were before this pass.
fn report(
    mut response: Response,
    set: &ReplicaSet,
    pods: &[Pod],
    failure: Option<RejectedWrite>,
    context: &Context<Config>,
) -> Response {
    let now = context.now();
    let active: Vec<_> = pods.iter().filter(|pod| pod.active()).collect();
    let waits: Vec<_> = active.iter().filter_map(|pod| pod.until_available(set.spec.min_ready_seconds, now)).collect();
    if let Some(next) = waits.iter().filter(|wait| !wait.is_zero()).min() {
        response = response.requeue_after(*next);
    }

    let mut status = set.status.clone();
    status.observed_generation = set.metadata.generation.unwrap_or(0);
    status.ready_replicas = active.iter().filter(|pod| pod.ready()).count() as i64;
    status.available_replicas = waits.into_iter().filter(Duration::is_zero).count() as i64;
    let terminating = pods.iter().filter(|pod| !pod.active() && !pod.finished()).count() as i64;
    status.terminating_replicas = context.config().terminating_replicas.then_some(terminating);
    match failure {
        Some(write) => {
            let reason = if write.verb == Verb::Delete { "FailedDelete" } else { "FailedCreate" };
            let condition = Condition::new(REPLICA_FAILURE, "True", reason, write.message, now);
            status.set(Condition { last_update_time: None, ..condition });
        }
        None => status.remove(REPLICA_FAILURE),
    }
    if let Some(failure) = status.condition(REPLICA_FAILURE) {
        response = response.event(Event::warning(&failure.reason, &failure.message));
    }

    let mut status = status.stored();
    status["replicas"] = active.len().into();
    let labels = set.spec.template["metadata"]["labels"].as_object();
    let labelled = |pod: &&&Pod| labels.into_iter().flatten().all(|(key, value)| pod.label(key) == value.as_str());
    if let count @ 1.. = active.iter().filter(labelled).count() {
        status["fullyLabeledReplicas"] = count.into();
    }
    response.status(status)
}

#[cfg(test)]
mod tests;
