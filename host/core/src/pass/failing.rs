//! The parents whose last pass reported a failure, for the metrics and the plugin's status.

use crate::{api::failure::Class, k8s::key::Key, spec::contract::Problem};
use parking_lot::Mutex;
use std::collections::BTreeMap;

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

struct Failing {
    topic: &'static str,
    /// A permission that the API server found missing.
    denial: Option<String>,
}

#[derive(Default)]
pub struct FailingParents(Mutex<BTreeMap<Key, Failing>>);

impl FailingParents {
    pub fn set(&self, parent: &Key, problem: &Problem, denial: Option<&str>) {
        let failing = Failing { topic: topic(&problem.reason), denial: denial.map(Into::into) };
        self.0.lock().insert(parent.clone(), failing);
    }

    pub fn forget(&self, parent: &Key) {
        self.0.lock().remove(parent);
    }

    pub fn counts(&self) -> BTreeMap<&'static str, i64> {
        let mut counts = BTreeMap::new();
        self.0.lock().values().for_each(|failing| *counts.entry(failing.topic).or_default() += 1);
        counts
    }

    pub fn first_denial(&self) -> Option<(Key, String)> {
        self.0.lock().iter().find_map(|(parent, failing)| Some((parent.clone(), failing.denial.clone()?)))
    }
}
