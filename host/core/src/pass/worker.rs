//! One controller at work: its queue, and what it remembers of each parent. Its driver decides when turns run.

use super::{
    context::{Context, Observer, Occurrence},
    execute::Executor,
    failing::{FailingParents, topic},
    loops,
    queue::{Cause, Next, Turn},
    reconciler::Reconciler,
    refreshes::Probed,
    result::Effect,
    standing::{Condition, Standing},
    state::ParentState,
    status::{Report, Verdict},
    steps::{Conclusion, Pass},
    triggers::Triggers,
};
use crate::{
    api::client::{Client, Server},
    cache::{
        view::{Subscription, View},
        watch::SyncState,
    },
    k8s::{key::Key, object::Object},
    runtime::Instant,
    spec::contract::{Event, Problem},
};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

/// Outlives a change of version, so that two versions never work on one parent at once.
pub struct Worker {
    pub context: Context,
    bound: Mutex<(Arc<Reconciler>, Vec<Subscription>)>,
    pub(crate) states: Mutex<HashMap<Key, Box<ParentState>>>,
    swept: Mutex<Instant>,
    /// Reconcilers whose parents have yet to be queued.
    loading: AtomicUsize,
}

pub enum Due {
    Now,
    /// Until this moment, or until the bell rings.
    NotUntil(Option<Instant>),
}

impl Worker {
    /// It hears of nothing until [`Self::bind`].
    pub fn new(reconciler: &Arc<Reconciler>, observer: Arc<dyn Observer>) -> Arc<Self> {
        let (triggers, is_uninstalling) =
            (Triggers::new(reconciler.runtime.clone()), reconciler.program.is_none().into());
        Arc::new(Self {
            context: Context {
                triggers,
                failing: FailingParents::default(),
                standings: Default::default(),
                observer,
                is_uninstalling,
            },
            bound: Mutex::new((reconciler.clone(), vec![])),
            states: Mutex::default(),
            swept: reconciler.runtime.now().into(),
            loading: AtomicUsize::new(0),
        })
    }

    pub fn reconciler(&self) -> Arc<Reconciler> {
        self.bound.lock().0.clone()
    }

    /// Switches to another version, or the same one on other kinds. The task queues every parent.
    pub fn bind(self: &Arc<Self>, reconciler: Arc<Reconciler>) -> impl Future<Output = ()> + use<> {
        let old = reconciler.part.get().and_then(|part| part.attach(&self.context.triggers));
        let subscriptions = reconciler.subscribe(&self.context.triggers);
        *self.bound.lock() = (reconciler.clone(), subscriptions);
        self.loading.fetch_add(1, Ordering::SeqCst);
        let worker = self.clone();
        async move {
            for parents in old.iter().chain([&reconciler.parents]) {
                // If it fails, each parent arrives as a change once the watch recovers.
                let _ = parents.synced().await;
            }
            let mut parents = reconciler.parents.all();
            parents
                .extend(old.iter().flat_map(View::all).filter(|parent| reconciler.parents.get(&parent.key).is_none()));
            let (behind, current): (Vec<_>, Vec<_>) = parents.into_iter().partition(|parent| parent.is_unseen());
            behind.iter().chain(&current).for_each(|parent| worker.context.triggers.add(&parent.key, Cause::Load, 0));
            worker.loading.fetch_sub(1, Ordering::SeqCst);
        }
    }

    /// Call once no turn is running.
    pub fn unbind(&self) {
        self.bound.lock().1.clear();
        self.states.lock().clear();
    }

    pub fn is_loading(&self) -> bool {
        self.loading.load(Ordering::SeqCst) > 0 || self.reconciler().sync_state() == SyncState::Loading
    }

    /// Parents in the queue, and parents in a pass.
    pub fn load(&self) -> (usize, usize) {
        let queue = self.context.triggers.queue.lock();
        (queue.queued(), queue.running())
    }

    /// By reason.
    pub fn failing_parents(&self) -> BTreeMap<&'static str, i64> {
        self.context.failing.counts()
    }

    /// The parents in this replica's shards, sorted by key.
    pub fn standings(&self) -> Vec<(Arc<Object>, Standing)> {
        let reconciler = self.reconciler();
        let controller = &reconciler.controller;
        let standing = |parent: Arc<Object>| {
            let pending =
                || controller.selects(&parent).then_some(Standing { condition: Condition::Pending, problem: None });
            let standing = self.context.standings.get(&parent.key).or_else(pending)?;
            Some((parent, standing))
        };
        reconciler
            .parents
            .all()
            .into_iter()
            .filter(|parent| controller.is_in_shard(&parent.key))
            .filter_map(standing)
            .collect()
    }

    /// A permission that the API server found missing.
    pub fn denial(&self) -> Option<String> {
        let (parent, message) = self.context.failing.first_denial()?;
        Some(format!("for {} {parent}: {message}", self.reconciler().controller.parent.name.kind))
    }

    /// Parents that still carry the finalizer or have children to release.
    pub fn still_held(&self) -> Vec<Key> {
        let reconciler = self.reconciler();
        let mut parents = reconciler.parents.all();
        parents.retain(|parent| {
            let has_children =
                || reconciler.observed(parent, &Probed::default()).iter().flatten().any(|child| !child.marks.retain);
            parent.has_finalizer(&reconciler.controller.identity.finalizer) || (!parent.terminating && has_children())
        });
        parents.iter().map(|parent| parent.key.clone()).collect()
    }

    /// Whether a turn can be taken.
    pub fn due(&self) -> Due {
        let (reconciler, triggers) = (self.reconciler(), &self.context.triggers);
        if triggers.is_interrupted.swap(false, Ordering::SeqCst) {
            reconciler.parents.all().iter().for_each(|parent| triggers.add(&parent.key, Cause::Watch, 0));
        }
        // A parent at rest has no pass that would drop what it remembers of its last writes.
        let (now, mut swept) = (reconciler.runtime.now(), self.swept.lock());
        if now - *swept > loops::WINDOW {
            *swept = now;
            self.states.lock().retain(|_, state| !state.is_empty(now));
        }
        let mut queue = triggers.queue.lock();
        queue.tick(now);
        let has_room = queue.running() < reconciler.controller.spec.concurrency as usize;
        if queue.queued() > 0 && has_room { Due::Now } else { Due::NotUntil(queue.next_timer()) }
    }

    pub fn take_turn(&self) -> Option<Turn> {
        self.context.triggers.queue.lock().take()
    }

    /// What to do instead of a pass, if it would only retry an overrun that the plugin's budget has no room for.
    pub fn postponement(&self, reconciler: &Reconciler, turn: &Turn) -> Option<Next> {
        let (program, runtime) = (reconciler.program.as_ref()?, &reconciler.runtime);
        let is_retry = turn.cause == Cause::Retry && self.states.lock().get(&turn.key)?.has_overrun;
        (is_retry && !program.budget.admit_retry(runtime.now())).then(|| {
            let delay = runtime.jitter(program.limits.timeout.max(Duration::from_secs(1)), 0.1..1.0);
            Next { timer: Some((runtime.now() + delay, Cause::Retry)), ..Next::default() }
        })
    }

    /// The pass of a turn, by the version that serves its parent, once that has synced. `None` if none was called for.
    pub async fn visit(&self, reconciler: &Arc<Reconciler>, turn: &Turn, server: &dyn Server) -> Option<Conclusion> {
        let state = self.states.lock().remove(&turn.key);
        let conclusion = match reconciler.parents.get(&turn.key) {
            Some(parent) => {
                let fresh = || Box::new(ParentState { uid: parent.uid.clone(), ..ParentState::default() });
                let mut state = state.filter(|state| state.uid == parent.uid).unwrap_or_else(fresh);
                let conclusion = Pass::new(&self.context, reconciler, turn, &mut state, server, parent).run().await;
                if !state.is_empty(reconciler.runtime.now()) {
                    self.states.lock().insert(turn.key.clone(), state);
                }
                conclusion
            }
            None => {
                self.context.triggers.refreshes.forget(&turn.key);
                None
            }
        };
        if conclusion.is_none() {
            self.context.failing.forget(&turn.key);
            self.context.standings.forget(&turn.key);
            self.context.triggers.departed.lock().remove(&turn.key);
            self.context.triggers.in_foreground.lock().remove(&turn.key);
        }
        conclusion
    }

    pub fn end_turn(&self, turn: &Turn, next: Next) {
        let now = self.reconciler().runtime.now();
        self.context.triggers.queue.lock().finish(&turn.key, next, now);
        self.context.triggers.bell.raise();
    }

    /// Reports for a pass that cannot: one that waits on the API server, or has panicked.
    pub async fn report_beside_pass(&self, reconciler: &Reconciler, key: &Key, server: &dyn Server, problem: Problem) {
        let (controller, now_ms) = (&reconciler.controller, reconciler.runtime.unix_ms());
        self.context.failing.set(key, &problem, None);
        self.context.standings.set(key, Condition::Failing, Some(problem.clone()));
        let Some(parent) = reconciler.parents.get(key).filter(|parent| !parent.marks.paused) else { return };
        let event = Event { warning: true, reason: problem.reason.clone(), message: problem.message.clone() };
        let occurrence = Occurrence { topic: topic(&event.reason), event, is_ongoing: false };
        let write_status = async {
            let report =
                Report { status: None, verdict: &Verdict::Reconciling(problem), generation: parent.generation, now_ms };
            let Some(status) = controller.next_status(&parent, &report) else { return };
            let api = Client::new(server, &*reconciler.runtime);
            let executor = Executor::new(&api, &controller.identity, reconciler.service_account());
            if let Effect::Stored(parent) = executor.attempt(&controller.status_write(&parent, &status)).await {
                reconciler.cache.learn(&controller.parent.name, &parent, false);
            }
        };
        let record_event = self.context.observer.record_event(controller.owner(&parent), &occurrence, now_ms);
        futures_util::future::join(write_status, record_event).await;
    }
}
