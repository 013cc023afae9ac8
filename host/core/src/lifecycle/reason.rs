//! The reasons for a hold. An approval waives those that the hold gave, and no others.

pub const NEW_FAILURES: &str = "NewFailures";
pub const TOO_MANY_DELETES: &str = "TooManyDeletes";
pub const PARENTS_DETACHED: &str = "ParentsDetached";
pub const CONTROLLER_DROPPED: &str = "ControllerDropped";
pub const BREAKS_CRD: &str = "BreaksCRD";
pub const LOSES_FIELDS: &str = "LosesFields";
pub const OBJECTS_INVALID: &str = "ObjectsInvalid";
pub const ROLLOUT_FAILED: &str = "RolloutFailed";
pub const ROLLED_BACK: &str = "RolledBack";
