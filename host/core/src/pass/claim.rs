//! Writes that settle who owns what, made before the guest is called.

use super::write::{Action, Write};
use crate::{
    access::{
        buckets,
        controller::{ChildKind, ResolvedController},
        ownership,
    },
    api::request::Method,
    k8s::{field_ownership::restate_entries, managed_fields::Entry, object::Object, selector::LabelSelector},
    spec::contract::Phase,
};
use serde_json::json;
use std::sync::Arc;

impl ResolvedController {
    /// Adopts, releases, or restores the marks of one object that the parent owns or might.
    pub fn claim(
        &self,
        parent: &Object,
        phase: Phase,
        child_kind: &ChildKind,
        selector: Option<&LabelSelector>,
        object: &Arc<Object>,
    ) -> Option<Write> {
        let (owner, kind) = (self.owner(parent), &child_kind.kind);
        let patch = |action, body| Some(Write::to(action, kind, object, Method::MergePatch, body));
        let selected = selector.filter(|_| phase == Phase::Active).map(|selector| selector.selects(object));
        if self.owns(parent, child_kind, object) {
            if selected == Some(false) && !object.terminating {
                return patch(Action::Release, owner.release_patch(object));
            }
            if child_kind.spec.inherit.is_some() && !owner.has_marked(object) && !object.marks.retain {
                return patch(Action::Mark, owner.take_back_patch(&kind.name, object, object.marks.wave, false));
            }
            // An adopted kind is watched whole, so a child that never had marks can do without.
            let needs_marks = child_kind.spec.adopt.is_none() || self.identity.has_marked(object);
            let has_marks = owner.is_labelled(object) && self.identity.has_marked(object);
            let marks = || owner.claim_patch(&kind.name, object, object.marks.wave, object.marks.retain);
            // The garbage collector cannot look an owner up in a version that is no longer served.
            let is_outdated = object
                .controller
                .as_ref()
                .is_some_and(|owner| !["", &self.parent.name.api_version].contains(&&*owner.api_version));
            return if is_outdated || (needs_marks && !has_marks) { patch(Action::Mark, marks()) } else { None };
        }
        let free = object.controller.is_none() && ownership::sealed_parent(&kind.name, object).is_none();
        let reachable = owner.can_reference(&object.key)
            && self.scope(parent, kind, child_kind.spec.any_namespace).includes(&object.key.namespace);
        if selected == Some(true) && free && reachable && !object.terminating && object.uid != parent.uid {
            return patch(Action::Adopt, owner.adoption_patch(&kind.name, object, 0, false));
        }
        None
    }

    /// The write that takes a parent out of the other replicas' watches, or hands a mislabelled one to its own.
    pub fn set_bucket(&self, parent: &Arc<Object>) -> Option<Write> {
        self.buckets?;
        let due = match parent.label(buckets::LABEL) {
            None => self.is_in_shard(&parent.key) && self.selects(parent),
            Some(_) => !buckets::is_labelled(parent, buckets::LABEL, &parent.key),
        };
        let mut metadata = due.then(|| parent.pin())?;
        metadata["labels"] = json!({buckets::LABEL: buckets::of(&parent.key).to_string()});
        Some(Write::to(Action::Mark, &self.parent, parent, Method::MergePatch, json!({"metadata": metadata})))
    }

    /// The write that keeps this controller's `managedFields` entries on the parent from failing other writers'
    /// applies once the version that they are in is retired.
    pub fn restate_parent_entries(&self, parent: &Arc<Object>) -> Option<Write> {
        let current = &*self.parent.name.api_version;
        let is_outdated =
            |entry: &Entry| entry.is_in_other_version(current) && self.identity.is_manager(&entry.manager);
        if !parent.managed.iter().any(|entry| is_outdated(entry)) || !self.defined(&self.parent.name) {
            return None;
        }
        let patch = parent.pinned_operations(restate_entries(parent, current, is_outdated));
        Some(Write::to(Action::Mark, &self.parent, parent, Method::JsonPatch, patch))
    }

    /// The write that leaves the parent with or without this controller's finalizer.
    pub fn set_finalizer(&self, parent: &Arc<Object>, present: bool) -> Option<Write> {
        let ours = self.identity.finalizer.as_str();
        if parent.has_finalizer(ours) == present {
            return None;
        }
        let others = parent.finalizers.iter().map(|name| &**name).filter(|name| *name != ours);
        let mut metadata = parent.pin();
        metadata["finalizers"] = others.chain(present.then_some(ours)).collect();
        Some(Write::to(Action::Finalizer, &self.parent, parent, Method::MergePatch, json!({"metadata": metadata})))
    }
}
