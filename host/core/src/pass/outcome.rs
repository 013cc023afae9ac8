//! How a pass ends, and what follows from that.

use super::{plan::verdict, reconciler::Fitness, status::Verdict};
use crate::{
    api::{
        error::ApiError,
        failure::{Class, Failure},
    },
    spec::{contract::Problem, limits},
};

#[derive(Clone, Debug, PartialEq)]
pub enum PassOutcome {
    /// Cut short by something that is normal for a moment.
    Interrupted,
    /// Nothing went wrong in the pass. The children may be unhealthy, or the plugin waiting or stalled.
    Completed(Verdict),
    /// The guest failed, and named the time for another try.
    Postponed(Verdict),
    /// Writes were refused, or a failure that should have passed has lasted.
    Blocked(Verdict),
    /// Something other than a write failed.
    Failed(Verdict),
}

pub struct Consequences<'a> {
    /// For the queue: try again, backing off as for this class.
    pub retry: Option<Class>,
    /// For the conditions. `None` leaves them as they are.
    pub verdict: Option<&'a Verdict>,
    /// For a warning Event, and the count of failing parents.
    pub warning: Option<&'a Problem>,
    /// For the count of passes.
    pub is_error: bool,
    /// For a roll-out.
    pub fitness: Option<Fitness>,
}

impl PassOutcome {
    /// `failures` are those of the pass's writes.
    pub fn consequences(&self, failures: &[Failure]) -> Consequences<'_> {
        // A finalizer's going is a change like any other, and needs no retry.
        let mildest = failures.iter().map(|failure| failure.class).filter(|class| *class != Class::Held).max();
        let (retry, verdict, is_error, is_troubled) = match self {
            Self::Interrupted => (Some(Class::Stale), None, verdict::of_failures(failures).is_some(), false),
            Self::Completed(verdict) => (mildest, Some(verdict), false, false),
            Self::Postponed(verdict) => (mildest, Some(verdict), false, true),
            Self::Blocked(verdict) => (mildest, Some(verdict), true, true),
            Self::Failed(verdict) => {
                (mildest.filter(|class| class.is_passing()).or(Some(Class::Refused)), Some(verdict), true, true)
            }
        };
        let (warning, fitness) = match verdict {
            None | Some(Verdict::Paused) => (None, None),
            Some(Verdict::Ready) => (None, Some(Fitness::Ready)),
            Some(Verdict::Reconciling(_)) if !is_troubled => (None, Some(Fitness::Working)),
            Some(Verdict::Reconciling(why)) => (Some(why), Some(Fitness::Troubled)),
            Some(Verdict::Stalled(why)) => (Some(why), Some(Fitness::Stalled)),
        };
        Consequences { retry, verdict, warning, is_error, fitness }
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        self.consequences(&[]).verdict
    }

    /// Whether its verdict comes of something going wrong, rather than of waiting.
    pub fn is_troubled(&self) -> bool {
        !matches!(self, Self::Interrupted | Self::Completed(_))
    }

    /// For a failure that only time or the last writes bring out.
    pub fn fail(&mut self, verdict: Verdict) {
        *self = if matches!(self, Self::Failed(_)) { Self::Failed(verdict) } else { Self::Blocked(verdict) };
    }
}

/// How a pass is counted, in controller-runtime's words.
#[derive(Clone, Copy, PartialEq)]
pub enum ReconcileResult {
    Success,
    RequeueAfter,
    Requeue,
    Error,
}

/// Why a pass stops short.
pub enum Stop {
    NotOurs,
    Paused,
    Waiting(Problem),
    /// It is tried again, and reported only if that goes on. `None` if its failures say why, or nothing is wrong.
    Passing(Option<Problem>),
    Failed(Verdict),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        match Class::of_reason(&problem.reason) {
            Some(class) if class.is_passing() => Self::Passing(Some(problem)),
            _ => Self::Failed(verdict::of_problem(limits::tidy(&problem))),
        }
    }
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        error.read_problem("cannot read an object that the cache may have wrong").into()
    }
}
