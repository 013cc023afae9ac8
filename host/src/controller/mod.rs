//! Drives a worker against the live cluster: a dispatcher starts a task for each turn.

mod catch_up;
mod events;
pub mod history;
mod observer;
pub mod rates;
mod share;

pub use share::Share;

use crate::{
    api::{Api, traffic::Traffic},
    metrics::ControllerMetrics,
    runtime::System,
    traces,
};
use events::Recorder;
use futures::FutureExt;
use history::History;
use observer::LiveObserver;
use std::{
    ops::Deref,
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;
use windlass_core::{
    api::failure::Class,
    pass::{
        outcome::ReconcileResult,
        queue::{Cause, Next, Turn},
        reconciler::Reconciler,
        steps::Conclusion,
        transient::GRACE,
        worker::{Due, Worker},
    },
    runtime::Runtime,
    spec::contract::Problem,
};

const IDLE: Duration = Duration::from_secs(3600);
const AFTER_PANIC: Duration = Duration::from_secs(30);

pub struct Controller {
    worker: Arc<Worker>,
    observer: Arc<LiveObserver>,
    pub rates: rates::Rates,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Deref for Controller {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        &self.worker
    }
}

impl Controller {
    pub fn start(
        api: Api,
        reconciler: Arc<Reconciler>,
        metrics: ControllerMetrics,
        history: Arc<History>,
        share: Share,
    ) -> Arc<Self> {
        let identity = reconciler.controller.identity.clone();
        let observer = Arc::new(LiveObserver { api, metrics, events: Recorder::default(), identity, history });
        let (worker, (rates, stopping, tasks)) = (Worker::new(&reconciler, observer.clone()), Default::default());
        let controller = Arc::new(Self { worker, observer, rates, stopping, tasks });
        controller.rebind(reconciler);
        controller.spawn_until_stopped(controller.clone().dispatch(share));
        controller
    }

    fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Switches to another version, or the same one on other kinds, and runs every parent.
    pub fn rebind(&self, reconciler: Arc<Reconciler>) {
        self.spawn_until_stopped(self.worker.bind(reconciler));
    }

    pub fn metrics(&self) -> &ControllerMetrics {
        &self.observer.metrics
    }

    pub fn begin_uninstall(&self) {
        self.context.is_uninstalling.store(true, Ordering::SeqCst);
        self.rebind(self.reconciler());
    }

    /// Starts no more passes, and waits for those in progress.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.unbind();
    }

    async fn dispatch(self: Arc<Self>, share: Share) {
        loop {
            if let Due::NotUntil(timer) = self.due() {
                let patience = timer.map_or(IDLE, |at| at - System.now());
                let _ = tokio::time::timeout(patience, self.context.triggers.bell.raised()).await;
                continue;
            }
            let Some(permits) = share.acquire().await else { return };
            let Some(turn) = self.take_turn() else { continue };
            let (elsewhere, pass) = (catch_up::place_for(&self, &turn), self.clone().run_turn(turn, permits));
            match elsewhere {
                Some((thread, place)) => self.tasks.spawn_on(pass.map(|()| drop(place)), thread),
                None => self.tasks.spawn(pass),
            };
        }
    }

    async fn run_turn(self: Arc<Self>, turn: Turn, _permits: [OwnedSemaphorePermit; 2]) {
        let (started, reconciler) = (Instant::now(), self.reconciler());
        if let Some(next) = reconciler.serving(&turn.key).and_then(|serving| self.postponement(&serving, &turn)) {
            return self.end_turn(&turn, next);
        }
        self.metrics().queue_wait.observe((System.now() - turn.since).as_secs_f64());
        let identity = &reconciler.controller.identity;
        let id = format_args!("{:016x}", rand::random::<u64>()).to_string();
        let span = tracing::info_span!("pass", id, plugin = identity.plugin, controller = identity.controller, parent = %turn.key);
        // A bug in the host must cost one pass, and not leave this parent marked as running for ever.
        let next =
            match AssertUnwindSafe(Box::pin(self.run_pass(&reconciler, &turn))).catch_unwind().instrument(span).await {
                Ok(next) => next.unwrap_or_default(),
                Err(_) => {
                    let problem = Problem::new(
                        "HostPanicked",
                        "a pass panicked; this is a bug in Windlass, whose log says where",
                    );
                    tracing::error!(parent = %turn.key, "{}", problem.message);
                    let _ = AssertUnwindSafe(self.report(&reconciler, &turn, problem)).catch_unwind().await;
                    Next { timer: Some((System.now() + AFTER_PANIC, Cause::Retry)), ..Next::default() }
                }
            };
        self.metrics().pass_time.observe(started.elapsed().as_secs_f64());
        self.end_turn(&turn, next);
    }

    async fn run_pass(&self, reconciler: &Arc<Reconciler>, turn: &Turn) -> Option<Next> {
        let reconciler = reconciler.serving(&turn.key)?;
        // The pass reports a watch that has failed.
        let _ = self.stopping.run_until_cancelled(reconciler.synced()).await?;
        let traffic = Arc::default();
        let api = self.observer.api.within(&traffic);
        let Conclusion { next, result, trace } = tokio::select! {
            biased;
            conclusion = self.visit(&reconciler, turn, &api) => conclusion?,
            never = self.watch_for_hang(&reconciler, turn, &traffic) => never,
        };
        self.rates.count(trace.at_ms, result == ReconcileResult::Error);
        self.observer.history.push(trace);
        self.metrics().count_pass(result);
        if result == ReconcileResult::Error {
            traces::mark_pass_failed();
        }
        Some(next)
    }

    /// Never returns, so run it beside the pass.
    async fn watch_for_hang<T>(&self, reconciler: &Reconciler, turn: &Turn, traffic: &Traffic) -> T {
        let request = traffic.unanswered_for(GRACE).await;
        let problem = Class::Unreachable.problem(&format!("no answer from the API server to {request}"));
        self.report(reconciler, turn, problem).await;
        std::future::pending().await
    }

    async fn report(&self, reconciler: &Reconciler, turn: &Turn, problem: Problem) {
        self.metrics().count_error();
        Box::pin(self.report_beside_pass(reconciler, &turn.key, &self.observer.api, problem)).await;
    }
}
