//! Rollouts: Deployments with blue-green releases, and with rollbacks that leave the spec alone.

mod blue_green;
mod resource;
mod rollback;

use std::{collections::BTreeMap, time::Duration};

use kube_core::{Selector, SelectorExt};
use serde::Deserialize;
use windlass_sdk::prelude::*;
use windlass_workloads::{
    Fleet, Pass, Progress, Stage, old_pods_kind,
    set::{Fate, ReplicaSet, Set},
    spec::{Spec, StrategyKind},
    status::PROGRESSING,
    template::{self, HASH_LABEL},
};

use resource::{Record, Rollout, RolloutStatus};

/// The digest of the template that a set was made from. The set's own copy has had defaults filled in.
const TEMPLATE: &str = "rollout.windlass.dev/template";

fn plugin() -> Plugin {
    Plugin::new().crd_json(resource::definition).controller(
        Controller::new("rollout", reconcile)
            .child(Kind::of::<ReplicaSet>())
            .child(Kind::new("v1", "Service").fields(&["/spec/selector"]))
            .read(old_pods_kind())
            .write(Kind::of::<Rollout>(), &[Verb::Merge]),
    )
}

windlass_sdk::export!(plugin);

fn reconcile(rollout: &Rollout, context: &Context) -> Result<Response> {
    let spec = &rollout.spec.common;
    let (selector, digest) = (selector(spec)?, template::digest(&spec.template));
    let mut record = rollout.status.record.clone();
    let mut pass = Pass::new(rollout, spec, rollout.status.common(), context)?;
    aim(&mut pass, &mut record, &digest);

    // A decision is stored before it is acted on, so that a lost status write cannot make a rollout change course twice.
    if let Some(event) = rollback::take_undo(rollout, &pass.fleet, &mut record, &digest) {
        let response = Response::leave_children().waiting("Undoing", &event.message).event(event);
        return Ok(response.status(RolloutStatus::written(pass.status, record)).requeue_after(Duration::ZERO));
    }

    pass.note_pause();
    start_clock(&mut pass, &mut record, spec, &digest);
    let (stage, services) = if spec.strategy.kind == StrategyKind::BlueGreen {
        blue_green::advance(rollout, &mut pass, &mut record, context)?
    } else {
        (advance_like_a_deployment(&mut pass, &mut record, context)?, Vec::new())
    };
    let stable = stable(&pass.fleet, &record);
    if stage == Stage::Complete || spec.paused {
        pass.fleet.prune(spec.revision_history_limit, stable.as_slice());
    }
    for set in pass.fleet.sets.iter_mut().filter(|set| set.fate == Fate::Create) {
        set.annotations.insert(TEMPLATE.into(), digest.clone());
    }

    let mut response = pass.response().children(services);
    for side in &record.retiring {
        response = response.requeue_after(context.now().duration_until(side.until.0).try_into().unwrap_or_default());
    }
    if let Some(event) = rollback::on_failure(rollout, &pass, &mut record, &digest, context) {
        response = response.event(event).requeue_after(Duration::ZERO);
    }
    response = rollback::clear_undo(rollout, &mut record).into_iter().fold(response, Response::write);

    let stable = stable.map(|index| &pass.fleet.sets[index]);
    record.current_revision = pass.fleet.current().map(Set::revision);
    record.stable_revision = stable.map(Set::revision);
    // A preview gets no traffic, and would halve the load that an autoscaler sees.
    record.selector =
        Some(match stable.and_then(Set::hash).filter(|_| spec.strategy.kind == StrategyKind::BlueGreen) {
            Some(hash) => format!("{selector},{HASH_LABEL}={hash}"),
            None => selector.to_string(),
        });
    Ok(conclude(response, &pass, &record, spec, stage).status(RolloutStatus::written(pass.status, record)))
}

fn selector(spec: &Spec) -> Result<Selector> {
    const INVALID: &str = "InvalidSelector";
    let selector = Selector::try_from(spec.selector.clone()).or_stall(INVALID, "spec.selector")?;
    let labels = BTreeMap::<String, String>::deserialize(&spec.template["metadata"]["labels"]);
    let fits = labels.is_ok_and(|labels| selector.matches(&labels) && !labels.contains_key(HASH_LABEL));
    let rule = format!("spec.selector must not be empty, and must match template labels that do not set {HASH_LABEL}");
    (fits && !selector.selects_all()).then_some(selector).or_stall(INVALID, rule)
}

/// Chooses the current set: that of a rollback that still applies, or else that of the spec.
fn aim(pass: &mut Pass, record: &mut Record, digest: &str) {
    let rollback = record.rollback.as_ref().filter(|rollback| rollback.template == digest);
    pass.fleet.current = rollback.and_then(|rollback| pass.fleet.find(|set| set.name() == rollback.to_replica_set));
    if pass.fleet.current.is_none() {
        record.rollback = None;
        pass.fleet.current = pass.fleet.find(|set| made_from(set) == digest);
        pass.annotate();
    }
    pass.revise();
}

/// Every attempt at a revision gets a whole deadline, or it would be rolled back for the failure of the one before.
fn start_clock(pass: &mut Pass, record: &mut Record, spec: &Spec, digest: &str) {
    let current = Some(pass.fleet.current().map_or(digest, made_from).to_owned());
    // A rollout to no replicas finishes without showing that the revision works.
    let unproven =
        pass.status.is(Progress::Complete) && spec.replicas > 0 && pass.fleet.current != stable(&pass.fleet, record);
    if !spec.paused && (record.current_template != current || unproven) {
        record.current_template = current;
        pass.restart_clock(Progress::Updated, "A rollout has started.".into());
    }
}

fn advance_like_a_deployment(pass: &mut Pass, record: &mut Record, context: &Context) -> Result<Stage> {
    record.retiring.clear();
    let stage = pass.advance(context)?;
    let replicas = pass.fleet.bounds.replicas;
    if let Some(set) = pass.fleet.current().filter(|set| stage == Stage::Complete && replicas > 0 && set.full(replicas))
    {
        record.stable_replica_set = Some(set.name().into());
    }
    Ok(stage)
}

/// Sets the outcome, from which the host makes the Ready, Reconciling and Stalled conditions.
fn conclude(response: Response, pass: &Pass, record: &Record, spec: &Spec, stage: Stage) -> Response {
    let revision = record.current_revision.unwrap_or(0);
    if let Some(rollback) = &record.rollback {
        let (cause, set) = (&rollback.cause, &rollback.to_replica_set);
        return response.stalled("RolledBack", format!("{cause}; ReplicaSet {set} runs until spec.template changes"));
    }
    if let Some(failure) = pass.status.condition(PROGRESSING).filter(|condition| condition.status == "False") {
        return response.stalled(&failure.reason, &failure.message);
    }
    match stage {
        Stage::Complete => response,
        _ if spec.paused => response.waiting("RolloutPaused", "spec.paused is true"),
        Stage::AwaitingPromotion => response.waiting(
            Progress::AwaitingPromotion.reason(),
            format!("Revision {revision} is ready; annotate with {}={revision} to promote it", blue_green::PROMOTE),
        ),
        Stage::Moving => {
            let available = pass.fleet.current().map_or(0, Set::available);
            response.waiting("RollingOut", format!("{available} of {} updated Pods are available", spec.replicas))
        }
    }
}

fn made_from(set: &Set) -> &str {
    set.annotations.get(TEMPLATE).map_or("", String::as_str)
}

/// The last set that was healthy, if it still exists.
fn stable(fleet: &Fleet, record: &Record) -> Option<usize> {
    fleet.find(|set| Some(set.name()) == record.stable_replica_set.as_deref())
}

#[cfg(test)]
mod tests;
