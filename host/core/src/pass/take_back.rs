//! A parent takes back what was made for it and has lost its owner: after a reinstall, an orphaning delete or a restore.

use super::{
    plan::Plan,
    refreshes::Probed,
    subject::Subject,
    write::{Action, Write},
};
use crate::{
    access::{
        controller::ChildKind,
        ownership::{generated_prefix, sealed_prefix},
    },
    api::request::Method,
    cache::view::View,
    k8s::{json, key::Key, marks::RESTORED, object::Object},
    spec::contract::Phase,
};
use std::{collections::BTreeSet, sync::Arc, time::Duration};

/// How long a restored parent waits for children that may be restored after it.
const RESTORE_PATIENCE: Duration = Duration::from_secs(60);

impl Subject {
    fn child_kinds(&self) -> impl Iterator<Item = (&ChildKind, &View)> {
        self.reconciler.controller.children.iter().zip(&self.reconciler.children)
    }

    /// Given that the parent asks for its name.
    pub fn may_take_back(&self, kind: &ChildKind, object: &Object) -> bool {
        let (controller, name) = (&self.reconciler.controller, &kind.kind.name);
        let owner = controller.owner(&self.parent);
        let is_living = |uid: &str| self.reconciler.parents.all().iter().any(|parent| &*parent.uid == uid);
        self.phase == Phase::Active
            && !object.terminating
            && (owner.made(name, object) || owner.may_have_made(name, object, is_living))
            && !controller.owns(&self.parent, kind, object)
            && controller.scope(&self.parent, &kind.kind, kind.spec.any_namespace).includes(&object.key.namespace)
            && controller.adoption_selector(&self.parent, kind).is_none_or(|selector| selector.selects(object))
    }

    fn take_back(&self, kind: &ChildKind, object: &Arc<Object>) -> Option<Write> {
        self.may_take_back(kind, object).then(|| {
            let owner = self.reconciler.controller.owner(&self.parent);
            let patch = owner.take_back_patch(&kind.kind.name, object, object.marks.wave, object.marks.retain);
            Write::to(Action::Adopt, &kind.kind, object, Method::MergePatch, patch)
        })
    }

    /// Those in the parent's own namespace, before the guest is called. Elsewhere another tenant could have forged the
    /// marks, to show the guest an object or to have one deleted.
    pub fn take_back_nearby(&self) -> Vec<Write> {
        let is_nearby =
            |object: &Arc<Object>| object.key.namespace == self.parent.key.namespace && object.marks.has_made_for;
        let of_kind = |(kind, view): (&ChildKind, &View)| -> Vec<_> {
            view.naming(&self.parent.key)
                .iter()
                .filter(|one| is_nearby(one))
                .filter_map(|one| self.take_back(kind, one))
                .collect()
        };
        self.child_kinds().flat_map(of_kind).collect()
    }

    /// Those that a plan would create. If there are any, the plan rests on their absence and must be dropped.
    pub fn take_back_missing(&self, plan: &Plan, probed: &Probed) -> Vec<Write> {
        let mut writes = vec![];
        for (kind, view) in self.child_kinds().filter(|_| !plan.missing.is_empty()) {
            let missing: BTreeSet<_> =
                plan.missing.iter().filter(|(of, _)| *of == kind.kind).map(|(_, key)| key).collect();
            let holder = |key: &&Key| {
                probed.get(&(kind.kind.name.clone(), (*key).clone())).cloned().unwrap_or_else(|| view.get(key))
            };
            let prefixes: BTreeSet<_> = missing.iter().map(|key| sealed_prefix(&key.namespace, &key.name)).collect();
            let has_missing_prefix = |object: &Arc<Object>| {
                object.marks.has_made_for && generated_prefix(object).is_some_and(|prefix| prefixes.contains(&prefix))
            };
            let generated = view.naming(&self.parent.key).into_iter().filter(has_missing_prefix);
            writes.extend(
                missing.iter().filter_map(holder).chain(generated).filter_map(|one| self.take_back(kind, &one)),
            );
        }
        writes
    }

    /// Whether it has had children that no watch shows, as one has whose plugin the first release uninstalled.
    pub fn may_have_lost_all(&self) -> bool {
        let identity = &self.reconciler.controller.identity;
        self.observed.iter().all(Vec::is_empty)
            && self.parent.managed.iter().any(|entry| identity.is_manager(&entry.manager))
    }

    /// How much longer a restore may still bring its children.
    pub fn awaits_restore(&self, now_ms: u64) -> Option<Duration> {
        self.parent.label(RESTORED)?;
        let created = self.parent.tree_at("metadata.creationTimestamp");
        let created = json::text(&created).parse::<jiff::Timestamp>().ok()?.as_millisecond();
        let age = Duration::from_millis(now_ms.saturating_sub(created.try_into().ok()?));
        RESTORE_PATIENCE.checked_sub(age).filter(|left| !left.is_zero())
    }

    /// The writes that add the `made-for` mark to children that an earlier release made.
    pub fn missing_marks(&self) -> Vec<Write> {
        let owner = self.reconciler.controller.owner(&self.parent);
        let children = self
            .child_kinds()
            .zip(&self.observed)
            .flat_map(|((kind, _), all)| all.iter().map(move |one| (&kind.kind, one)));
        let unmarked =
            children.filter(|(_, child)| !child.marks.has_made_for && !child.terminating && owner.has_marked(child));
        unmarked
            .map(|(kind, child)| {
                Write::to(Action::Mark, kind, child, Method::MergePatch, owner.made_for_patch(&kind.name, child))
            })
            .collect()
    }
}
