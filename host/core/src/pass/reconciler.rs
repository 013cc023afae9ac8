//! One version of one controller, tied to the watches it needs.

use super::{
    cpu_budget::CpuBudget,
    refreshes::Probed,
    triggers::{ChildListener, ParentListener, Triggers},
};
use crate::{
    access::controller::{ChildKind, ResolvedController},
    api::failure::Class,
    cache::{
        subscribers::Listener,
        view::{Subscription, View},
        watch::SyncState,
        watches::Cache,
    },
    k8s::{key::Key, object::Object},
    runtime::Runtime,
    spec::{call::Component, contract::Problem, document::ServiceAccount, limits::Limits},
};
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

/// The code to call and what it is called with.
#[derive(Clone)]
pub struct Program {
    pub guest: Arc<dyn Component>,
    pub config: Arc<str>,
    pub limits: Limits,
    pub service_account: Option<ServiceAccount>,
    pub budget: Arc<CpuBudget>,
}

impl Program {
    pub fn new(guest: Arc<dyn Component>, config: Arc<str>, limits: Limits) -> Self {
        Self { guest, config, budget: CpuBudget::new(limits.timeout).into(), limits, service_account: None }
    }
}

pub struct Reconciler {
    pub controller: Arc<ResolvedController>,
    /// `None` stands in for a plugin whose file is gone: it answers `done` and leaves the children.
    pub program: Option<Program>,
    pub cache: Arc<Cache>,
    pub runtime: Arc<dyn Runtime>,
    pub parents: View,
    /// One for each of the controller's child kinds.
    pub children: Vec<View>,
    /// Set when it shares its parents with another version.
    pub part: OnceLock<Box<dyn RolloutPart>>,
}

/// A parent's children: for each of the controller's child kinds, a list sorted by key.
pub type ObservedChildren = Vec<Vec<Arc<Object>>>;

/// How a pass left a parent, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    Stalled,
    Troubled,
    Working,
    Ready,
}

/// What a pass says about the version that made it.
pub enum Finding {
    /// The parent is paused, or no longer selected.
    NeedsNothing,
    Fitness(Fitness, Option<Problem>),
    /// The server kept it from succeeding.
    Hindered(Class, Option<Problem>),
}

/// A reconciler's part in a roll-out.
pub trait RolloutPart: Send + Sync {
    /// For a parent that is not this version's yet: the version that serves it, if any does.
    fn instead(&self, parent: &Key) -> Option<Option<Arc<Reconciler>>>;
    /// Makes the other version's watches feed these triggers too, and returns that version's parents.
    fn attach(&self, triggers: &Arc<Triggers>) -> Option<View>;
    fn note(&self, parent: &Object, finding: Finding);
}

impl Reconciler {
    pub fn new(
        controller: impl Into<Arc<ResolvedController>>,
        program: Option<Program>,
        cache: &Arc<Cache>,
        runtime: Arc<dyn Runtime>,
    ) -> Arc<Self> {
        let controller = controller.into();
        let children =
            controller.children.iter().map(|child| cache.view(&child.kind, &controller.child_watch_selector(child)));
        Arc::new(Self {
            children: children.collect(),
            parents: cache.view(&controller.parent, &controller.watch_selector()),
            controller,
            program,
            cache: cache.clone(),
            runtime,
            part: OnceLock::new(),
        })
    }

    /// The version that serves this parent now, if any does.
    pub fn serving(self: &Arc<Self>, parent: &Key) -> Option<Arc<Self>> {
        self.part.get().and_then(|part| part.instead(parent)).unwrap_or_else(|| Some(self.clone()))
    }

    pub fn subscribe(&self, triggers: &Arc<Triggers>) -> Vec<Subscription> {
        let parents: Arc<dyn Listener> = Arc::new(ParentListener(triggers.clone(), self.controller.clone()));
        let mut subscriptions = vec![self.parents.subscribe(None, &parents)];
        for (index, view) in self.children.iter().enumerate() {
            let children: Arc<dyn Listener> = Arc::new(ChildListener(triggers.clone(), self.controller.clone(), index));
            subscriptions.push(view.subscribe(None, &children));
        }
        subscriptions
    }

    pub fn service_account(&self) -> Option<&ServiceAccount> {
        self.program.as_ref()?.service_account.as_ref()
    }

    pub fn is_throttled(&self) -> bool {
        self.program.as_ref().is_some_and(|program| program.budget.is_throttling(self.runtime.now()))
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

    /// Whether the cluster may have gone back in time, and a watch not have followed.
    pub fn is_suspect(&self) -> bool {
        self.first_suspect().is_some()
    }

    pub async fn trusted(&self) {
        while let Some(view) = self.first_suspect() {
            view.trusted().await;
        }
    }

    fn first_suspect(&self) -> Option<&View> {
        self.required_views().find(|view| view.is_suspect())
    }

    fn required_views(&self) -> impl Iterator<Item = &View> {
        let children = self.children.iter().zip(&self.controller.children).filter(|(_, kind)| !kind.retired);
        std::iter::once(&self.parents).chain(children.map(|(view, _)| view))
    }

    /// The parent's own Secrets. A guest need not read one for its values to turn up elsewhere.
    pub fn secrets_of(&self, parent: &Object) -> Vec<Arc<Object>> {
        let kinds = self.children.iter().zip(&self.controller.children).filter(|(_, kind)| kind.kind.name.is_secret());
        kinds.flat_map(|(view, _)| view.claiming(parent)).collect()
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
}
