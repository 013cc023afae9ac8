//! The labels and annotations that the host keeps on objects.

use super::{
    json::raw::{Members, Text},
    key::Key,
};

/// Narrows watches. It never justifies a write.
pub const PLUGIN_LABEL: &str = "windlass.dev/plugin";
/// Velero puts this label on all that it restores.
pub(crate) const RESTORED: &str = "velero.io/restore-name";
pub const PAUSED: &str = "windlass.dev/paused";
/// Any change to it starts a pass. Guests are not shown it.
pub const RERUN: &str = "windlass.dev/rerun";
pub const HASH: &str = "windlass.dev/hash";
pub(crate) const OWNER: &str = "windlass.dev/owner";
pub(crate) const PARENT: &str = "windlass.dev/parent";
pub(crate) const WAVE: &str = "windlass.dev/wave";
pub(crate) const RETAIN: &str = "windlass.dev/retain";
pub(crate) const FINALIZER_PREFIX: &str = "windlass.dev/";
/// With `PLUGIN.CONTROLLER`, the annotation on a parent that says which of its Jobs have run.
pub const JOBS_PREFIX: &str = "jobs.windlass.dev/";
/// Likewise, the one that says what the members of its rolling groups are to be for now.
pub const ROLLING_PREFIX: &str = "rolling.windlass.dev/";
/// Those of a child's options that must be known when the plugin no longer lists it, separated by commas.
pub(crate) const OPTIONS: &str = "windlass.dev/options";
/// A JSON list of the field managers that a child had when it was adopted.
pub(crate) const ADOPTED_FROM: &str = "windlass.dev/adopted-from";
/// Unlike `OWNER`, it names the parent in a way that outlasts its UID.
pub const MADE_FOR: &str = "windlass.dev/made-for";
pub(crate) const ANNOTATIONS: [&str; 8] = [OWNER, PARENT, MADE_FOR, HASH, WAVE, RETAIN, OPTIONS, ADOPTED_FROM];

/// Whether an annotation is one that Windlass keeps on a parent.
pub fn is_record(key: &str) -> bool {
    key.starts_with(JOBS_PREFIX) || key.starts_with(ROLLING_PREFIX) || key == RERUN
}

/// The host's annotations on one object.
#[derive(Debug, Default)]
pub struct Marks {
    /// `plugin/controller/parent-uid`
    owner: Option<Box<str>>,
    /// The parent and the seal, on a child that has no owner reference.
    pub(crate) parent: Option<Box<(Key, String)>>,
    /// The parent that it was made for and the seal, on an object that has no controller.
    pub(crate) made_for: Option<Box<(Key, String)>>,
    pub has_made_for: bool,
    pub hash: Option<Box<str>>,
    pub wave: i32,
    pub retain: bool,
    pub paused: bool,
    /// Some controller keeps a record of Jobs on it.
    pub has_job_runs: bool,
    /// Likewise, of rolling groups.
    pub has_members: bool,
    pub has_rerun: bool,
    pub runs_once: bool,
    pub is_for_teardown: bool,
    pub keeps_nulls: bool,
    pub is_adopted: bool,
}

impl Marks {
    /// `controller` is the UID in the object's controller reference.
    pub fn read(annotations: &Members<Text>, controller: Option<&str>) -> Self {
        let get = |key: &str| annotations.get(key).map(|value| &*value.0);
        let sealed = |text: &str| {
            let (namespace, rest) = text.split_once('/')?;
            let (name, seal) = rest.split_once('/')?;
            Some(Box::new((Key::new(namespace, name), seal.into())))
        };
        // The Deployment controller copies annotations to its ReplicaSets, where they describe another object.
        let copied = get(OWNER).zip(controller).is_some_and(|(owner, uid)| !owner.ends_with(uid));
        let own = |key| get(key).filter(|_| !copied);
        let has_option = |name| own(OPTIONS).is_some_and(|options| options.split(',').any(|one| one == name));
        Self {
            owner: get(OWNER).map(Into::into),
            parent: get(PARENT).and_then(sealed),
            made_for: get(MADE_FOR).filter(|_| controller.is_none()).and_then(sealed),
            has_made_for: get(MADE_FOR).is_some(),
            hash: own(HASH).map(Into::into),
            wave: own(WAVE).and_then(|wave| wave.parse().ok()).unwrap_or(0),
            retain: own(RETAIN) == Some("true"),
            paused: get(PAUSED) == Some("true"),
            has_job_runs: annotations.0.iter().any(|(key, _)| key.0.starts_with(JOBS_PREFIX)),
            has_members: annotations.0.iter().any(|(key, _)| key.0.starts_with(ROLLING_PREFIX)),
            has_rerun: get(RERUN).is_some(),
            runs_once: has_option("runOnce"),
            is_for_teardown: has_option("duringTeardown"),
            keeps_nulls: has_option("keepNulls"),
            is_adopted: own(ADOPTED_FROM).is_some(),
        }
    }

    /// The controller, as `plugin/controller`, and the parent's UID.
    pub(crate) fn owner(&self) -> Option<(&str, &str)> {
        self.owner.as_deref()?.rsplit_once('/')
    }
}
