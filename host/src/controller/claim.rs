//! Settles who owns what: the finalizer, the anchor, adoption and release.

use super::{brake::ParentBrake, ending::Stop, pass::Pass, reconciler::ObservedChildren, refreshes::probe};
use crate::{
    api::ApiError,
    execute::{Done, Effect, anchor},
};
use std::{collections::HashSet, sync::Arc};
use windlass_core::{
    access::lookup::Lookup,
    api::failure::Class,
    pass::{plan::Plan, write::Action},
    spec::contract::{Phase, Problem},
};

impl Pass<'_> {
    /// The finalizer goes on before the guest can create anything that needs it.
    pub(super) async fn set_finalizer(&mut self) -> Result<(), Stop> {
        let controller = &self.reconciler.controller;
        // A kind that is away for now may be why the finalizer is there.
        let all_served = controller.spec.children.iter().all(|child| controller.kinds.contains_key(&child.kind_name()));
        let write = controller.set_finalizer(&self.parent, controller.wants_finalizer());
        let Some(write) = write.filter(|_| controller.wants_finalizer() || all_served) else { return Ok(()) };
        let done = self.executor().one(write).await;
        if let Effect::Stored(parent) = &done.effect {
            self.parent = parent.clone();
        }
        self.record_results(vec![done]).await;
        self.stop_on_failure()
    }

    /// Comes before the first child that the garbage collector cannot see.
    pub(super) async fn anchor(&self, plan: &Plan) -> Result<(), Problem> {
        let owner = self.reconciler.controller.owner(&self.parent);
        if self.parent.terminating || plan.children.iter().all(|write| owner.can_reference(&write.key)) {
            return Ok(());
        }
        let failed =
            |error: ApiError| error.class().problem(&format!("cannot create the parent's anchor ConfigMap: {error}"));
        anchor::create(&self.api, owner).await.map_err(failed)
    }

    pub(super) async fn is_orphaning(&self) -> Result<bool, ApiError> {
        let controller = &self.reconciler.controller;
        Ok(self.parent.terminating
            && (self.parent.has_finalizer("orphan")
                || (controller.has_remote_children()
                    && anchor::was_orphaned(&self.api, controller.owner(&self.parent)).await?)))
    }

    /// Adopts, releases and restores marks. Returns whether the family changed.
    pub(super) async fn claim(&mut self, phase: Phase, observed: &ObservedChildren) -> Result<bool, Stop> {
        let (reconciler, controller) = (self.reconciler, &self.reconciler.controller);
        let mut writes = vec![];
        for ((kind, view), owned) in controller.children.iter().zip(&reconciler.children).zip(observed) {
            let selector = controller.adoption_selector(&self.parent, kind);
            let mut orphans = vec![];
            if let Some(labels) = selector.clone().filter(|_| phase == Phase::Active) {
                let scope = controller.scope(&self.parent, &kind.kind, false);
                let lookup = Arc::new(Lookup { labels, orphans: true, ..Lookup::new(&kind.kind, scope) });
                self.notes.subscriptions.push(view.subscribe(Some(lookup.clone()), &self.listener()));
                orphans = view.find(&lookup);
                let owned: HashSet<_> = owned.iter().map(|child| &child.uid).collect();
                orphans.retain(|orphan| !owned.contains(&orphan.uid));
            }
            writes.extend(
                owned
                    .iter()
                    .chain(&orphans)
                    .filter_map(|object| controller.claim(&self.parent, phase, kind, selector.as_ref(), object)),
            );
        }
        if writes.is_empty() {
            return Ok(false);
        }
        // The garbage collector would delete whatever a parent adopted after its own deletion.
        if writes.iter().any(|write| write.action == Action::Adopt) {
            let live =
                probe(&self.api, &reconciler.cache, &controller.parent, &self.parent.key, Some(&self.parent)).await?;
            live.filter(|live| {
                live.uid == self.parent.uid && live.generation == self.parent.generation && !live.terminating
            })
            .ok_or_else(|| Class::Stale.problem("the parent changes before it can adopt"))?;
        }
        let done = self
            .braked(&ParentBrake::new(reconciler, self.parent.clone(), !self.memory.rejected.is_empty()))
            .in_any_order(writes)
            .await;
        let has_failed = done.iter().any(|done| done.failure().is_some());
        for Done { write, .. } in &done {
            if self.probed.remove(&(write.kind.name.clone(), write.key.clone())).is_some() && has_failed {
                self.refresh(write, false);
            }
        }
        self.record_results(done).await;
        self.stop_on_failure().map(|()| true)
    }
}
