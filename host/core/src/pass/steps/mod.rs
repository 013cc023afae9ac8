//! One pass over one parent: prepare, plan, carry out, conclude.

mod anchor;
mod carry_out;
mod conclude;
mod plan;
mod prepare;
mod report;
mod results;
mod schedule;
mod status;
mod trace;
mod volatility;

use super::{
    brake::ParentBrake,
    context::Context,
    evaluate::Moment,
    execute::Executor,
    outcome::{ReconcileResult, Stop},
    plan::verdict,
    queue::{Next, Turn},
    reader::ReadSet,
    reconciler::Reconciler,
    refreshes::Probed,
    result::{Effect, WriteResult},
    state::ParentState,
    trace::{CallRecord, Step, Trace},
    triggers::ReadListener,
    write::Write,
};
use crate::{
    api::{
        client::{Client, Server},
        failure::Failure,
    },
    cache::subscribers::Listener,
    k8s::object::Object,
    runtime::{Instant, Runtime},
    spec::contract::Event,
};
use serde_json::Value;
use std::{sync::Arc, time::Duration};

pub struct Pass<'a> {
    context: &'a Context,
    reconciler: &'a Arc<Reconciler>,
    turn: &'a Turn,
    state: &'a mut ParentState,
    api: Client<'a>,
    parent: Arc<Object>,
    /// The parent as the guest was given it.
    shown: Arc<Object>,
    probed: Probed,
    reads: ReadSet,
    done: Vec<WriteResult>,
    /// Failures of writes, and of children that got no write.
    failures: Vec<Failure>,
    moment: Moment,
    /// See [`Pass::find_volatile`].
    volatile: Option<String>,
    record: Record,
    remainder: Remainder,
}

/// The part of a trace that is known once the guest has answered.
#[derive(Default)]
struct Record {
    call: Option<Box<CallRecord>>,
    planned: Vec<Step>,
    blocked: Vec<String>,
}

/// What a plan leaves to do once its writes are sent.
#[derive(Default)]
struct Remainder {
    status: Option<Value>,
    events: Vec<Event>,
    requeue_after: Option<Duration>,
    has_next_wave: bool,
    /// The finalizer may go.
    is_finished: bool,
}

pub struct Conclusion {
    pub next: Next,
    pub result: ReconcileResult,
    pub trace: Trace,
}

impl<'a> Pass<'a> {
    pub fn new(
        context: &'a Context,
        reconciler: &'a Arc<Reconciler>,
        turn: &'a Turn,
        state: &'a mut ParentState,
        server: &'a dyn Server,
        parent: Arc<Object>,
    ) -> Self {
        let (probed, reads, done, failures, volatile, record, remainder) = Default::default();
        Self {
            context,
            reconciler,
            turn,
            state,
            api: Client::new(server, &*reconciler.runtime),
            shown: parent.clone(),
            parent,
            probed,
            reads,
            done,
            failures,
            moment: Moment::now(&*reconciler.runtime),
            volatile,
            record,
            remainder,
        }
    }

    /// `None` for an object that is none of the controller's business.
    pub async fn run(mut self) -> Option<Conclusion> {
        let result = async {
            let subject = self.prepare().await?;
            let plan = self.plan(&subject).await?;
            self.look_before_creating(&subject, &plan).await?;
            self.carry_out(&subject, plan).await
        }
        .await;
        self.conclude(result).await
    }

    fn runtime(&self) -> &'a dyn Runtime {
        &*self.reconciler.runtime
    }

    fn now(&self) -> Instant {
        self.runtime().now()
    }

    /// The cache's newest copy of the parent. `None` if it is gone, or is now a namesake.
    fn latest_parent(&self) -> Option<Arc<Object>> {
        self.reconciler.parents.get(&self.turn.key).filter(|parent| parent.uid == self.parent.uid)
    }

    /// The host's own bookkeeping on the parent, so not under the plugin's account. Returns whether it was stored.
    async fn keep_books(&mut self, write: Write) -> bool {
        self.state.records.forget_removed(&write);
        let done = Executor { account: None, ..self.executor() }.one(write).await;
        if let Effect::Stored(parent) = &done.effect {
            self.state.records.learn(&self.reconciler.controller, parent);
        }
        let is_stored = done.failure().is_none();
        self.record_results(vec![done]).await;
        is_stored
    }

    fn executor(&self) -> Executor<'_> {
        Executor::new(&self.api, &self.reconciler.controller.identity, self.reconciler.service_account())
    }

    fn braked<'b>(&'b self, brake: &'b ParentBrake) -> Executor<'b> {
        Executor { brake: Some(brake), ..self.executor() }
    }

    fn listener(&self) -> Arc<dyn Listener> {
        Arc::new(ReadListener(self.context.triggers.clone(), self.turn.key.clone()))
    }

    fn refresh_parent(&mut self) -> Option<()> {
        self.parent = self.latest_parent()?;
        Some(())
    }

    fn stop_on_failure(&self) -> Result<(), Stop> {
        if self.failures.is_empty() {
            Ok(())
        } else {
            Err(verdict::of_failures(&self.failures).map_or(Stop::Passing(None), Stop::Failed))
        }
    }
}
