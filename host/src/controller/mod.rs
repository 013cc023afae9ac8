//! A running controller: triggers fill its queue, and a dispatcher starts a pass for each turn.

mod absorb;
mod brake;
pub mod canary;
mod carry_out;
mod claim;
mod conclude;
mod ending;
pub mod evaluate;
mod inbox;
mod lasting;
mod loops;
mod memory;
mod pass;
pub mod queue;
mod reader;
pub mod reconciler;
pub mod refreshes;
mod schedule;
mod status;
mod trace;
mod troubles;
mod volatility;
mod watchdog;

use crate::{
    api::Api,
    cache::{Listener, Subscription, View},
    execute::events::Recorder,
    explain::history::History,
    metrics::ControllerMetrics,
};
use foldhash::HashMap;
use futures::FutureExt;
use inbox::{ChildListener, Inbox, ParentListener};
use memory::Memory;
use parking_lot::Mutex;
use pass::Pass;
use queue::{Cause, Next, Turn};
use reconciler::Reconciler;
use refreshes::Probed;
use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;
use windlass_core::{k8s::key::Key, spec::contract::Problem};

/// Passes in progress, in the whole host and in one plugin. The semaphores are first come, first served
/// and a controller asks for one place at a time, so busy plugins take turns.
const HOST_PASSES: usize = 256;
const PLUGIN_PASSES: usize = 64;

#[derive(Clone)]
pub struct Share {
    host: Arc<Semaphore>,
    plugin: Arc<Semaphore>,
}

impl Share {
    pub fn of_host() -> Self {
        Self { host: Semaphore::new(HOST_PASSES).into(), plugin: Semaphore::new(PLUGIN_PASSES).into() }
    }

    pub fn for_another_plugin(&self) -> Self {
        Self { host: self.host.clone(), ..Self::of_host() }
    }

    async fn acquire(&self) -> Option<[OwnedSemaphorePermit; 2]> {
        Some([self.plugin.clone().acquire_owned().await.ok()?, self.host.clone().acquire_owned().await.ok()?])
    }
}

/// Outlives a change of version, so that two versions never work on one parent at once.
pub struct Controller {
    api: Api,
    metrics: ControllerMetrics,
    history: Arc<History>,
    inbox: Arc<Inbox>,
    bound: Mutex<(Arc<Reconciler>, Vec<Subscription>)>,
    memories: Mutex<HashMap<Key, Box<Memory>>>,
    troubles: troubles::Troubles,
    events: Recorder,
    uninstalling: AtomicBool,
    /// Reconcilers whose parents have yet to be queued.
    loading: AtomicUsize,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Controller {
    pub fn start(
        api: Api,
        reconciler: Arc<Reconciler>,
        metrics: ControllerMetrics,
        history: Arc<History>,
        share: Share,
    ) -> Arc<Self> {
        let controller = Arc::new(Self {
            api,
            metrics,
            history,
            inbox: Arc::default(),
            uninstalling: AtomicBool::new(reconciler.program.is_none()),
            bound: Mutex::new((reconciler.clone(), vec![])),
            memories: Mutex::default(),
            troubles: Default::default(),
            events: Recorder::default(),
            loading: AtomicUsize::new(0),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        controller.rebind(reconciler);
        controller.spawn_until_stopped(controller.clone().dispatch(share));
        controller
    }

    fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    pub fn reconciler(&self) -> Arc<Reconciler> {
        self.bound.lock().0.clone()
    }

    fn subscribe(&self, reconciler: &Reconciler) -> Vec<Subscription> {
        let (inbox, controller) = (&self.inbox, &reconciler.controller);
        let parents: Arc<dyn Listener> = Arc::new(ParentListener(inbox.clone(), controller.clone()));
        let mut subscriptions = vec![reconciler.parents.subscribe(None, &parents)];
        for (index, view) in reconciler.children.iter().enumerate() {
            let children: Arc<dyn Listener> = Arc::new(ChildListener(inbox.clone(), controller.clone(), index));
            subscriptions.push(view.subscribe(None, &children));
        }
        subscriptions
    }

    /// Switches to another version, or the same one on other kinds, and runs every parent.
    pub fn rebind(self: &Arc<Self>, reconciler: Arc<Reconciler>) {
        let old = reconciler.canary().and_then(|canary| canary.attach(&self.inbox, |old| self.subscribe(old)));
        let subscriptions = self.subscribe(&reconciler);
        *self.bound.lock() = (reconciler.clone(), subscriptions);
        self.loading.fetch_add(1, Ordering::SeqCst);
        let controller = self.clone();
        self.spawn_until_stopped(async move {
            for parents in old.iter().chain([&reconciler.parents]) {
                // If it fails, each parent arrives as a change once the watch recovers.
                let _ = parents.synced().await;
            }
            let mut parents = reconciler.parents.all();
            parents
                .extend(old.iter().flat_map(View::all).filter(|parent| reconciler.parents.get(&parent.key).is_none()));
            let (behind, current): (Vec<_>, Vec<_>) = parents.into_iter().partition(|parent| parent.is_unseen());
            behind.iter().chain(&current).for_each(|parent| controller.inbox.add(&parent.key, Cause::Load, 0));
            controller.loading.fetch_sub(1, Ordering::SeqCst);
        });
    }

    pub fn is_loading(&self) -> bool {
        self.loading.load(Ordering::SeqCst) > 0 || self.reconciler().sync_state() == crate::cache::SyncState::Loading
    }

    /// Parents in the queue, and parents in a pass.
    pub fn load(&self) -> (usize, usize) {
        let queue = self.inbox.queue.lock();
        (queue.queued(), queue.running())
    }

    pub fn metrics(&self) -> &ControllerMetrics {
        &self.metrics
    }

    /// By reason.
    pub fn failing_parents(&self) -> BTreeMap<&'static str, i64> {
        self.troubles.counts()
    }

    /// A permission that the API server found missing.
    pub fn denial(&self) -> Option<String> {
        let (parent, message) = self.troubles.first_denial()?;
        Some(format!("for {} {parent}: {message}", self.reconciler().controller.parent.name.kind))
    }

    fn forget(&self, parent: &Key) {
        self.troubles.forget(parent);
        self.inbox.departed.lock().remove(parent);
    }

    fn is_uninstalling(&self) -> bool {
        self.uninstalling.load(Ordering::SeqCst)
    }

    pub fn begin_uninstall(self: &Arc<Self>) {
        self.uninstalling.store(true, Ordering::SeqCst);
        self.rebind(self.reconciler());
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

    /// Starts no more passes, and waits for those in progress.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.bound.lock().1.clear();
        self.memories.lock().clear();
    }

    async fn dispatch(self: Arc<Self>, share: Share) {
        let mut swept = Instant::now();
        loop {
            if self.inbox.is_interrupted.swap(false, Ordering::SeqCst) {
                self.reconciler().parents.all().iter().for_each(|parent| self.inbox.add(&parent.key, Cause::Watch, 0));
            }
            // A parent at rest has no pass that would drop what it remembers of its last writes.
            if swept.elapsed() > loops::WINDOW {
                swept = Instant::now();
                self.memories.lock().retain(|_, memory| !memory.is_empty(swept));
            }
            let concurrency = self.reconciler().controller.spec.concurrency as usize;
            let (ready, next_timer) = {
                let mut queue = self.inbox.queue.lock();
                queue.tick(Instant::now());
                (queue.queued() > 0 && queue.running() < concurrency, queue.next_timer())
            };
            if !ready {
                let deadline = next_timer.unwrap_or_else(|| Instant::now() + Duration::from_secs(3600));
                let _ = tokio::time::timeout_at(deadline.into(), self.inbox.bell.notified()).await;
                continue;
            }
            let Some(permits) = share.acquire().await else { return };
            let Some(turn) = self.inbox.queue.lock().take() else { continue };
            self.tasks.spawn(self.clone().take_turn(turn, permits));
        }
    }

    async fn take_turn(self: Arc<Self>, turn: Turn, _permits: [OwnedSemaphorePermit; 2]) {
        let (started, reconciler) = (Instant::now(), self.reconciler());
        self.metrics.queue_wait.observe((started - turn.since).as_secs_f64());
        let identity = &reconciler.controller.identity;
        let id = format_args!("{:016x}", rand::random::<u64>()).to_string();
        let span = tracing::info_span!("pass", id, plugin = identity.plugin, controller = identity.controller, parent = %turn.key);
        // A bug in the host must cost one pass, and not leave this parent marked as running for ever.
        let next =
            match AssertUnwindSafe(Box::pin(self.visit(&reconciler, &turn))).catch_unwind().instrument(span).await {
                Ok(next) => next,
                Err(_) => {
                    let problem = Problem::new(
                        "HostPanicked",
                        "a pass panicked; this is a bug in Windlass, whose log says where",
                    );
                    tracing::error!(parent = %turn.key, "{}", problem.message);
                    let report = Box::pin(self.report_beside_pass(&reconciler, &turn.key, problem));
                    let _ = AssertUnwindSafe(report).catch_unwind().await;
                    Next { timer: Some((Instant::now() + Duration::from_secs(30), Cause::Retry)), ..Next::default() }
                }
            };
        self.metrics.pass_time.observe(started.elapsed().as_secs_f64());
        self.inbox.queue.lock().finish(&turn.key, next, Instant::now());
        self.inbox.bell.notify_one();
    }

    async fn visit(&self, reconciler: &Arc<Reconciler>, turn: &Turn) -> Next {
        let Some(reconciler) = &reconciler.serving(&turn.key) else { return Next::default() };
        if self.stopping.run_until_cancelled(reconciler.synced()).await.is_none() {
            return Next::default();
        }
        let memory = self.memories.lock().remove(&turn.key);
        let Some(parent) = reconciler.parents.get(&turn.key) else {
            self.inbox.refreshes.forget(&turn.key);
            self.forget(&turn.key);
            return Next::default();
        };
        let fresh = || Box::new(Memory { uid: parent.uid.clone(), ..Memory::default() });
        let mut memory = memory.filter(|memory| memory.uid == parent.uid).unwrap_or_else(fresh);
        let traffic = Arc::default();
        let next = tokio::select! {
            biased;
            next = Pass::new(self, reconciler, turn, &mut memory, &traffic, parent).run() => next,
            never = self.watch_for_hang(reconciler, &turn.key, &traffic) => never,
        };
        if !memory.is_empty(Instant::now()) {
            self.memories.lock().insert(turn.key.clone(), memory);
        }
        next
    }
}
