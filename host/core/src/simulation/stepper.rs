//! A host whose passes run one at a time, when they are asked for and on a clock that stands still.

use super::{
    cluster::Record,
    environment::{Environment, MemoryFeeds},
};
use crate::{
    access::{
        controller::ResolvedController,
        ownership::{Owner, index_key},
    },
    api::{client::Server, failure::Failure},
    cache::watches::Cache,
    k8s::{key::Key, kind::Kind, marks::PLUGIN_LABEL, object::Object},
    pass::{
        context::{Observer, Occurrence},
        evaluate::{Evaluation, Inputs, Moment},
        queue::{Cause, Turn},
        reconciler::{Program, Reconciler},
        refreshes::Refresh,
        result::{Effect, WriteResult},
        state::{ParentState, UnstoredStatus},
        status::Verdict,
        steps::Pass,
        subject::Subject,
        worker::Worker,
        write::Write,
    },
    runtime::Instant,
    spec::{
        contract::{Event, Phase, Problem, Response},
        transcript::{Exchange, LogLine},
    },
};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::{Arc, atomic::Ordering};

pub struct Stepper {
    pub environment: Arc<Environment>,
    /// One for each controller.
    pub workers: Vec<Arc<Worker>>,
    log: Arc<Log>,
}

/// A write that the cluster took.
pub struct Written {
    pub write: Write,
    pub record: Record,
}

pub struct CallSummary {
    pub phase: Phase,
    /// Why the guest gave no usable response, or lacked something that it asked for.
    pub failure: Option<Problem>,
    pub http: Vec<Exchange>,
    pub logs: Vec<LogLine>,
    pub response: Option<Response>,
    /// It planned nothing for its children.
    pub is_idle: bool,
    saw_rejected_writes: bool,
}

impl CallSummary {
    pub fn of(Evaluation { request, called, plan, reads, .. }: &Evaluation) -> Self {
        Self {
            phase: request.phase,
            failure: reads.failure.as_ref().or(plan.as_ref().err()).cloned(),
            http: called.transcript.http.clone(),
            logs: called.transcript.logs.clone(),
            response: called.result.clone().ok(),
            is_idle: plan.as_ref().is_ok_and(|plan| plan.children.is_empty() && plan.prune.is_empty()),
            saw_rejected_writes: reads.saw_rejected_writes,
        }
    }
}

/// What one pass did.
#[derive(Default)]
pub struct PassLog {
    pub call: Option<CallSummary>,
    pub written: Vec<Written>,
    /// How many of those came before the call.
    pub prepared: usize,
    /// The guest's own.
    pub events: Vec<Event>,
    /// `None` if there was no pass, or it was cut short.
    pub verdict: Option<Verdict>,
    pub rejected: Vec<Failure>,
    /// The guest has yet to hear of a change in the rejected writes.
    pub has_news: bool,
    /// Status fields that the server dropped, and had not dropped before.
    pub dropped_status: Vec<String>,
}

struct Log(Arc<Environment>, Mutex<PassLog>);

impl Observer for Log {
    fn called(&self, evaluation: &Evaluation) {
        let mut log = self.1.lock();
        (log.call, log.prepared) = (Some(CallSummary::of(evaluation)), log.written.len());
    }

    /// The journal has the object as it really was and became. A write may take several requests.
    fn wrote(&self, WriteResult { write, effect }: &WriteResult) {
        let key = if let Effect::Stored(object) = effect { &object.key } else { &write.key };
        let is_its = |record: &Record| record.id.0 == write.kind.name && record.id.1 == *key;
        let journal = &mut self.0.cluster_mut().journal;
        let is_last = |record: &Record| {
            is_its(record) && record.method == write.method && record.subresource == write.subresource
        };
        let Some(last) = journal.iter().position(is_last) else { return };
        let mut records = journal.extract_if(..=last, |record| is_its(record));
        let Some(first) = records.next() else { return };
        let record = records.fold(first, |earlier, later| Record { before: earlier.before, ..later });
        self.1.lock().written.push(Written { write: write.clone(), record });
    }

    fn record_event<'a>(&'a self, _: Owner<'a>, occurrence: &'a Occurrence, _: u64) -> BoxFuture<'a, bool> {
        self.1.lock().events.extend(occurrence.topic.is_empty().then(|| occurrence.event.clone()));
        Box::pin(std::future::ready(true))
    }
}

impl Stepper {
    pub async fn start(environment: Arc<Environment>, controllers: Vec<ResolvedController>, program: &Program) -> Self {
        Self::of(environment, controllers.into_iter().map(|controller| (controller.into(), Some(program.clone()))))
            .await
    }

    /// With a new cache, and nothing remembered.
    pub async fn restarted(&self) -> Self {
        let reconcilers: Vec<_> = self.workers.iter().map(|worker| worker.reconciler()).collect();
        Self::of(self.environment.clone(), reconcilers.iter().map(|old| (old.controller.clone(), old.program.clone())))
            .await
    }

    async fn of(
        environment: Arc<Environment>,
        controllers: impl Iterator<Item = (Arc<ResolvedController>, Option<Program>)>,
    ) -> Self {
        let cache = Cache::new(Arc::new(MemoryFeeds(environment.clone(), true)), vec![]);
        let log = Arc::new(Log(environment.clone(), Mutex::default()));
        let mut workers = vec![];
        for (controller, program) in controllers {
            let reconciler = Reconciler::new(controller, program, &cache, environment.clock.clone());
            let worker = Worker::new(&reconciler, log.clone());
            worker.bind(reconciler).await;
            workers.push(worker);
        }
        Self { environment, workers, log }
    }

    /// No watch of children shows these. A live host learns of one when it loses its label, or a create is refused.
    fn unlabelled(&self, reconciler: &Reconciler) -> Vec<(Arc<Kind>, Arc<Object>)> {
        let cluster = self.environment.cluster();
        let kinds = reconciler.controller.children.iter().filter(|child| !child.spec.takes_over());
        let objects = kinds.flat_map(|child| cluster.of_kind(&child.kind.name).map(|object| (&child.kind, object)));
        let unlabelled = objects.filter(|(_, object)| object.label(PLUGIN_LABEL).is_none());
        unlabelled.map(|(kind, object)| (kind.clone(), object.clone())).collect()
    }

    /// `None` for an object that is gone, or is none of this controller's business.
    pub fn subject(&self, worker: &Worker, parent: &Key) -> Option<Subject> {
        let reconciler = worker.reconciler();
        let probed = self.unlabelled(&reconciler).into_iter();
        let probed = probed.map(|(kind, object)| ((kind.name.clone(), object.key.clone()), Some(object))).collect();
        let uninstalling = worker.context.is_uninstalling.load(Ordering::Relaxed);
        Subject::observe(&reconciler, reconciler.parents.get(parent)?, probed, uninstalling)
    }

    /// The call and the plan that a pass would make, with nothing claimed first and nothing written.
    pub async fn evaluate(&self, worker: &Worker, subject: &Subject) -> Evaluation {
        let state =
            worker.states.lock().get(&subject.parent.key).map(|state| (state.rejected.clone(), state.rewrites.clone()));
        let ((rejected_writes, rewrites), moment) = (state.unwrap_or_default(), Moment::now(&*self.environment.clock));
        subject.evaluate(Inputs { rejected_writes, rewrites, moment, ..Inputs::default() }, None).await
    }

    fn turn(&self, worker: &Worker, parent: &Key) -> Turn {
        let refreshes = &worker.context.triggers.refreshes;
        for (kind, object) in self.unlabelled(&worker.reconciler()) {
            if index_key(&kind.name, &object) != Arc::default() {
                refreshes.add(Some(parent), Refresh::Object { kind, key: object.key.clone(), last: None });
            }
        }
        // Passes follow each other in no time, which would look like a loop that must be slowed down.
        if let Some(state) = worker.states.lock().get_mut(parent) {
            (state.loops, state.throttled) = Default::default();
        }
        self.environment.cluster_mut().journal.clear();
        Turn { key: parent.clone(), cause: Cause::Parent, since: Instant::default() }
    }

    /// A pass as far as the guest's call. Returns what it wrote.
    pub async fn prepare(&self, worker: &Worker, key: &Key) -> Vec<Written> {
        let (turn, reconciler, mut state) = (self.turn(worker, key), worker.reconciler(), ParentState::default());
        if let Some(parent) = reconciler.parents.get(key) {
            let _ =
                Pass::new(&worker.context, &reconciler, &turn, &mut state, &*self.environment, parent).prepare().await;
        }
        std::mem::take(&mut *self.log.1.lock()).written
    }

    pub async fn pass(&self, worker: &Worker, key: &Key, server: &dyn Server) -> PassLog {
        let remembered = || match worker.states.lock().get(key).map(|state| (&state.rejected, &state.unstored_status)) {
            Some((rejected, Some(UnstoredStatus::Dropped(fields)))) => (rejected.clone(), fields.clone()),
            state => (state.map(|(rejected, _)| rejected.clone()).unwrap_or_default(), vec![]),
        };
        let (turn, (was_rejected, was_dropped)) = (self.turn(worker, key), remembered());
        let conclusion = worker.visit(&worker.reconciler(), &turn, server).await;
        let (mut log, (rejected, mut dropped)) = (self.take_log(), remembered());
        dropped.retain(|field| !was_dropped.contains(field));
        log.has_news = log.call.as_ref().is_some_and(|call| call.saw_rejected_writes) && rejected != was_rejected;
        PassLog {
            verdict: conclusion.and_then(|conclusion| conclusion.trace.verdict),
            rejected,
            dropped_status: dropped,
            ..log
        }
    }

    /// What a pass that was dropped had done.
    pub fn take_log(&self) -> PassLog {
        std::mem::take(&mut self.log.1.lock())
    }
}
