//! How a pass ends: with something to report, or cut short.

use crate::api::ApiError;
use serde_json::Value;
use std::time::Duration;
use windlass_core::{
    api::failure::Class,
    pass::{plan::verdict, status::Verdict},
    spec::{
        contract::{Event, Problem},
        limits,
    },
};

/// What a pass has to say, once the children are dealt with.
pub struct Ending {
    pub verdict: Verdict,
    pub status: Option<Value>,
    pub events: Vec<Event>,
    /// Something other than a write failed.
    pub failed: bool,
    /// The verdict comes of something going wrong, rather than of waiting.
    pub troubled: bool,
    /// The verdict was replaced by a failure that only time or the last writes brought out.
    pub is_overdue: bool,
    pub requeue_after: Option<Duration>,
    pub more_to_do: bool,
    pub finished: bool,
}

impl Ending {
    pub fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            status: None,
            events: vec![],
            failed: false,
            troubled: false,
            is_overdue: false,
            requeue_after: None,
            more_to_do: false,
            finished: false,
        }
    }

    pub fn failure(verdict: Verdict) -> Self {
        Self { failed: true, troubled: true, ..Self::new(verdict) }
    }

    pub fn fail(&mut self, verdict: Verdict) {
        (self.verdict, self.troubled, self.is_overdue) = (verdict, true, true);
    }

    pub fn trouble(&self) -> Option<&Problem> {
        match &self.verdict {
            Verdict::Stalled(problem) => Some(problem),
            Verdict::Reconciling(problem) if self.troubled => Some(problem),
            _ => None,
        }
    }
}

/// Why a pass stops short.
pub enum Stop {
    NotOurs,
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
