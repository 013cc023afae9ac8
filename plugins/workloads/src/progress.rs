//! The Progressing condition, and the deadline that runs from its last update.

use windlass_sdk::k8s_openapi::jiff::Timestamp;

use crate::status::{Condition, PROGRESSING, Status};

/// The reasons of the Progressing condition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Created,
    Found,
    Updated,
    Complete,
    Paused,
    Resumed,
    AwaitingPromotion,
    TimedOut,
    CreateError,
}

impl Progress {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Created => "NewReplicaSetCreated",
            Self::Found => "FoundNewReplicaSet",
            Self::Updated => "ReplicaSetUpdated",
            Self::Complete => "NewReplicaSetAvailable",
            Self::Paused => "DeploymentPaused",
            Self::Resumed => "DeploymentResumed",
            Self::AwaitingPromotion => "AwaitingPromotion",
            Self::TimedOut => "ProgressDeadlineExceeded",
            Self::CreateError => "ReplicaSetCreateError",
        }
    }

    pub(crate) fn condition(self, message: String, now: Timestamp) -> Condition {
        let status = match self {
            Self::Created | Self::Found | Self::Updated | Self::Complete => "True",
            Self::Paused | Self::Resumed | Self::AwaitingPromotion => "Unknown",
            Self::TimedOut | Self::CreateError => "False",
        };
        Condition::new(PROGRESSING, status, self.reason(), message, now)
    }
}

impl Status {
    pub fn is(&self, progress: Progress) -> bool {
        self.condition(PROGRESSING).is_some_and(|condition| condition.reason == progress.reason())
    }

    /// Whether a rollout moved forward between `before` and this.
    pub(crate) fn advanced_from(&self, before: &Self) -> bool {
        self.updated_replicas > before.updated_replicas
            || self.ready_replicas > before.ready_replicas
            || self.available_replicas > before.available_replicas
            || self.replicas - self.updated_replicas < before.replicas - before.updated_replicas
    }

    /// Milliseconds until the deadline, negative once it has passed. `None` while the clock stands.
    pub fn time_left(&self, deadline_seconds: Option<i64>, now: Timestamp) -> Option<i64> {
        let stopped = [Progress::Complete, Progress::Paused, Progress::AwaitingPromotion, Progress::TimedOut];
        if stopped.into_iter().any(|progress| self.is(progress)) {
            return None;
        }
        let since = self.condition(PROGRESSING)?.last_update_time.as_ref()?.0;
        // The stored time is cut to the second, so one more keeps the deadline from ever coming early.
        Some((since.as_second() + deadline_seconds? + 1) * 1000 - now.as_millisecond())
    }
}
