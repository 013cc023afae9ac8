//! One pass over one parent.

use super::{
    Controller,
    brake::ParentBrake,
    ending::{Ending, Stop},
    evaluate::{Inputs, Moment, Verifier},
    inbox::ReadListener,
    memory::Memory,
    queue::{Cause, Next, Turn},
    reader::ReadSet,
    reconciler::{ObservedChildren, Reconciler},
    refreshes::Probed,
    trace::CallRecord,
};
use crate::{
    api::{Api, ApiError, traffic::Traffic},
    cache::Listener,
    execute::{Done, Executor},
    sandbox::{LogLevel, LogLine},
};
use std::{sync::Arc, time::Instant};
use windlass_core::{
    api::failure::Failure,
    k8s::object::Object,
    pass::{
        plan::{Plan, verdict},
        status::Verdict,
        write::Write,
    },
    spec::contract::Phase,
};

pub struct Pass<'a> {
    pub controller: &'a Controller,
    pub reconciler: &'a Arc<Reconciler>,
    pub turn: &'a Turn,
    pub memory: &'a mut Memory,
    pub traffic: &'a Traffic,
    pub api: Api,
    /// Acts as the plugin's ServiceAccount, if it has one.
    pub writer: Api,
    pub parent: Arc<Object>,
    /// The parent as the guest was given it.
    pub shown: Arc<Object>,
    pub probed: Probed,
    pub notes: ReadSet,
    pub done: Vec<Done>,
    /// Failures of writes, and of children that got no write.
    pub failures: Vec<Failure>,
    pub moment: Moment,
    /// See [`Pass::find_volatile`].
    pub volatile: Option<String>,
    pub witness: CallRecord,
}

impl<'a> Pass<'a> {
    pub fn new(
        controller: &'a Controller,
        reconciler: &'a Arc<Reconciler>,
        turn: &'a Turn,
        memory: &'a mut Memory,
        traffic: &'a Arc<Traffic>,
        parent: Arc<Object>,
    ) -> Self {
        let api = controller.api.within(traffic);
        let (probed, notes, done, failures) = Default::default();
        Self {
            writer: api.acting_as(reconciler.service_account()),
            api,
            controller,
            reconciler,
            turn,
            memory,
            traffic,
            shown: parent.clone(),
            parent,
            probed,
            notes,
            done,
            failures,
            moment: Moment::now(),
            volatile: None,
            witness: CallRecord::default(),
        }
    }

    pub async fn run(mut self) -> Next {
        self.refresh_memory();
        let result = match self.reconcile().await {
            Ok(ending) => Ok(ending),
            Err(Stop::Failed(verdict)) => Ok(Ending::failure(verdict)),
            Err(Stop::Passing(why)) => Err(why),
            Err(Stop::NotOurs) => {
                *self.memory = Memory::default();
                self.reconciler.report_fitness(&self.parent, || None);
                self.controller.forget(&self.turn.key);
                return Next::default();
            }
        };
        self.conclude(result).await
    }

    /// A busy parent never has a resync of its own, so its rewrites are checked again by their age.
    fn refresh_memory(&mut self) {
        let (memory, now) = (&mut *self.memory, Instant::now());
        let since = *memory.rewrites_since.get_or_insert(now);
        if matches!(self.turn.cause, Cause::Load | Cause::Resync | Cause::Upgrade)
            || now - since >= self.reconciler.resync()
        {
            (memory.rewrites, memory.rewrites_since, memory.is_catching_up) = (Default::default(), Some(now), true);
        }
        memory.loops.begin_pass(&self.parent, now);
    }

    async fn reconcile(&mut self) -> Result<Ending, Stop> {
        let reconciler = self.reconciler;
        let uninstalling = self.controller.is_uninstalling();
        self.memory.throttled.take_if(|(until, _)| *until <= Instant::now());
        if let Some((_, problem)) = &self.memory.throttled {
            return Err(Stop::Passing(Some(problem.clone())));
        }
        if let Some(write) = reconciler.controller.set_bucket(&self.parent) {
            self.keep_books(write).await;
            let is_ours = reconciler.controller.is_in_shard(&self.turn.key);
            self.stop_on_failure().map_err(|stop| if is_ours { stop } else { Stop::Passing(None) })?;
        }
        if !reconciler.controller.is_in_shard(&self.turn.key) {
            return Err(Stop::NotOurs);
        }
        // A guest can call out, and only the holder of the lease may let it.
        if !self.controller.api.fence().is_open() {
            return Err(Stop::Passing(None));
        }
        let synced = reconciler.synced().await;
        self.refresh_pending().await?;
        self.refresh_parent().ok_or(Stop::Passing(None))?;
        let mut observed = reconciler.observed(&self.parent, &self.probed);
        let phase = reconciler.phase(&self.parent, &observed, uninstalling).ok_or(Stop::NotOurs)?;
        if self.parent.marks.paused && !uninstalling {
            return Ok(Ending::new(Verdict::Paused));
        }
        synced?;
        if phase == Phase::Active {
            if self.memory.is_catching_up
                && let Some(write) = reconciler.controller.restate_parent_entries(&self.parent)
            {
                self.keep_books(write).await;
                // It is a courtesy to other writers, and the next resync tries again.
                self.failures.clear();
                self.refresh_parent().filter(|()| !self.parent.terminating).ok_or(Stop::Passing(None))?;
            }
            self.set_finalizer().await?;
        }
        let orphaning = self.is_orphaning().await?;
        if !orphaning && self.claim(phase, &observed).await? {
            observed = reconciler.observed(&self.parent, &self.probed);
        }

        let anchored = observed.iter().flatten().any(|child| child.controller.is_none() && !child.marks.retain);
        let plan = self.call_guest(phase, observed, orphaning).await?;
        if !anchored {
            self.anchor(&plan).await?;
        }
        Ok(self.carry_out(plan, phase).await)
    }

    async fn call_guest(&mut self, phase: Phase, observed: ObservedChildren, orphaning: bool) -> Result<Plan, Stop> {
        self.shown = self.parent.clone();
        let departed = self.controller.inbox.departed.lock().remove(&self.turn.key).into_iter().flatten();
        let is_ours = |job: &Arc<Object>| self.reconciler.controller.owner(&self.parent).has_marked(job);
        self.memory.departed.extend(departed.filter(is_ours).map(|job| (job.key.clone(), job)));
        self.memory.loops.note_children(observed.iter().flatten().map(|child| &**child));
        let inputs = Inputs {
            orphaning,
            probed: self.probed.clone(),
            rejected_writes: self.memory.rejected.iter().map(|one| one.for_guest().to_string().into()).collect(),
            rewrites: std::mem::take(&mut self.memory.rewrites),
            departed: self.memory.departed.clone(),
            ..Inputs::new(self.parent.clone(), phase, observed, self.moment)
        };
        let earlier = self.memory.loops.moment_to_retry().map(|moment| Inputs { moment, ..inputs.clone() });
        let verifier = Verifier { executor: self.executor(), is_thorough: self.memory.is_catching_up };
        let inputs = Inputs { listener: Some(self.listener()), ..inputs };
        let evaluation = self.reconciler.evaluate_with(inputs, Some(verifier)).await;

        self.controller.metrics.guest_time.observe(evaluation.called.elapsed.as_secs_f64());
        evaluation.called.transcript.logs.iter().for_each(log);
        self.witness(evaluation.request, evaluation.seed, evaluation.called, evaluation.plan.as_ref().ok());
        self.memory.rewrites = evaluation.rewrites;
        let claims = std::mem::take(&mut self.notes.subscriptions);
        self.notes = evaluation.notes;
        self.notes.subscriptions.extend(claims);
        if let Some(problem) = self.notes.premature.take() {
            return Err(Stop::Passing(Some(problem)));
        }
        let plan = evaluation.plan?;
        if let Some(earlier) = earlier {
            let earlier = Inputs { rewrites: self.memory.rewrites.clone(), ..earlier };
            self.volatile = Box::pin(self.find_volatile(&plan, earlier)).await;
        }
        Ok(plan)
    }

    /// The host's own bookkeeping on the parent, so not under the plugin's account. Returns whether it was stored.
    pub(super) async fn keep_books(&mut self, write: Write) -> bool {
        let done = Executor { api: &self.api, ..self.executor() }.one(write).await;
        let is_stored = done.failure().is_none();
        self.record_results(vec![done]).await;
        is_stored
    }

    pub fn executor(&self) -> Executor<'_> {
        let identity = &self.reconciler.controller.identity;
        Executor { api: &self.writer, reader: &self.api, identity, brake: None, dry_run: false }
    }

    pub(super) fn braked<'b>(&'b self, brake: &'b ParentBrake) -> Executor<'b> {
        Executor { brake: Some(brake), ..self.executor() }
    }

    pub(super) fn listener(&self) -> Arc<dyn Listener> {
        Arc::new(ReadListener(self.controller.inbox.clone(), self.turn.key.clone()))
    }

    /// Moves to the cache's newest copy of the parent. `None` if it is gone, or is now a namesake.
    pub fn refresh_parent(&mut self) -> Option<()> {
        self.parent = self.reconciler.parents.get(&self.turn.key).filter(|parent| parent.uid == self.parent.uid)?;
        Some(())
    }

    async fn refresh_pending(&mut self) -> Result<(), ApiError> {
        for parent in [Some(&self.turn.key), None] {
            self.controller.inbox.refreshes.settle(parent, &self.api, &self.reconciler.cache, &mut self.probed).await?;
        }
        Ok(())
    }

    pub(super) fn stop_on_failure(&self) -> Result<(), Stop> {
        if self.failures.is_empty() {
            Ok(())
        } else {
            Err(verdict::of_failures(&self.failures).map_or(Stop::Passing(None), Stop::Failed))
        }
    }
}

/// Debug formatting escapes control characters, so a guest cannot forge a log line.
fn log(line: &LogLine) {
    match line.level {
        LogLevel::Debug => tracing::debug!(target: "guest", "{}", line.message.escape_debug()),
        LogLevel::Info => tracing::info!(target: "guest", "{}", line.message.escape_debug()),
        LogLevel::Warn => tracing::warn!(target: "guest", "{}", line.message.escape_debug()),
        LogLevel::Error => tracing::error!(target: "guest", "{}", line.message.escape_debug()),
    }
}
