//! The deletes and releases of children that are no longer wanted.

use super::{BURST, Planner};
use crate::{
    api::request::Method,
    k8s::object::Object,
    pass::{
        plan::{Observed, prune::Unsettled},
        write::{Action, Write},
    },
    spec::contract::Phase,
};
use std::collections::HashSet;

impl<O: Observed> Planner<'_, O> {
    /// Plans the deletes, highest wave first. Returns whether nothing is left to delete.
    pub(super) fn prune(&mut self, concluding: bool) -> bool {
        // The garbage collector will not remove a child that has no owner reference.
        let collecting = concluding && self.situation.phase == Phase::Deleting;
        // A child whose marks are about to change may be about to be retained.
        let marking = self.plan.children.iter().filter(|write| write.action == Action::Mark);
        let marking: HashSet<_> = marking.filter_map(|write| Some(&write.before.as_ref()?.uid)).collect();
        let doomed = |child: &Object| {
            // Or the guest would ask for it again.
            let goes_last = collecting && child.marks.is_for_teardown;
            !child.marks.retain
                && !goes_last
                && !marking.contains(&child.uid)
                && (!self.listed.contains(&*child.uid) || (collecting && child.controller.is_none()))
        };
        let doomed: Vec<_> = self.owned().filter(|(_, child)| doomed(child)).collect();
        let Some(top) = doomed.iter().map(|(_, child)| child.marks.wave).max() else { return true };
        let uids: HashSet<_> = doomed.iter().map(|(_, child)| &child.uid).collect();
        let spared = |write: &Write| write.before.as_ref().is_none_or(|before| !uids.contains(&before.uid));
        self.plan.children.retain(spared);
        self.plan.deferred.retain(spared);
        if concluding {
            self.unsettled = Unsettled::default();
        }
        let bottom = doomed.iter().filter(|(_, child)| !child.terminating).map(|(_, child)| child.marks.wave).min();
        for (kind, child) in doomed {
            if child.terminating {
                if self.situation.phase != Phase::Active || bottom.is_some_and(|wave| wave < child.marks.wave) {
                    self.note_deletion(&kind.kind, child);
                }
                continue;
            }
            let now = child.marks.wave == top
                && self.plan.prune.len() < BURST
                && !self.unsettled.holds_back(&child.key.namespace);
            if now { &mut self.plan.prune } else { &mut self.plan.deferred }.push(Write::delete(
                Action::Delete,
                &kind.kind,
                child,
            ));
        }
        false
    }

    /// The last pass for this parent. Retained children keep their marks, for a later parent to find.
    pub(super) fn conclude(&mut self) {
        self.plan.deferred.clear();
        // A child that is to be retained must lose its owner reference before the parent can go.
        if self.plan.children.iter().any(|write| write.action == Action::Mark) {
            return;
        }
        self.plan.finished = true;
        if self.situation.phase == Phase::Deleting {
            let is_left =
                |child: &Object| child.marks.is_for_teardown && child.controller.is_none() && !child.marks.retain;
            let left = self.owned().filter(|(_, child)| is_left(child) && !child.terminating);
            self.plan.prune.extend(left.map(|(kind, child)| Write::delete(Action::Delete, &kind.kind, child)));
            return;
        }
        let parent = self.situation.parent;
        self.plan.children.clear();
        for (kind, child) in self.owned().filter(|(_, child)| !child.marks.retain) {
            let patch = self.controller.owner(parent).let_go_patch(&kind.kind.name, child);
            self.plan.prune.push(Write::to(Action::Release, &kind.kind, child, Method::MergePatch, patch));
        }
        if self.situation.phase == Phase::Detached {
            let applies_to_parent = |write: &Write| {
                write.method == Method::Apply && write.before.as_ref().is_some_and(|target| target.uid == parent.uid)
            };
            self.plan.writes.retain(|write| !applies_to_parent(write));
            self.plan.writes.extend(self.controller.withdraw(parent));
        }
    }
}
