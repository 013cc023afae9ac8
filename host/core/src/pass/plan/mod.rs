//! Response + observed state + grants -> a checked list of writes.

pub mod child;
mod other_write;
pub mod planner;
mod prune;
pub mod verdict;

use super::{jobs::JobRuns, rewrites::Rewrites, write::Write};
use crate::{
    access::controller::ChildKind,
    api::failure::Failure,
    k8s::{health::Lagging, key::Key, kind::Kind, object::Object},
    spec::contract::{Event, Outcome, Phase, Problem},
};
use serde_json::Value;
use std::{collections::HashMap, sync::Arc, time::Duration};

/// The state that the guest was shown, or could have been.
pub trait Observed {
    /// The parent's children of the controller's child kind at this index, sorted by key.
    fn children(&self, kind: usize) -> &[Arc<Object>];
    /// Whatever holds a name that is not one of those children's, if the host knows of it.
    fn occupant(&self, kind: &ChildKind, key: &Key) -> Option<Arc<Object>>;
    /// The target of one of the response's other writes.
    fn target(&self, kind: &Kind, key: &Key) -> Option<Arc<Object>>;
}

pub struct Situation<'a> {
    pub parent: &'a Arc<Object>,
    pub phase: Phase,
    /// The parent is being deleted with its children left in place.
    pub orphaning: bool,
    /// A read that failed, so that the response may lack children it should have.
    pub failed_read: Option<Problem>,
    pub rewrites: &'a Rewrites,
    /// Jobs with a TTL as they were when they were seen to be deleted.
    pub departed: &'a HashMap<Key, Arc<Object>>,
    /// Those of children with `runOnce`.
    pub runs: &'a JobRuns,
    /// The writes that failed in the previous pass.
    pub rejected: &'a [Failure],
    pub now_ms: u64,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Records on the parent that must be stored before any child is written.
    pub records: Vec<Write>,
    /// The lowest wave that has work to do, in list order, and changes of marks in any wave.
    pub children: Vec<Write>,
    /// For missing members of a rolling group, the create with their earlier content, in case the new is refused.
    pub fallbacks: Vec<Write>,
    /// Deletes and releases. See [`Plan::take_prune`].
    pub prune: Vec<Write>,
    pub writes: Vec<Write>,
    /// Brings the parent's record of its Jobs up to date.
    pub job_runs: Option<Write>,
    /// The record accounts for every departed Job, or will once it is written.
    pub has_seen_departed: bool,
    /// Writes that wait for a later pass.
    pub deferred: Vec<Write>,
    /// Wanted children that the parent does not have. The key of a generated one holds its prefix.
    pub missing: Vec<(Arc<Kind>, Key)>,
    /// Pairs of a missing child with `guards`, and one that it guards and that is missing too.
    pub unguarded: Vec<[(Arc<Kind>, Key); 2]>,
    /// Children that cannot be written at all.
    pub failures: Vec<Failure>,
    /// How many of those, the last ones, are in waves that have yet to begin.
    pub early_failures: usize,
    /// Children that are not healthy and get no write in this pass.
    pub lagging: Vec<Lagging>,
    pub failed_read: Option<Problem>,
    /// The parent is past its active phase, so it is not Ready whatever its children are.
    pub is_finalizing: bool,
    pub outcome: Outcome,
    pub status: Option<Value>,
    pub events: Vec<Event>,
    pub requeue_after: Option<Duration>,
    /// How far each rolling update has got.
    pub rolling: Vec<String>,
    /// A child with `duringTeardown` has yet to do its work.
    pub awaits_teardown: bool,
    /// The finalizer may go once these writes succeed.
    pub finished: bool,
}
