//! A diff as data. It is also what `diff -o json` prints.

use serde::Serialize;
use serde_json::Value;
use windlass_core::{
    k8s::{json, key::Key, kind::KindName},
    pass::write::{Action, Write},
    spec::contract::Problem,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub(super) summary: Summary,
    /// CRDs that would be created or updated.
    pub(super) crds: Vec<String>,
    pub(super) changes: Vec<Change>,
    pub(super) failures: Vec<Failed>,
    /// HTTP requests that the guest made and that were not sent.
    pub(super) skipped_requests: Vec<String>,
    /// Why a host would hold this version.
    pub(super) holds: Vec<Problem>,
    pub(super) notes: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub(super) parents: usize,
    /// Left out of all other counts.
    pub(super) paused: usize,
    pub(super) creates: usize,
    pub(super) updates: usize,
    pub(super) recreates: usize,
    pub(super) deletes: usize,
    pub(super) statuses: usize,
    pub(super) failures: usize,
}

#[derive(Serialize)]
pub struct Change {
    pub action: Action,
    #[serde(flatten)]
    pub kind: KindName,
    #[serde(flatten)]
    pub key: Key,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    pub parent: String,
    pub before: Value,
    pub after: Value,
}

#[derive(Serialize)]
pub struct Failed {
    pub(super) parent: String,
    #[serde(flatten)]
    pub(super) problem: Problem,
}

impl Summary {
    pub(super) fn count(&mut self, action: Action, exists_before: bool, exists_after: bool) {
        *match action {
            Action::Status => &mut self.statuses,
            Action::Recreate => &mut self.recreates,
            _ if !exists_after => &mut self.deletes,
            _ if !exists_before => &mut self.creates,
            _ => &mut self.updates,
        } += 1;
    }
}

impl Change {
    pub fn destroys(&self) -> bool {
        self.action == Action::Recreate || self.after.is_null()
    }

    pub fn new(write: &Write, parent: &str, before: Value, after: Value) -> Self {
        let Write { action, key, subresource, .. } = write;
        let (kind, parent) = (write.kind.name.clone(), json::clip(parent, 512));
        Self { action: *action, kind, key: key.clone(), subresource: subresource.clone(), parent, before, after }
    }
}
