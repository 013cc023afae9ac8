//! A parent and its children at one instant. Every pass starts from one, whether or not it will write.

use super::{
    reconciler::{ObservedChildren, Reconciler},
    refreshes::Probed,
    write::Write,
};
use crate::{access::lookup::Lookup, cache::view::View, k8s::object::Object, spec::contract::Phase};
use std::{collections::HashSet, sync::Arc};

#[derive(Clone)]
pub struct Subject {
    pub reconciler: Arc<Reconciler>,
    pub parent: Arc<Object>,
    pub phase: Phase,
    /// One snapshot serves the guest and the planner, so nothing is pruned that the guest could not see.
    pub observed: ObservedChildren,
    /// What live reads found, where the cache may be wrong.
    pub probed: Probed,
    /// The parent is being deleted with its children left in place.
    pub is_orphaning: bool,
}

impl Subject {
    /// As the cache has it. `None` for an object that is none of the controller's business.
    pub fn of(reconciler: &Arc<Reconciler>, parent: Arc<Object>) -> Option<Self> {
        Self::observe(reconciler, parent, Probed::default(), false)
    }

    pub fn observe(
        reconciler: &Arc<Reconciler>,
        parent: Arc<Object>,
        probed: Probed,
        uninstalling: bool,
    ) -> Option<Self> {
        let observed = reconciler.observed(&parent, &probed);
        let has_children = || observed.iter().flatten().any(|child| !child.marks.retain);
        let phase = reconciler.controller.phase(&parent, has_children, uninstalling)?;
        let is_orphaning = parent.terminating && parent.has_finalizer("orphan");
        Some(Self { reconciler: reconciler.clone(), parent, phase, observed, probed, is_orphaning })
    }

    /// The finalizer goes on before the guest can create anything that needs it.
    pub fn finalizer_write(&self) -> Option<Write> {
        let controller = &self.reconciler.controller;
        // A kind that is away for now may be why the finalizer is there.
        let all_served =
            || controller.spec.children.iter().all(|child| controller.kinds.contains_key(&child.kind_name()));
        let write = controller.set_finalizer(&self.parent, controller.wants_finalizer());
        write.filter(|_| self.phase == Phase::Active && (controller.wants_finalizer() || all_served()))
    }

    /// The writes that take back, adopt, release and restore marks. `watch` is told of each search for orphans before it is made.
    pub fn claims(&self, mut watch: impl FnMut(&View, &Arc<Lookup>)) -> Vec<Write> {
        let Self { reconciler, parent, phase, observed, .. } = self;
        let (controller, mut writes) = (&reconciler.controller, self.take_back_nearby());
        let taken_back: HashSet<_> =
            writes.iter().filter_map(|write| Some(write.before.as_ref()?.uid.clone())).collect();
        let kinds = controller.children.iter().zip(&reconciler.children).zip(observed);
        for ((kind, view), owned) in kinds.filter(|_| !self.is_orphaning) {
            let selector = controller.adoption_selector(parent, kind);
            let mut orphans = vec![];
            if let Some(labels) = selector.clone().filter(|_| *phase == Phase::Active) {
                let scope = controller.scope(parent, &kind.kind, false);
                let lookup = Arc::new(Lookup { labels, orphans: true, ..Lookup::new(&kind.kind, scope) });
                watch(view, &lookup);
                orphans = view.find(&lookup);
                let owned: HashSet<_> = owned.iter().map(|child| &child.uid).collect();
                orphans.retain(|orphan| !owned.contains(&orphan.uid) && !taken_back.contains(&orphan.uid));
            }
            let claim = |object| controller.claim(parent, *phase, kind, selector.as_ref(), object);
            writes.extend(owned.iter().chain(&orphans).filter_map(claim));
        }
        writes
    }
}
