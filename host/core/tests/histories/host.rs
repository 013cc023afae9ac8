//! A host: the real lifecycle, gate, roll-out, cache and worker, driven by tasks that can stop at any request.

use crate::{
    link::{Guest, HungGuest, Link, Outside},
    plugin::{Build, DOCUMENT, KINDS, PLUGIN, Version},
    tasks::{Tasks, pause},
};
use anyhow::{Result, anyhow, ensure};
use futures_util::future::AbortHandle;
use std::{
    cell::RefCell,
    collections::VecDeque,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    api::client::Server,
    cache::{view::View, watches::Cache},
    k8s::{
        kind::{Discovery, KindName},
        marks::PLUGIN_LABEL,
        selector::LabelSelector,
    },
    lifecycle::{
        Lifecycle, Settings,
        gate::{Assessment, Gate},
        protocol::{Action, Answer, Event, Handover, Request},
        record::Record,
        resolved::Resolved,
        rollout::Rollout,
        shards::Shards,
        status::PluginStatus,
        traces::Traces,
        version::PluginVersion,
    },
    pass::{
        reconciler::{Program, Reconciler},
        worker::{Due, Worker},
    },
    runtime::{Runtime, Signal},
    simulation::environment::MemoryFeeds,
    spec::call::Component,
};

const UNINSTALL_PATIENCE: Duration = Duration::from_secs(20);

pub struct Host {
    pub link: Arc<Link>,
    pub tasks: Tasks,
    pub status: RefCell<PluginStatus>,
    /// With its dispatcher.
    pub worker: RefCell<Option<(Arc<Worker>, AbortHandle)>>,
    is_remote: bool,
    cache: Arc<Cache>,
    clock: Arc<dyn Runtime>,
    /// Each with whether it comes of work in the background.
    events: Signal<VecDeque<(Event<Version>, bool)>>,
    background: RefCell<Vec<AbortHandle>>,
    assessed: RefCell<Option<(Assessment, Gate)>>,
    rollout: RefCell<Option<Rc<Rollout>>>,
    /// Watches that other plugins keep open, and that may be behind when this replica takes over.
    _shared: Vec<View>,
}

impl Host {
    pub fn start(outside: &Arc<Outside>, number: usize, is_remote: bool, is_replica: bool, offer: Build) -> Rc<Self> {
        let cache = Cache::new(Arc::new(MemoryFeeds(outside.environment.clone(), false)), vec![]);
        let selector = |name: &KindName| {
            if name.is_built_in() { LabelSelector::exists(PLUGIN_LABEL) } else { LabelSelector::default() }
        };
        let shared =
            KINDS.iter().filter(|_| is_replica).map(|(name, kind)| cache.view(kind, &selector(name))).collect();
        let (tasks, status, worker, events, background, assessed, rollout) = Default::default();
        let link = Arc::new(Link {
            outside: outside.clone(),
            host: number,
            holds_lease: (!is_replica).into(),
            uses_grant: false.into(),
            last_passes: Default::default(),
        });
        let clock = outside.environment.clock.clone();
        let host = Rc::new(Self {
            link,
            tasks,
            status,
            worker,
            is_remote,
            cache,
            clock,
            events,
            background,
            assessed,
            rollout,
            _shared: shared,
        });
        host.offer(offer);
        host.tasks.spawn(host.clone().drive(Lifecycle::new(Settings {
            plugin: PLUGIN.into(),
            is_replica,
            ..Settings::default()
        })));
        host
    }

    pub fn send(&self, event: Event<Version>) {
        self.events.update(|events| events.push_back((event, false)));
    }

    pub fn offer(&self, build: Build) {
        self.send(Event::Offered(Ok((build, DOCUMENT.clone()))));
    }

    pub fn set_lease(&self, holds: bool) {
        self.link.holds_lease.store(holds, Relaxed);
        self.send(Event::GrantChanged);
    }

    pub fn start_hung_neighbour(self: &Rc<Self>) {
        let mut spec = Version { build: Build::First, is_remote: false }.manifest().controllers[0].clone();
        spec.status = Some(windlass_core::spec::manifest::StatusOwner::None);
        let access = PluginAccess { plugin: "neighbour".into(), ..access() };
        let reconciler =
            self.reconciler(ResolvedController::new(&access, &spec, &[], &KINDS).unwrap(), Some(Arc::new(HungGuest)));
        let worker = Worker::new(&reconciler, self.link.clone());
        self.tasks.spawn(worker.bind(reconciler));
        self.tasks.spawn(self.clone().dispatch(worker));
    }

    async fn drive(self: Rc<Self>, mut lifecycle: Lifecycle<Version>) {
        loop {
            let next = self.clock.timeout(lifecycle.review_interval(), self.events.wait_for(VecDeque::pop_front)).await;
            let event = next.map_or(Event::Review, |(event, _)| event);
            let is_uninstall = matches!(event, Event::Uninstall);
            let mut actions = VecDeque::from(lifecycle.step(event));
            while let Some(action) = actions.pop_front() {
                match action {
                    Action::Ask(request) => {
                        let answer = self.answer(request).await.unwrap_or_else(Answer::Failed);
                        actions.extend(lifecycle.step(Event::Answered(answer)));
                    }
                    Action::Halt => {
                        self.background.take().iter().for_each(AbortHandle::abort);
                        self.events.update(|events| events.retain(|(_, is_background)| !is_background));
                    }
                    Action::FinishRollout => self.finish_rollout(),
                    Action::Stop => {
                        self.stop().await;
                        self.finish_rollout();
                    }
                    Action::Watch(stance) => self.in_background(async move |host| {
                        let is_overruled = |record: &mut Record| stance.is_overruled_by(&record.releases).then_some(());
                        host.link.outside.record.wait_for(is_overruled).await;
                        Event::Overruled
                    }),
                    Action::Publish(status) => {
                        self.link.outside.referee.lock().tell(|| format!("  host {}: {status:?}", self.link.host));
                        *self.status.borrow_mut() = status;
                    }
                    Action::Reply(Ok(_)) if is_uninstall => self.link.outside.wants_uninstall.store(false, Relaxed),
                    Action::RemoveFinalizers(..) | Action::Volunteer(_) | Action::Reply(_) => {}
                }
            }
        }
    }

    fn in_background(self: &Rc<Self>, work: impl AsyncFnOnce(Rc<Self>) -> Event<Version> + 'static) {
        let host = self.clone();
        let handle = self.tasks.spawn(async move {
            let event = work(host.clone()).await;
            host.events.update(|events| events.push_back((event, true)));
        });
        self.background.borrow_mut().push(handle);
    }

    async fn answer(self: &Rc<Self>, request: Request<Version>) -> Result<Answer<Version>> {
        let outside = &self.link.outside;
        let load = |build| Answer::Loaded(Version { build, is_remote: self.is_remote }.into());
        Ok(match request {
            Request::Load(build, _) => load(build),
            Request::Restore { release, .. } => {
                load(Build::ALL.into_iter().find(|build| build.name() == release.digest).unwrap())
            }
            Request::UpdateRecord { edits, .. } => {
                pause().await;
                let (mishap, edited) = (outside.next_mishap(), outside.record.read(|record| record.edited(&edits)));
                ensure!(edited.is_none() || self.link.may_write(), "the lease has run out");
                if let Some(edited) = edited.filter(|_| mishap.is_none_or(|mishap| mishap.lands())) {
                    let mut referee = outside.referee.lock();
                    referee.tell(|| format!("  host {}: records {:?}", self.link.host, edited.releases));
                    outside.record.update(|record| *record = edited);
                }
                ensure!(mishap.is_none(), "the server failed");
                pause().await;
                Answer::Recorded(outside.record.read(Record::clone))
            }
            Request::Resolve(version, mut record) => {
                ensure!(outside.next_mishap().is_none(), "the server failed");
                record.declare(version.manifest());
                let wanted = KINDS.keys().cloned().collect();
                Answer::Resolved(Resolved {
                    version,
                    access: access(),
                    kinds: KINDS.clone(),
                    unanswered: vec![],
                    wanted,
                    record,
                    buckets: None,
                })
            }
            Request::Discover(running) => Answer::Discovered(Discovery { kinds: running.kinds, unanswered: vec![] }),
            Request::Install { resolved, finds_spent_kinds, .. } => {
                let is_spent =
                    |kind: &KindName| finds_spent_kinds && outside.environment.cluster().of_kind(kind).next().is_none();
                Answer::Installed {
                    spent: resolved.record.retired_kinds().filter(is_spent).collect(),
                    kinds: resolved.kinds,
                }
            }
            Request::Serve(resolved, handover) => {
                self.serve(&resolved, handover);
                Answer::Done
            }
            Request::Assess { candidate, baseline, last_good, waived } => {
                let gate = Gate::new(&candidate, baseline.as_ref(), last_good, waived, |resolved| {
                    Ok(vec![self.bind(resolved)])
                })?;
                self.in_background(async move |host| {
                    let assessment = gate.run(&*host.clock, |_, _| {}).await;
                    Event::Assessed(assessment.map(|assessment| {
                        let objections = assessment.objections.clone();
                        host.link
                            .outside
                            .referee
                            .lock()
                            .cleared
                            .extend(objections.is_empty().then_some(candidate.version.build));
                        host.assessed.replace(Some((assessment, gate)));
                        objections
                    }))
                });
                Answer::Done
            }
            Request::Uninstall(record) => self.uninstall(&record).await.map_or_else(Answer::Refused, |()| Answer::Done),
            Request::AwaitGrant => Answer::Failed(anyhow!("the leader keeps its lease")),
            Request::AcceptGrant(stale) => {
                let shards = Shards::new([self.link.may_write()].into_iter());
                self.link.uses_grant.store(!shards.is_none(), Relaxed);
                if !shards.is_none() {
                    self.cache.relist(stale).await;
                }
                Answer::Granted(shards)
            }
        })
    }

    fn reconciler(&self, controller: ResolvedController, guest: Option<Arc<dyn Component>>) -> Arc<Reconciler> {
        let program = |guest| Program::new(guest, "{}".into(), Default::default());
        Reconciler::new(controller, guest.map(program), &self.cache, self.clock.clone())
    }

    fn bind(&self, Resolved { version, access, kinds, record, .. }: &Resolved<Version>) -> Arc<Reconciler> {
        let controller =
            ResolvedController::new(access, &version.manifest().controllers[0], record.retired_of("main"), kinds);
        self.reconciler(controller.unwrap(), Some(Arc::new(Guest(Version::clone(version), self.link.clone()))))
    }

    fn serve(self: &Rc<Self>, resolved: &Resolved<Version>, handover: Handover<Version>) {
        let new = [self.bind(resolved)];
        match handover {
            Handover::AtOnce => drop(self.rollout.take()),
            Handover::Unchanged => {}
            Handover::Gradual { old, forced } => {
                let old = Vec::from_iter(old.map(|old| self.bind(&old)));
                let members = self.assessed.take().map(|(assessment, _)| assessment.members).unwrap_or_default();
                let rollout = Rollout::new(&new, &old, members, DOCUMENT.upgrade.clone(), forced, self.clock.clone());
                let rollout = Rc::new(rollout.after(self.rollout.borrow().as_deref()));
                self.rollout.replace(Some(rollout.clone()));
                self.in_background(async move |_| Event::RolledOut(rollout.run(|_, _| {}).await));
            }
        }
        self.rollout.borrow().iter().for_each(|rollout| rollout.govern(&new));
        self.run(new[0].clone());
    }

    fn run(self: &Rc<Self>, reconciler: Arc<Reconciler>) -> Arc<Worker> {
        let mut running = self.worker.borrow_mut();
        let (worker, _) = running.get_or_insert_with(|| {
            let worker = Worker::new(&reconciler, self.link.clone());
            (worker.clone(), self.tasks.spawn(self.clone().dispatch(worker)))
        });
        self.tasks.spawn(worker.bind(reconciler));
        worker.clone()
    }

    async fn dispatch(self: Rc<Self>, worker: Arc<Worker>) {
        loop {
            if let Due::NotUntil(timer) = worker.due() {
                let patience = timer.map_or(Duration::MAX, |at| at - self.clock.now());
                self.clock.timeout(patience, worker.context.triggers.bell.raised()).await;
            } else if let Some(turn) = worker.take_turn() {
                let (worker, link) = (worker.clone(), self.link.clone());
                self.tasks.spawn(async move {
                    let visit = async {
                        let reconciler = worker.reconciler().serving(&turn.key)?;
                        let _ = reconciler.synced().await;
                        worker.visit(&reconciler, &turn, &*link).await
                    };
                    let next = visit.await.map(|conclusion| {
                        link.last_passes.lock().insert(turn.key.clone(), conclusion.trace.into());
                        conclusion.next
                    });
                    worker.end_turn(&turn, next.unwrap_or_default());
                });
            }
        }
    }

    async fn stop(&self) {
        let Some((worker, dispatcher)) = self.worker.take() else { return };
        dispatcher.abort();
        pause().await;
        while worker.load().1 > 0 {
            worker.context.triggers.bell.raised().await;
        }
        worker.unbind();
    }

    fn finish_rollout(&self) {
        self.rollout.take().inspect(|rollout| rollout.finish());
    }

    async fn uninstall(self: &Rc<Self>, record: &Record) -> Result<()> {
        let running = self.worker.borrow().as_ref().map(|(worker, _)| worker.reconciler());
        let stand_in = || {
            let mut traces = Traces::default();
            self.link.outside.environment.cluster().all().for_each(|(id, object)| traces.note(PLUGIN, &id.0, object));
            let mut spec = record.controllers.get("main").cloned().or_else(|| traces.controllers().next())?;
            (spec.status, spec.finalizer) = (Some(windlass_core::spec::manifest::StatusOwner::None), true);
            Some(self.reconciler(ResolvedController::new(&access(), &spec, record.retired_of("main"), &KINDS)?, None))
        };
        let Some(reconciler) = running.or_else(stand_in) else { return Ok(()) };
        let (worker, deadline) = (self.run(reconciler), self.clock.now() + UNINSTALL_PATIENCE);
        worker.context.is_uninstalling.store(true, Relaxed);
        while worker.is_loading() || worker.load() != (0, 0) || !worker.still_held().is_empty() {
            ensure!(self.clock.now() < deadline, "parents are still held");
            self.clock.sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }
}

fn access() -> PluginAccess {
    PluginAccess { plugin: PLUGIN.into(), grants: DOCUMENT.grants.clone(), own_kinds: vec![] }
}
