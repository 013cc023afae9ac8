//! How a pass ends, and how `?` ends it early.

use std::fmt::{self, Display};
use std::time::Duration;

/// The result of a reconcile function. An error leaves children and status as they are.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A reason and a message, as in a Kubernetes condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// One CamelCase word for programs.
    pub reason: String,
    /// A sentence for people. It shows in the parent's status, so keep secrets out of it.
    pub message: String,
}

impl Problem {
    /// A problem with this CamelCase reason.
    pub fn new(reason: impl Into<String>, message: impl Display) -> Self {
        Self { reason: reason.into(), message: message.to_string() }
    }
}

/// How a pass ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing more to ask for.
    Done,
    /// Not ready yet; runs again on a change.
    Waiting(Problem),
    /// A passing failure; runs again with back-off.
    Retry(Problem),
    /// Only a person can fix it; runs again on a change.
    Stalled(Problem),
}

impl Outcome {
    /// What kept the pass from being done.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Done => None,
            Self::Waiting(problem) | Self::Retry(problem) | Self::Stalled(problem) => Some(problem),
        }
    }
}

/// Ends a pass with children and status left as they are. Any standard error converts to a [retry](Self::retry).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(crate) outcome: Outcome,
    pub(crate) requeue_after: Option<Duration>,
}

impl Error {
    /// Not ready yet; runs again on a change.
    pub fn waiting(reason: impl Into<String>, message: impl Display) -> Self {
        Self { outcome: Outcome::Waiting(Problem::new(reason, message)), requeue_after: None }
    }

    /// A passing failure; runs again with back-off.
    pub fn retry(reason: impl Into<String>, message: impl Display) -> Self {
        Self { outcome: Outcome::Retry(Problem::new(reason, message)), requeue_after: None }
    }

    /// Only a person can fix it; runs again on a change.
    pub fn stalled(reason: impl Into<String>, message: impl Display) -> Self {
        Self { outcome: Outcome::Stalled(Problem::new(reason, message)), requeue_after: None }
    }

    /// Also runs again after this long. For a retry it replaces the back-off.
    #[must_use]
    pub fn requeue_after(mut self, delay: Duration) -> Self {
        self.requeue_after = Some(delay);
        self
    }

    /// The outcome that this error gives the pass.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcome.problem().map_or(Ok(()), |problem| write!(f, "{}: {}", problem.reason, problem.message))
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::retry("ReconcileFailed", causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

/// Chooses the outcome for a `None` or an `Err`, whose text follows the message.
pub trait OrOutcome<T> {
    /// See [`Error::waiting`].
    fn or_wait(self, reason: &str, message: impl Display) -> Result<T>;
    /// See [`Error::retry`].
    fn or_retry(self, reason: &str, message: impl Display) -> Result<T>;
    /// See [`Error::stalled`].
    fn or_stall(self, reason: &str, message: impl Display) -> Result<T>;
}

impl<T> OrOutcome<T> for Option<T> {
    fn or_wait(self, reason: &str, message: impl Display) -> Result<T> {
        self.ok_or_else(|| Error::waiting(reason, message))
    }

    fn or_retry(self, reason: &str, message: impl Display) -> Result<T> {
        self.ok_or_else(|| Error::retry(reason, message))
    }

    fn or_stall(self, reason: &str, message: impl Display) -> Result<T> {
        self.ok_or_else(|| Error::stalled(reason, message))
    }
}

impl<T, E: Display> OrOutcome<T> for Result<T, E> {
    fn or_wait(self, reason: &str, message: impl Display) -> Result<T> {
        self.map_err(|error| Error::waiting(reason, format_args!("{message}: {error}")))
    }

    fn or_retry(self, reason: &str, message: impl Display) -> Result<T> {
        self.map_err(|error| Error::retry(reason, format_args!("{message}: {error}")))
    }

    fn or_stall(self, reason: &str, message: impl Display) -> Result<T> {
        self.map_err(|error| Error::stalled(reason, format_args!("{message}: {error}")))
    }
}
