//! How the last pass left each parent, for `windlass status`, the console and the metrics.

use super::{outcome::Consequences, reconciler::Fitness, status::Verdict};
use crate::{k8s::key::Key, spec::contract::Problem};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    /// It needs a person.
    Stalled,
    /// Something goes wrong, and is tried again.
    Failing,
    /// It waits, as for its children.
    Reconciling,
    /// It has had no pass yet.
    Pending,
    Paused,
    Ready,
}

impl Condition {
    pub const ALL: [Self; 6] =
        [Self::Stalled, Self::Failing, Self::Reconciling, Self::Pending, Self::Paused, Self::Ready];

    pub fn is_healthy(self) -> bool {
        self >= Self::Paused
    }

    /// `None` for a pass that was cut short.
    pub(super) fn after(consequences: &Consequences) -> Option<Self> {
        Some(match consequences.fitness {
            Some(Fitness::Ready) => Self::Ready,
            Some(Fitness::Working) => Self::Reconciling,
            Some(Fitness::Troubled) => Self::Failing,
            Some(Fitness::Stalled) => Self::Stalled,
            None => consequences.verdict.filter(|verdict| **verdict == Verdict::Paused).map(|_| Self::Paused)?,
        })
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone)]
pub struct Standing {
    pub condition: Condition,
    /// With Secret values masked.
    pub problem: Option<Arc<Problem>>,
}

#[derive(Default)]
pub struct Standings(Mutex<HashMap<Key, Standing>>);

impl Standings {
    pub(super) fn set(&self, parent: &Key, condition: Condition, problem: Option<Problem>) {
        self.0.lock().insert(parent.clone(), Standing { condition, problem: problem.map(Arc::new) });
    }

    pub(super) fn forget(&self, parent: &Key) {
        self.0.lock().remove(parent);
    }

    pub(super) fn get(&self, parent: &Key) -> Option<Standing> {
        self.0.lock().get(parent).cloned()
    }
}
