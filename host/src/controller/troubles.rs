//! The parents whose last pass reported a failure, for the metrics and the plugin's status.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use windlass_core::{api::failure::Class, k8s::key::Key, spec::contract::Problem};

/// The host's reasons other than those of a [`Class`].
const REASONS: [&str; 15] = [
    "CacheNotSynced",
    "ChildFailed",
    "GuestOutOfMemory",
    "GuestPanicked",
    "GuestTimeout",
    "GuestTrapped",
    "HostPanicked",
    "InvalidQuery",
    "InvalidResponse",
    "LimitExceeded",
    "NeverSettles",
    "NotGranted",
    "ReadFailed",
    "StatusNotStored",
    "WriteFight",
];

/// A reason from a fixed set, since a guest could make up any number.
pub fn topic(reason: &str) -> &'static str {
    let known = || REASONS.into_iter().find(|known| *known == reason);
    Class::of_reason(reason).map(Class::reason).or_else(known).unwrap_or("PluginReported")
}

struct Trouble {
    topic: &'static str,
    /// A permission that the API server found missing.
    denial: Option<String>,
}

#[derive(Default)]
pub struct Troubles(Mutex<BTreeMap<Key, Trouble>>);

impl Troubles {
    pub fn set(&self, parent: &Key, problem: &Problem, denial: Option<&str>) {
        let trouble = Trouble { topic: topic(&problem.reason), denial: denial.map(Into::into) };
        self.0.lock().insert(parent.clone(), trouble);
    }

    pub fn forget(&self, parent: &Key) {
        self.0.lock().remove(parent);
    }

    pub fn counts(&self) -> BTreeMap<&'static str, i64> {
        let mut counts = BTreeMap::new();
        self.0.lock().values().for_each(|trouble| *counts.entry(trouble.topic).or_default() += 1);
        counts
    }

    pub fn first_denial(&self) -> Option<(Key, String)> {
        self.0.lock().iter().find_map(|(parent, trouble)| Some((parent.clone(), trouble.denial.clone()?)))
    }
}
