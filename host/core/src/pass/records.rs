//! What the host remembers of its records on a parent, since a replace of the parent drops them.

use super::write::{Action, Write};
use crate::{access::controller::ResolvedController, api::request::Method, k8s::object::Object};
use serde_json::{Map, Value, json};
use std::sync::Arc;

/// One controller's annotations, as they were last seen.
#[derive(Default)]
pub struct Records {
    annotations: Map<String, Value>,
    generation: Option<i64>,
}

impl Records {
    pub fn is_empty(&self) -> bool {
        self.annotations.is_empty()
    }

    pub fn learn(&mut self, controller: &ResolvedController, parent: &Object) {
        // The cluster has gone back, perhaps to before they were written.
        if parent.generation < self.generation {
            self.annotations.clear();
        }
        self.generation = parent.generation;
        if parent.marks.has_job_runs || parent.marks.has_members {
            let present = parent.tree_at("metadata.annotations");
            for key in [controller.job_runs_annotation(), controller.members_annotation()] {
                self.annotations.extend(present.get(&key).map(|text| (key, text.clone())));
            }
        }
    }

    /// Forgets those that one of the host's own writes removes. Call it first, since the reply may be lost.
    pub fn forget_removed(&mut self, write: &Write) {
        let written = &write.body["metadata"]["annotations"];
        self.annotations.retain(|key, _| written.get(key) != Some(&Value::Null));
    }

    /// The write that puts back those that the parent lacks.
    pub fn restore(&self, controller: &ResolvedController, parent: &Arc<Object>) -> Option<Write> {
        let present = (!self.is_empty()).then(|| parent.tree_at("metadata.annotations"))?;
        let mut dropped = self.annotations.clone();
        dropped.retain(|key, _| present.get(key).is_none());
        (!dropped.is_empty()).then(|| {
            let mut metadata = parent.pin();
            metadata["annotations"] = dropped.into();
            Write::to(Action::Mark, &controller.parent, parent, Method::MergePatch, json!({"metadata": metadata}))
        })
    }
}
