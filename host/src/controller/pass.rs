//! One pass over one parent.

use super::{
    Controller,
    binding::{Binding, Family},
    brake::ParentBrake,
    doubts::{Probed, probe},
    evaluate::{Inputs, Moment, Verifier},
    inbox::ReadListener,
    memory::Memory,
    queue::{Cause, Next, Turn},
    reader::Notes,
    trace::Witness,
};
use crate::{
    api::{Api, ApiError, traffic::Traffic},
    cache::Listener,
    execute::{Done, Effect, Executor, anchor},
    plan::{
        Plan,
        contract::{Event, Outcome, Phase, Problem},
        failure::{Class, Failure},
        health::Health,
        limits,
        lookup::Lookup,
        manifest::StatusOwner,
        object::Object,
        status::Verdict,
        verdict,
        write::{Action, Write},
    },
    runtime::crunch,
    sandbox::{LogLevel, LogLine},
};
use serde_json::Value;
use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

pub struct Pass<'a> {
    pub controller: &'a Controller,
    pub binding: &'a Arc<Binding>,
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
    pub notes: Notes,
    pub done: Vec<Done>,
    /// Failures of writes, and of children that got no write.
    pub failures: Vec<Failure>,
    pub moment: Moment,
    /// See [`Pass::find_volatile`].
    pub volatile: Option<String>,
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
    /// The verdict was replaced by a failure that only time or the last writes brought out.
    pub is_overdue: bool,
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
            is_overdue: false,
            requeue_after: None,
            more_to_do: false,
            finished: false,
        }
    }

    pub fn failure(verdict: Verdict) -> Self {
        Self { failed: true, troubled: true, ..Self::new(verdict) }
    }

    pub fn fail(&mut self, verdict: Verdict) {
        (self.verdict, self.troubled, self.is_overdue) = (verdict, true, true);
    }

    pub fn trouble(&self) -> Option<&Problem> {
        match &self.verdict {
            Verdict::Stalled(problem) => Some(problem),
            Verdict::Reconciling(problem) if self.troubled => Some(problem),
            _ => None,
        }
    }
}

/// Why a pass stops short.
enum Stop {
    NotOurs,
    /// It is tried again, and reported only if that goes on. `None` if its failures say why, or nothing is wrong.
    Passing(Option<Problem>),
    Failed(Verdict),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        match Class::of_reason(&problem.reason) {
            Some(class) if class.is_passing() => Self::Passing(Some(problem)),
            _ => Self::Failed(verdict::of_problem(limits::tidy(&problem))),
        }
    }
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        error.read_problem("cannot read an object that the cache may have wrong").into()
    }
}

impl<'a> Pass<'a> {
    pub fn new(
        controller: &'a Controller,
        binding: &'a Arc<Binding>,
        turn: &'a Turn,
        memory: &'a mut Memory,
        traffic: &'a Arc<Traffic>,
        parent: Arc<Object>,
    ) -> Self {
        let api = controller.api.within(traffic);
        let (probed, notes, done, failures) = Default::default();
        Self {
            writer: api.acting_as(binding.service_account()),
            api,
            controller,
            binding,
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
            witness: Witness::default(),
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
                self.binding.report_fitness(&self.parent, || None);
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
            || now - since >= self.binding.resync()
        {
            (memory.rewrites, memory.rewrites_since, memory.is_catching_up) = (Default::default(), Some(now), true);
        }
        memory.loops.begin_pass(&self.parent, now);
    }

    async fn reconcile(&mut self) -> Result<Ending, Stop> {
        let binding = self.binding;
        let uninstalling = self.controller.is_uninstalling();
        if self.memory.throttled_until.is_some_and(|until| until > Instant::now()) {
            return Err(Class::Throttled.problem("the API server is overloaded, and asked for a pause").into());
        }
        self.memory.throttled_until = None;
        if let Some(write) = binding.charter.set_bucket(&self.parent) {
            self.keep_books(write).await;
            let is_ours = binding.charter.is_in_shard(&self.turn.key);
            self.stop_on_failure().map_err(|stop| if is_ours { stop } else { Stop::Passing(None) })?;
        }
        if !binding.charter.is_in_shard(&self.turn.key) {
            return Err(Stop::NotOurs);
        }
        // A guest can call out, and only the holder of the lease may let it.
        if !self.controller.api.fence().is_open() {
            return Err(Stop::Passing(None));
        }
        let synced = binding.synced().await;
        self.settle_doubts().await?;
        self.refresh_parent().ok_or(Stop::Passing(None))?;
        let mut family = binding.family(&self.parent, &self.probed);
        let phase = binding.phase(&self.parent, &family, uninstalling).ok_or(Stop::NotOurs)?;
        if self.parent.marks.paused && !uninstalling {
            return Ok(Ending::new(Verdict::Paused));
        }
        synced?;
        if phase == Phase::Active {
            if self.memory.is_catching_up
                && let Some(write) = binding.charter.restate_parent_entries(&self.parent)
            {
                self.keep_books(write).await;
                // It is a courtesy to other writers, and the next resync tries again.
                self.failures.clear();
                self.refresh_parent().filter(|()| !self.parent.terminating).ok_or(Stop::Passing(None))?;
            }
            self.set_finalizer().await?;
        }
        let orphaning = self.is_orphaning().await?;
        if !orphaning && self.claim(phase, &family).await? {
            family = binding.family(&self.parent, &self.probed);
        }

        let anchored = family.iter().flatten().any(|child| child.controller.is_none() && !child.marks.retain);
        let plan = self.call_guest(phase, family, orphaning).await?;
        if !anchored {
            self.anchor(&plan).await?;
        }
        Ok(self.carry_out(plan, phase).await)
    }

    async fn call_guest(&mut self, phase: Phase, family: Family, orphaning: bool) -> Result<Plan, Stop> {
        self.shown = self.parent.clone();
        let departed = self.controller.inbox.departed.lock().remove(&self.turn.key).into_iter().flatten();
        let is_ours = |job: &Arc<Object>| self.binding.charter.owner(&self.parent).has_marked(job);
        self.memory.departed.extend(departed.filter(is_ours).map(|job| (job.key.clone(), job)));
        self.memory.loops.note_children(family.iter().flatten().map(|child| &**child));
        let inputs = Inputs {
            orphaning,
            probed: self.probed.clone(),
            rejected_writes: self.memory.rejected.iter().map(|one| one.for_guest().to_string().into()).collect(),
            rewrites: std::mem::take(&mut self.memory.rewrites),
            departed: self.memory.departed.clone(),
            ..Inputs::new(self.parent.clone(), phase, family, self.moment)
        };
        let retry = self.memory.loops.moment_to_retry(Instant::now());
        let earlier = retry.map(|(moment, elapsed)| (Inputs { moment, ..inputs.clone() }, elapsed));
        let verifier = Verifier { executor: self.executor(), is_thorough: self.memory.is_catching_up };
        let inputs = Inputs { listener: Some(self.listener()), ..inputs };
        let evaluation = self.binding.evaluate_with(inputs, Some(verifier)).await;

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
        if let Some((earlier, elapsed)) = earlier {
            let earlier = Inputs { rewrites: self.memory.rewrites.clone(), ..earlier };
            self.volatile = Box::pin(self.find_volatile(&plan, earlier, elapsed)).await;
        }
        Ok(plan)
    }

    async fn carry_out(&mut self, mut plan: Plan, phase: Phase) -> Ending {
        let blocked = plan.failures.iter_mut().map(|failure| (failure, None)).collect();
        self.mask_secrets(blocked).await;
        self.witness.blocked = plan.failures.iter().map(ToString::to_string).collect();
        self.failures.append(&mut plan.failures);
        for conflict in self.failures.iter().filter(|failure| failure.class == Class::Conflict) {
            self.doubt_unwatched(conflict);
        }
        let (first, has_deferred) = (self.done.len(), !plan.deferred.is_empty());
        let brake = ParentBrake::new(self.binding, self.shown.clone());
        let mut children = self.braked(&brake).in_order(std::mem::take(&mut plan.children)).await;
        name_children_in_the_way(&plan, &mut children).await;
        self.absorb(children).await;
        let managed = self.binding.charter.spec.status_owner() == StatusOwner::Managed;
        let written: Vec<_> = self.done[first..].iter().filter(|_| managed).filter_map(lagging).collect();

        let pruned = self.braked(&brake).in_any_order(plan.take_prune(&self.failures)).await;
        self.absorb(pruned).await;
        let wrote_children = self.done[first..].iter().any(Done::changed);

        let writes = self.braked(&brake).in_order(std::mem::take(&mut plan.writes)).await;
        self.absorb(writes).await;
        let is_recorded = match plan.job_runs.take() {
            Some(write) => self.keep_books(write).await,
            None => plan.has_seen_departed,
        };
        if is_recorded {
            self.memory.departed.clear();
        }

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
            is_overdue: false,
            requeue_after: plan.requeue_after,
            more_to_do: wrote_children && has_deferred,
            finished: plan.finished && self.failures.is_empty(),
            status: plan.status,
            events: plan.events,
        }
    }

    /// The host's own bookkeeping on the parent, so not under the plugin's account. Returns whether it was stored.
    async fn keep_books(&mut self, write: Write) -> bool {
        let done = Executor { api: &self.api, ..self.executor() }.one(write).await;
        let is_stored = done.failure().is_none();
        self.absorb(vec![done]).await;
        is_stored
    }

    pub fn executor(&self) -> Executor<'_> {
        let identity = &self.binding.charter.identity;
        Executor { api: &self.writer, reader: &self.api, identity, brake: None, dry_run: false }
    }

    fn braked<'b>(&'b self, brake: &'b ParentBrake) -> Executor<'b> {
        Executor { brake: Some(brake), ..self.executor() }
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
            self.controller.inbox.doubts.settle(parent, &self.api, &self.binding.cache, &mut self.probed).await?;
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
            Err(verdict::of_failures(&self.failures).map_or(Stop::Passing(None), Stop::Failed))
        }
    }

    /// Comes before the first child that the garbage collector cannot see.
    async fn anchor(&self, plan: &Plan) -> Result<(), Problem> {
        let owner = self.binding.charter.owner(&self.parent);
        if self.parent.terminating || plan.children.iter().all(|write| owner.can_reference(&write.key)) {
            return Ok(());
        }
        let failed =
            |error: ApiError| error.class().problem(&format!("cannot create the parent's anchor ConfigMap: {error}"));
        anchor::create(&self.api, owner).await.map_err(failed)
    }

    async fn is_orphaning(&self) -> Result<bool, ApiError> {
        let charter = &self.binding.charter;
        Ok(self.parent.terminating
            && (self.parent.has_finalizer("orphan")
                || (charter.has_remote_children()
                    && anchor::was_orphaned(&self.api, charter.owner(&self.parent)).await?)))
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
                let owned: HashSet<_> = owned.iter().map(|child| &child.uid).collect();
                orphans.retain(|orphan| !owned.contains(&orphan.uid));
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
            let live = probe(&self.api, &binding.cache, &charter.parent, &self.parent.key, Some(&self.parent)).await?;
            live.filter(|live| {
                live.uid == self.parent.uid && live.generation == self.parent.generation && !live.terminating
            })
            .ok_or_else(|| Class::Stale.problem("the parent changes before it can adopt"))?;
        }
        let done = self.braked(&ParentBrake::new(binding, self.parent.clone())).in_any_order(writes).await;
        let has_failed = done.iter().any(|done| done.failure().is_some());
        for Done { write, .. } in &done {
            if self.probed.remove(&(write.kind.name.clone(), write.key.clone())).is_some() && has_failed {
                self.doubt(write, false);
            }
        }
        self.absorb(done).await;
        self.stop_on_failure().map(|()| true)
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

async fn name_children_in_the_way(plan: &Plan, children: &mut [Done]) {
    let refused = children.iter_mut().filter_map(|Done { write, effect }| match effect {
        Effect::Failed(failure) => Some((&*write, failure)),
        _ => None,
    });
    let refused: Vec<_> = refused.collect();
    if !refused.is_empty() {
        let unwanted = plan.prune.iter().chain(&plan.deferred).filter_map(|write| write.before.as_ref());
        let bytes = unwanted.map(|child| child.json.len()).sum();
        crunch(bytes, || plan.name_children_in_the_way(refused.into_iter())).await;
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
