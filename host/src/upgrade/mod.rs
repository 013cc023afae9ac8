//! Finding out what a version will do before it does it, and bringing it in by degrees.

pub mod archive;
pub mod crd_breaks;
pub mod diff;
pub mod gate;
pub mod releases;
pub mod rollout;
pub mod shadow;

/// The reasons for a hold. An approval waives those that the hold gave, and no others.
pub mod reason {
    pub const NEW_FAILURES: &str = "NewFailures";
    pub const TOO_MANY_DELETES: &str = "TooManyDeletes";
    pub const PARENTS_DETACHED: &str = "ParentsDetached";
    pub const CONTROLLER_DROPPED: &str = "ControllerDropped";
    pub const BREAKS_CRD: &str = "BreaksCRD";
    pub const ROLLOUT_FAILED: &str = "RolloutFailed";
    pub const ROLLED_BACK: &str = "RolledBack";
}
