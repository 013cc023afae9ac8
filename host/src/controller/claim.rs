//! Settles who owns what: the finalizer, the anchor, adoption and release.

use super::pass::Pass;
use super::{binding::Family, brake::ParentBrake, doubts::probe, ending::Stop};
use crate::{
    api::ApiError,
    execute::{Done, Effect, anchor},
    plan::{
        Plan,
        contract::{Phase, Problem},
        failure::Class,
        lookup::Lookup,
        write::Action,
    },
};
use std::{collections::HashSet, sync::Arc};

impl Pass<'_> {
    /// The finalizer goes on before the guest can create anything that needs it.
    pub(super) async fn set_finalizer(&mut self) -> Result<(), Stop> {
        let charter = &self.binding.charter;
        // A kind that is away for now may be why the finalizer is there.
        let all_served = charter.spec.children.iter().all(|child| charter.kinds.contains_key(&child.kind_name()));
        let write = charter.set_finalizer(&self.parent, charter.wants_finalizer());
        let Some(write) = write.filter(|_| charter.wants_finalizer() || all_served) else { return Ok(()) };
        let done = self.executor().one(write).await;
        if let Effect::Stored(parent) = &done.effect {
            self.parent = parent.clone();
        }
        self.absorb(vec![done]).await;
        self.stop_on_failure()
    }

    /// Comes before the first child that the garbage collector cannot see.
    pub(super) async fn anchor(&self, plan: &Plan) -> Result<(), Problem> {
        let owner = self.binding.charter.owner(&self.parent);
        if self.parent.terminating || plan.children.iter().all(|write| owner.can_reference(&write.key)) {
            return Ok(());
        }
        let failed =
            |error: ApiError| error.class().problem(&format!("cannot create the parent's anchor ConfigMap: {error}"));
        anchor::create(&self.api, owner).await.map_err(failed)
    }

    pub(super) async fn is_orphaning(&self) -> Result<bool, ApiError> {
        let charter = &self.binding.charter;
        Ok(self.parent.terminating
            && (self.parent.has_finalizer("orphan")
                || (charter.has_remote_children()
                    && anchor::was_orphaned(&self.api, charter.owner(&self.parent)).await?)))
    }

    /// Adopts, releases and restores marks. Returns whether the family changed.
    pub(super) async fn claim(&mut self, phase: Phase, family: &Family) -> Result<bool, Stop> {
        let (binding, charter) = (self.binding, &self.binding.charter);
        let mut writes = vec![];
        for ((kind, view), owned) in charter.children.iter().zip(&binding.children).zip(family) {
            let selector = charter.adoption_selector(&self.parent, kind);
            let mut orphans = vec![];
            if let Some(labels) = selector.clone().filter(|_| phase == Phase::Active) {
                let reach = charter.reach(&self.parent, &kind.kind, false);
                let lookup = Arc::new(Lookup { labels, orphans: true, ..Lookup::new(&kind.kind, reach) });
                self.notes.subscriptions.push(view.subscribe(Some(lookup.clone()), &self.listener()));
                orphans = view.find(&lookup);
                let owned: HashSet<_> = owned.iter().map(|child| &child.uid).collect();
                orphans.retain(|orphan| !owned.contains(&orphan.uid));
            }
            writes.extend(
                owned
                    .iter()
                    .chain(&orphans)
                    .filter_map(|object| charter.claim(&self.parent, phase, kind, selector.as_ref(), object)),
            );
        }
        if writes.is_empty() {
            return Ok(false);
        }
        // The garbage collector would delete whatever a parent adopted after its own deletion.
        if writes.iter().any(|write| write.action == Action::Adopt) {
            let live = probe(&self.api, &binding.cache, &charter.parent, &self.parent.key, Some(&self.parent)).await?;
            live.filter(|live| {
                live.uid == self.parent.uid && live.generation == self.parent.generation && !live.terminating
            })
            .ok_or_else(|| Class::Stale.problem("the parent changes before it can adopt"))?;
        }
        let done = self
            .braked(&ParentBrake::new(binding, self.parent.clone(), !self.memory.rejected.is_empty()))
            .in_any_order(writes)
            .await;
        let has_failed = done.iter().any(|done| done.failure().is_some());
        for Done { write, .. } in &done {
            if self.probed.remove(&(write.kind.name.clone(), write.key.clone())).is_some() && has_failed {
                self.doubt(write, false);
            }
        }
        self.absorb(done).await;
        self.stop_on_failure().map(|()| true)
    }
}
