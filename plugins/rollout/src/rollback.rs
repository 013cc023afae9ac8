//! Going back to an earlier revision, on request or after a failure. The spec is never edited.

use windlass_sdk::prelude::*;
use windlass_workloads::{Fleet, Pass, Progress, set::Set};

use crate::{
    made_from,
    resource::{Record, Rollback, Rollout},
    stable,
};

/// A revision, or `previous`.
pub const UNDO: &str = "rollout.windlass.dev/undo";

/// Records the rollback that a new undo annotation asks for, and says what came of it.
pub fn take_undo(rollout: &Rollout, fleet: &Fleet, record: &mut Record, digest: &str) -> Option<Event> {
    let request = rollout.annotation(UNDO).filter(|request| record.observed_undo.as_deref() != Some(request))?;
    record.observed_undo = Some(request.into());
    let target = match request {
        "previous" => fleet.previous(),
        number => fleet.find(|set| number.parse() == Ok(set.revision())),
    };
    Some(match target.filter(|_| target != fleet.current).map(|index| &fleet.sets[index]) {
        Some(set) => {
            return_to(set, "Undone by request".into(), record, digest);
            Event::normal("Undo", format!("Returning to revision {}", set.revision()))
        }
        None => Event::warning("UndoRevisionNotFound", format!("There is no earlier revision {request:?}")),
    })
}

/// Removes an undo annotation that has been acted on, and then forgets it.
pub fn clear_undo(rollout: &Rollout, record: &mut Record) -> Option<Write> {
    record.observed_undo = rollout.annotation(UNDO).map(String::from);
    let metadata = json!({"resourceVersion": rollout.metadata.resource_version, "annotations": {UNDO: null}});
    record.observed_undo.as_ref().map(|_| Write::new(Verb::Merge, json!({"metadata": metadata})))
}

/// Records a rollback to the stable set if the current one has missed its deadline.
pub fn on_failure(
    rollout: &Rollout,
    pass: &Pass,
    record: &mut Record,
    digest: &str,
    context: &Context,
) -> Option<Event> {
    let spec = &rollout.spec;
    let overdue = pass.status.time_left(spec.common.deadline(), context.now()).is_some_and(|left| left <= 0);
    let failed = pass.status.is(Progress::TimedOut) || (pass.status.is(Progress::CreateError) && overdue);
    if !failed || spec.common.paused || spec.auto_rollback == Some(false) {
        return None;
    }
    let stable = stable(&pass.fleet, record).filter(|stable| Some(*stable) != pass.fleet.current)?;
    let stable = &pass.fleet.sets[stable];
    let cause = match pass.fleet.current() {
        Some(set) => format!("Revision {} missed its progress deadline", set.revision()),
        None => "The rollout missed its progress deadline".into(),
    };
    let event = Event::warning("RollingBack", format!("{cause}; returning to revision {}", stable.revision()));
    return_to(stable, cause, record, digest);
    Some(event)
}

/// Returning to the spec's own template needs no rollback, and ends any that there was.
fn return_to(set: &Set, cause: String, record: &mut Record, digest: &str) {
    let rollback = Rollback { template: digest.into(), to_replica_set: set.name().into(), cause };
    record.rollback = (made_from(set) != digest).then_some(rollback);
}
