//! One pass over one parent.

use super::{
    Controller,
    binding::{Binding, Family},
    doubts::{Probed, probe},
    evaluate::{Inputs, now_ms},
    inbox::ReadListener,
    memory::Memory,
    queue::{Next, Turn},
    reader::Notes,
    trace::Witness,
};
use crate::{
    api::{Api, ApiError},
    cache::Listener,
    execute::{Done, Effect, Executor, anchor},
    plan::{
        Plan,
        contract::{Event, Outcome, Phase, Problem},
        health::Health,
        lookup::Lookup,
        manifest::StatusOwner,
        object::Object,
        status::Verdict,
        verdict,
        write::{Action, Class, Failure},
    },
    sandbox::LogLevel,
};
use serde_json::Value;
use std::{collections::HashSet, sync::Arc, time::Duration};

pub struct Pass<'a> {
    pub controller: &'a Controller,
    pub binding: &'a Arc<Binding>,
    pub turn: &'a Turn,
    pub memory: &'a mut Memory,
    /// Acts as the plugin's ServiceAccount, if it has one.
    pub writer: Api,
    pub parent: Arc<Object>,
    pub probed: Probed,
    pub notes: Notes,
    pub done: Vec<Done>,
    /// Failures of writes, and of children that got no write.
    pub failures: Vec<Failure>,
    pub now_ms: u64,
    pub witness: Witness,
}

/// What a pass has to say, once the children are dealt with.
pub struct Ending {
    pub verdict: Verdict,
    pub status: Option<Value>,
    pub events: Vec<Event>,
    /// Something other than a write failed.
    pub failed: bool,
    /// The verdict comes of something going wrong, rather than of waiting.
    pub troubled: bool,
    pub requeue_after: Option<Duration>,
    pub more_to_do: bool,
    pub finished: bool,
}

impl Ending {
    fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            status: None,
            events: vec![],
            failed: false,
            troubled: false,
            requeue_after: None,
            more_to_do: false,
            finished: false,
        }
    }
}

/// Why a pass stops short.
enum Stop {
    NotOurs,
    /// Its view is out of date or incomplete. Nothing is reported, and it is tried again.
    Stale,
    Failed(Verdict),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Failed(verdict::of_problem(problem))
    }
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Problem::new("ReadFailed", error.to_string()).into()
    }
}

impl<'a> Pass<'a> {
    pub fn new(
        controller: &'a Controller,
        binding: &'a Arc<Binding>,
        turn: &'a Turn,
        memory: &'a mut Memory,
        parent: Arc<Object>,
    ) -> Self {
        let account = binding.program.as_ref().and_then(|program| program.service_account.as_ref());
        let (probed, notes, done, failures) = Default::default();
        Self {
            writer: controller.api.acting_as(account),
            controller,
            binding,
            turn,
            memory,
            parent,
            probed,
            notes,
            done,
            failures,
            now_ms: now_ms(),
            witness: Witness::default(),
        }
    }

    pub async fn run(mut self) -> Next {
        let ending = match self.reconcile().await {
            Ok(ending) => Some(ending),
            Err(Stop::Failed(verdict)) => Some(Ending { failed: true, troubled: true, ..Ending::new(verdict) }),
            Err(Stop::Stale) => None,
            Err(Stop::NotOurs) => {
                *self.memory = Memory::default();
                self.binding.report_fitness(&self.parent, || None);
                self.controller.denials.forget(&self.turn.key);
                return Next::default();
            }
        };
        self.conclude(ending).await
    }

    async fn reconcile(&mut self) -> Result<Ending, Stop> {
        let binding = self.binding;
        let uninstalling = self.controller.is_uninstalling();
        if let Some(write) = binding.charter.set_bucket(&self.parent) {
            // The host's own bookkeeping, so not under the plugin's account.
            let done = Executor { api: &self.controller.api, ..self.executor() }.one(write).await;
            self.absorb(vec![done]).await;
            self.stop_on_failure()
                .map_err(|stop| if binding.charter.is_in_shard(&self.turn.key) { stop } else { Stop::Stale })?;
        }
        if !binding.charter.is_in_shard(&self.turn.key) {
            return Err(Stop::NotOurs);
        }
        // A guest can call out, and only the holder of the lease may let it.
        if !self.controller.api.fence().is_open() {
            return Err(Stop::Stale);
        }
        let synced = binding.synced().await;
        self.settle_doubts().await?;
        self.refresh_parent().ok_or(Stop::Stale)?;
        let mut family = binding.family(&self.parent, &self.probed);
        let phase = binding.phase(&self.parent, &family, uninstalling).ok_or(Stop::NotOurs)?;
        synced?;
        if self.parent.marks.paused && !uninstalling {
            return Ok(Ending::new(Verdict::Paused));
        }
        if phase == Phase::Active {
            self.set_finalizer().await?;
        }
        let orphaning = self.is_orphaning().await?;
        if !orphaning && self.claim(phase, &family).await? {
            family = binding.family(&self.parent, &self.probed);
        }

        let anchored = family.iter().flatten().any(|child| child.controller.is_none() && !child.marks.retain);
        let evaluation = binding
            .evaluate(Inputs {
                orphaning,
                probed: self.probed.clone(),
                rejected_writes: self
                    .memory
                    .rejected
                    .iter()
                    .map(|failure| failure.for_guest().to_string().into())
                    .collect(),
                now_ms: self.now_ms,
                listener: Some(self.listener()),
                ..Inputs::new(self.parent.clone(), phase, family)
            })
            .await;
        self.controller.metrics.guest_time.observe(evaluation.called.elapsed.as_secs_f64());
        for line in &evaluation.called.transcript.logs {
            // Debug formatting escapes control characters, so a guest cannot forge a log line.
            match line.level {
                LogLevel::Debug => tracing::debug!(target: "guest", "{}", line.message.escape_debug()),
                LogLevel::Info => tracing::info!(target: "guest", "{}", line.message.escape_debug()),
                LogLevel::Warn => tracing::warn!(target: "guest", "{}", line.message.escape_debug()),
                LogLevel::Error => tracing::error!(target: "guest", "{}", line.message.escape_debug()),
            }
        }
        self.witness(evaluation.request, evaluation.seed, evaluation.called, evaluation.plan.as_ref().ok());
        let claims = std::mem::take(&mut self.notes.subscriptions);
        self.notes = evaluation.notes;
        self.notes.subscriptions.extend(claims);
        if self.notes.premature {
            return Err(Stop::Stale);
        }
        let plan = evaluation.plan?;
        if !anchored {
            self.anchor(&plan).await?;
        }
        Ok(self.carry_out(plan, phase).await)
    }

    async fn carry_out(&mut self, mut plan: Plan, phase: Phase) -> Ending {
        self.failures.append(&mut plan.failures);
        for conflict in self.failures.iter().filter(|failure| failure.class == Class::Conflict) {
            self.doubt_unwatched(conflict);
        }
        self.notes.saw_secret |= plan.children.iter().any(|write| write.kind.name.is_secret());
        let first = self.done.len();
        let children = self.executor().in_order(std::mem::take(&mut plan.children)).await;
        self.absorb(children).await;
        let managed = self.binding.charter.spec.status_owner() == StatusOwner::Managed;
        let written: Vec<_> = self.done[first..].iter().filter(|_| managed).filter_map(lagging).collect();

        let troubled: HashSet<_> = self.failures.iter().map(|failure| &failure.key.namespace).collect();
        let prune = std::mem::take(&mut plan.prune)
            .into_iter()
            .filter(|write| !troubled.contains(&write.key.namespace))
            .collect();
        let pruned = self.executor().in_any_order(prune).await;
        self.absorb(pruned).await;
        let wrote_children = self.done[first..].iter().any(Done::changed);

        let writes = self.executor().in_order(std::mem::take(&mut plan.writes)).await;
        self.absorb(writes).await;

        let verdict = match plan.verdict(&self.failures, &written) {
            Verdict::Ready if phase != Phase::Active => Verdict::Reconciling(Problem::new("Finalizing", "Cleaning up")),
            verdict => verdict,
        };
        Ending {
            verdict,
            failed: plan.failed_read.is_some()
                || (matches!(plan.outcome, Outcome::Retry(_)) && plan.requeue_after.is_none()),
            troubled: plan.failed_read.is_some()
                || matches!(plan.outcome, Outcome::Retry(_))
                || verdict::of_failures(&self.failures).is_some(),
            requeue_after: plan.requeue_after,
            more_to_do: wrote_children && !plan.deferred.is_empty(),
            finished: plan.finished && self.failures.is_empty(),
            status: plan.status,
            events: plan.events,
        }
    }

    pub fn executor(&self) -> Executor<'_> {
        Executor { api: &self.writer, identity: &self.binding.charter.identity, secret: self.notes.saw_secret }
    }

    fn listener(&self) -> Arc<dyn Listener> {
        Arc::new(ReadListener(self.controller.inbox.clone(), self.turn.key.clone()))
    }

    /// Moves to the cache's newest copy of the parent. `None` if it is gone, or is now a namesake.
    pub fn refresh_parent(&mut self) -> Option<()> {
        self.parent = self.binding.parents.get(&self.turn.key).filter(|parent| parent.uid == self.parent.uid)?;
        Some(())
    }

    async fn settle_doubts(&mut self) -> Result<(), ApiError> {
        for parent in [Some(&self.turn.key), None] {
            self.controller
                .inbox
                .doubts
                .settle(parent, &self.controller.api, &self.binding.cache, &mut self.probed)
                .await?;
        }
        Ok(())
    }

    /// The finalizer goes on before the guest can create anything that needs it.
    async fn set_finalizer(&mut self) -> Result<(), Stop> {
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

    fn stop_on_failure(&self) -> Result<(), Stop> {
        if self.failures.is_empty() {
            Ok(())
        } else {
            Err(verdict::of_failures(&self.failures).map_or(Stop::Stale, Stop::Failed))
        }
    }

    /// Comes before the first child that the garbage collector cannot see.
    async fn anchor(&self, plan: &Plan) -> Result<(), Problem> {
        let owner = self.binding.charter.owner(&self.parent);
        if self.parent.terminating || plan.children.iter().all(|write| owner.can_reference(&write.key)) {
            return Ok(());
        }
        let failed =
            |error| Problem::new("WriteFailed", format!("cannot create the parent's anchor ConfigMap: {error}"));
        anchor::create(&self.controller.api, owner).await.map_err(failed)
    }

    async fn is_orphaning(&self) -> Result<bool, ApiError> {
        let charter = &self.binding.charter;
        Ok(self.parent.terminating
            && (self.parent.has_finalizer("orphan")
                || (charter.has_remote_children()
                    && anchor::was_orphaned(&self.controller.api, charter.owner(&self.parent)).await?)))
    }

    /// Adopts, releases and restores marks. Returns whether the family changed.
    async fn claim(&mut self, phase: Phase, family: &Family) -> Result<bool, Stop> {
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
                orphans.retain(|orphan| !owned.iter().any(|child| child.uid == orphan.uid));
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
            let live =
                probe(&self.controller.api, &binding.cache, &charter.parent, &self.parent.key, Some(&self.parent))
                    .await?;
            live.filter(|live| {
                live.uid == self.parent.uid && live.generation == self.parent.generation && !live.terminating
            })
            .ok_or(Stop::Stale)?;
        }
        let done = self.executor().in_any_order(writes).await;
        for Done { write, .. } in &done {
            if self.probed.remove(&(write.kind.name.clone(), write.key.clone())).is_some()
                && done.iter().any(|done| done.failure().is_some())
            {
                self.doubt(write, false);
            }
        }
        self.absorb(done).await;
        self.stop_on_failure().map(|()| true)
    }
}

fn lagging(done: &Done) -> Option<verdict::Lagging> {
    let health = match &done.effect {
        _ if done.write.action == Action::Recreate => Health::Progressing("being replaced".into()),
        _ if done.write.action == Action::Mark => Health::Progressing("being updated".into()),
        Effect::Stored(child) => Health::of(&done.write.kind.name, child),
        _ => Health::Healthy,
    };
    (health != Health::Healthy).then(|| (format!("{} {}", done.write.kind.name.kind, done.write.key.name), health))
}
