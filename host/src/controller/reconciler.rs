//! One version of one controller, tied to the watches it needs.

use super::{canary::Part, refreshes::Probed};
use crate::{
    cache::{Cache, SyncState, View},
    sandbox::{Guest, Http},
};
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};
use windlass_core::{
    access::controller::{ChildKind, ResolvedController},
    k8s::object::Object,
    spec::{
        contract::{Phase, Problem},
        document::ServiceAccount,
        limits::Limits,
    },
};

/// The code to call and what it is called with.
#[derive(Clone)]
pub struct Program {
    pub guest: Guest,
    pub config: Arc<str>,
    pub limits: Limits,
    pub http: Http,
    pub service_account: Option<ServiceAccount>,
}

pub struct Reconciler {
    pub controller: Arc<ResolvedController>,
    /// `None` stands in for a plugin whose file is gone: it answers `done` and leaves the children.
    pub program: Option<Program>,
    pub cache: Arc<Cache>,
    pub parents: View,
    /// One for each of the controller's child kinds.
    pub children: Vec<View>,
    /// Set when it shares its parents with another version.
    pub part: OnceLock<Part>,
}

/// A parent's children: for each of the controller's child kinds, a list sorted by key.
pub type ObservedChildren = Vec<Vec<Arc<Object>>>;

impl Reconciler {
    pub fn new(controller: ResolvedController, program: Option<Program>, cache: &Arc<Cache>) -> Arc<Self> {
        let children =
            controller.children.iter().map(|child| cache.view(&child.kind, &controller.child_watch_selector(child)));
        Arc::new(Self {
            children: children.collect(),
            parents: cache.view(&controller.parent, &controller.watch_selector()),
            controller: controller.into(),
            program,
            cache: cache.clone(),
            part: OnceLock::new(),
        })
    }

    pub fn service_account(&self) -> Option<&ServiceAccount> {
        self.program.as_ref()?.service_account.as_ref()
    }

    pub fn resync(&self) -> Duration {
        Duration::from_secs(self.controller.spec.resync_seconds.into())
    }

    /// Whether the two are versions of one controller.
    pub fn continues(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.controller, &other.controller);
        ours.identity == theirs.identity && ours.parent.name.same_objects(&theirs.parent.name)
    }

    /// The state of the first watch that is not synced. Those of retired kinds hold nothing up.
    pub fn sync_state(&self) -> SyncState {
        self.required_views().map(View::state).find(|state| *state != SyncState::Synced).unwrap_or(SyncState::Synced)
    }

    pub async fn synced(&self) -> Result<(), Problem> {
        for view in &self.children {
            let _ = view.synced().await;
        }
        for view in self.required_views().collect::<Vec<_>>() {
            view.synced().await?;
        }
        Ok(())
    }

    fn required_views(&self) -> impl Iterator<Item = &View> {
        let children = self.children.iter().zip(&self.controller.children).filter(|(_, kind)| !kind.retired);
        std::iter::once(&self.parents).chain(children.map(|(view, _)| view))
    }

    /// `probed` adds children that lost the label by which they are watched.
    pub fn observed(&self, parent: &Object, probed: &Probed) -> ObservedChildren {
        let of_kind = |(view, kind): (&View, &ChildKind)| {
            let mut children = view.claiming(parent);
            let found =
                probed.iter().filter(|((name, _), _)| *name == kind.kind.name).filter_map(|(_, found)| found.as_ref());
            let unwatched = found.filter(|found| {
                !self.controller.child_watch_selector(kind).selects(found) && view.get(&found.key).is_none()
            });
            children.extend(unwatched.cloned());
            children.retain(|child| self.controller.owns(parent, kind, child));
            children.sort_by(|a, b| a.key.cmp(&b.key));
            children
        };
        self.children.iter().zip(&self.controller.children).map(of_kind).collect()
    }

    /// `None` for an object that is none of this controller's business.
    pub fn phase(&self, parent: &Object, observed: &ObservedChildren, uninstalling: bool) -> Option<Phase> {
        self.controller.phase(parent, || observed.iter().flatten().any(|child| !child.marks.retain), uninstalling)
    }
}
