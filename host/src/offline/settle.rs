//! Repeats passes until nothing changes.

use super::{
    case::Case,
    harness::{Defaults, Harness},
    stage::{Stage, Touched, add_once, name_write},
    steps::take_step,
    unrest::unrest,
};
use crate::plugin::version::Version;
use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};
use windlass_core::{
    k8s::{key::Key, marks::PLUGIN_LABEL, object::Object},
    pass::status::{Verdict, timestamp},
    simulation::{
        cluster::{Id, describe},
        readiness::healthy_status,
        saboteur::{Fault, Saboteur},
        stepper::{PassLog, Written},
    },
    spec::{
        contract::{Event, Phase, Response},
        manifest::StatusOwner,
        transcript::Exchange,
    },
};

/// 2026-01-01T00:00:00Z
pub const START_MS: u64 = 1_767_225_600_000;
/// After a fault, rounds go on for this long whatever they come to. A stale cache lasts for all but the last.
const ROUNDS_AFTER_FAULT: usize = 4;
/// What a fault costs in time.
pub const LOST_MS: u64 = 1_000;
/// Enough to roll fifty Pods one at a time.
const MAX_ROUNDS: usize = 200;
/// So that a plugin that multiplies its children is stopped early.
const MAX_NEW_OBJECTS: usize = 5_000;
/// The rounds that are searched for a cycle.
const RECENT_ROUNDS: usize = 10;

pub struct Run<'a> {
    pub harness: Harness<'a>,
    case: &'a Case,
    pub saboteur: Saboteur,
    /// When set, each parent's calls get one seed that comes from this, until the fault strikes. Then it is the second.
    pub seeds: Option<[String; 2]>,
    /// With the second seed, the clock has moved on too.
    has_lost_time: bool,
    /// How many rounds have ended since the fault struck.
    rounds_since_fault: usize,
    /// Each parent's last response.
    pub responses: BTreeMap<(usize, Key), Response>,
    /// The parents whose last pass planned nothing for their children, and asked for no timer and no HTTP.
    idle: BTreeSet<(usize, Key)>,
    stage: Stage,
    touched: Touched,
}

impl<'a> Run<'a> {
    pub async fn start(version: &Arc<Version>, case: &'a Case, plugin: Option<&'a str>) -> Result<Self> {
        let defaults = Defaults { plugin, namespace: "default", now_ms: START_MS, seed: [0; 32] };
        let harness = Harness::new(version, case, defaults).await?;
        // It would pass whatever the plugin did.
        if harness.parents().is_empty() && case.settings.steps.is_empty() && !harness.has_hooked_objects() {
            return Err(harness.no_parent());
        }
        let (seeds, has_lost_time, rounds_since_fault, responses, idle, stage, touched) = Default::default();
        let saboteur = Saboteur::new(harness.environment.clone());
        Ok(Self { harness, case, saboteur, seeds, has_lost_time, rounds_since_fault, responses, idle, stage, touched })
    }

    /// Stage 0 is the input as it stands, and each later one begins with a step.
    pub async fn stage(&mut self, number: usize) -> Result<Stage> {
        let Some((index, origin)) = number.checked_sub(1).zip(self.case.origin.as_ref()) else {
            return self.settle().await;
        };
        let origin = origin.at(&format!("/spec/steps/{index}"));
        let step = take_step(&mut self.harness, &self.case.settings.steps[index], &origin).await?;
        let stage = self.settle().await.with_context(|| format!("after step {number} ({step})"))?;
        Ok(Stage { step: Some(step), ..stage })
    }

    /// The fault, for the first rounds after it has struck.
    fn recent_fault(&self) -> Option<Fault> {
        let state = self.saboteur.state.lock();
        let is_recent = state.witnessed.is_some() && self.rounds_since_fault < ROUNDS_AFTER_FAULT;
        state.planned.filter(|_| is_recent).map(|(fault, _)| fault)
    }

    async fn pass(&mut self, parent: &(usize, Key)) -> PassLog {
        let (environment, stepper) = (&self.harness.environment, &self.harness.stepper);
        if self.recent_fault() != Some(Fault::StaleCache) {
            environment.catch_up();
        } else if self.rounds_since_fault + 1 == ROUNDS_AFTER_FAULT {
            (0..environment.watches()).for_each(|watch| environment.break_watch(watch));
            environment.catch_up();
        }
        if let Some(seeds) = &self.seeds {
            let is_redrawn = self.saboteur.state.lock().witnessed.is_some() && seeds[0] != seeds[1];
            if is_redrawn && !std::mem::replace(&mut self.has_lost_time, true) {
                environment.clock.origin_ms.fetch_add(LOST_MS, Ordering::Relaxed);
            }
            let seed = &seeds[usize::from(is_redrawn)];
            *environment.clock.seed.lock() = Sha256::digest(format!("{seed} {}", self.harness.title(parent))).into();
        }
        tokio::select! {
            biased;
            log = stepper.pass(&stepper.workers[parent.0], &parent.1, &self.saboteur) => return log,
            () = self.saboteur.crashed.raised() => {}
        }
        let log = stepper.take_log();
        self.harness.stepper = stepper.restarted().await;
        log
    }

    pub async fn settle(&mut self) -> Result<Stage> {
        let most_objects = self.harness.environment.cluster().all().len() + MAX_NEW_OBJECTS;
        let mut rounds = vec![];
        loop {
            let mut written = vec![];
            let progressed = self.round(&mut written).await?;
            rounds.push(written);
            if self.case.settings.passes.is_some_and(|passes| rounds.len() >= passes.get()) {
                break;
            } else if !progressed && !self.make_ready() {
                self.check_clock().await?;
                break;
            } else if rounds.len() >= MAX_ROUNDS || self.harness.environment.cluster().all().len() > most_objects {
                return Err(unrest(&rounds));
            }
            if let Some(old) = rounds.len().checked_sub(RECENT_ROUNDS + 1) {
                rounds[old].clear();
            }
        }
        self.stage.objects = std::mem::take(&mut self.touched).objects(&self.harness.environment.cluster());
        self.stage.admission = std::mem::take(&mut self.harness.admitted);
        Ok(std::mem::take(&mut self.stage))
    }

    /// One pass over each parent. Returns whether another round could go differently.
    async fn round(&mut self, written: &mut Vec<Written>) -> Result<bool> {
        let (environment, mut progressed) = (self.harness.environment.clone(), false);
        self.stage.parents.clear();
        for parent in self.harness.parents() {
            let state = |harness: &Harness| (environment.cluster().revision(), harness.guest.unused());
            let before = state(&self.harness);
            let mut log = self.pass(&parent).await;
            self.note(parent, &log)?;
            progressed |= log.verdict != Some(Verdict::Paused) && (log.has_news || state(&self.harness) != before);
            written.append(&mut log.written);
        }
        let collected = environment.cluster_mut().collect_garbage();
        self.stage.writes.extend(collected.iter().map(|id| format!("garbage-collect {}", describe(id))));
        let follows_fault = self.recent_fault().is_some();
        self.rounds_since_fault += usize::from(follows_fault);
        Ok(progressed || follows_fault || !collected.is_empty())
    }

    fn note(&mut self, parent: (usize, Key), log: &PassLog) -> Result<()> {
        let (title, mut timer) = (self.harness.title(&parent), None);
        let managed = self.harness.controllers[parent.0].spec.status_owner() == StatusOwner::Managed;
        if let Some(call) = &log.call {
            self.harness.accept(&parent, call)?;
            self.harness.environment.clock.change_seed();
            for Exchange { method, url, request_body, .. } in &call.http {
                let line = format!("{method} {url} {}", String::from_utf8_lossy(&request_body.0));
                add_once(&mut self.stage.requests, line.trim_end().into());
            }
            timer = call.response.as_ref().and_then(|response| response.requeue_after_ms);
            self.responses.extend(call.response.clone().map(|response| (parent.clone(), response)));
            self.idle.remove(&parent);
            self.idle.extend((call.is_idle && timer.is_none() && call.http.is_empty()).then_some(parent));
        }
        for written in &log.written {
            match self.touched.note(written, managed) {
                Some(line) if written.record.changed() => self.stage.writes.push(line),
                Some(line) => add_once(&mut self.stage.writes, line),
                None => {}
            }
        }
        for Event { warning, reason, message } in &log.events {
            let level = if *warning { "Warning" } else { "Normal" };
            self.stage.events.push(format!("{title}: {level} {reason}: {message}"));
        }
        for field in &log.dropped_status {
            let message = format!("the server dropped status.{field}; add it to the schema in the CRD");
            self.stage.events.push(format!("{title}: Warning StatusNotStored: {message}"));
        }
        let verdict = match &log.verdict {
            None => return Ok(()),
            Some(Verdict::Ready) => "Ready".into(),
            Some(Verdict::Paused) => "Paused".into(),
            Some(Verdict::Reconciling(problem)) => format!("Reconciling ({problem})"),
            Some(Verdict::Stalled(problem)) => format!("Stalled ({problem})"),
        };
        let timer =
            timer.map(|ms| format!("; again in {}", humantime::format_duration(Duration::from_millis(ms.into()))));
        self.stage.parents.insert(title, verdict + &timer.unwrap_or_default());
        Ok(())
    }

    /// The clock stands still in a case, which would hide a child that holds the time of its pass.
    async fn check_clock(&self) -> Result<()> {
        let origin_ms = &self.harness.environment.clock.origin_ms;
        let now_ms = origin_ms.load(Ordering::Relaxed);
        origin_ms.store(now_ms.saturating_add(1000), Ordering::Relaxed);
        for parent in self.idle.iter().filter(|_| self.seeds.is_none()) {
            let Some((subject, evaluation)) = self.harness.peek(parent).await else { continue };
            let plan = evaluation.plan.ok().filter(|_| subject.phase == Phase::Active && !subject.parent.marks.paused);
            if let Some(write) = plan.unwrap_or_default().children.first() {
                bail!(
                    "the plugin never settles: a second later, with nothing else changed, {} would {}",
                    self.harness.title(parent),
                    name_write(write, &write.key)
                );
            }
        }
        origin_ms.store(now_ms, Ordering::Relaxed);
        Ok(())
    }

    /// Brings up the plugin's workloads, except those whose status the case or the plugin itself sets.
    fn make_ready(&mut self) -> bool {
        let Harness { environment, controllers, scripted, .. } = &mut self.harness;
        let mut cluster = environment.cluster_mut();
        // Expected results rest on a namesake staying as it is. Under faults it must be as the one that it replaces.
        let is_same = |then: &Object, now: &Object| {
            then.generation == now.generation && (self.seeds.is_none() || then.uid == now.uid)
        };
        let is_ours_to_set = |(id, object): &(&Id, &Arc<Object>)| {
            self.case.settings.auto_ready != Some(false)
                && !object.terminating
                && !scripted.get(id).is_some_and(|then| is_same(then, object))
                && controllers.iter().all(|controller| {
                    object.label(PLUGIN_LABEL) == Some(&controller.identity.plugin)
                        && (controller.parent.name != id.0 || controller.spec.status_owner() == StatusOwner::None)
                })
        };
        let (now, before) = (timestamp(cluster.now_ms), cluster.revision());
        let status = |(id, object): (&Id, &Arc<Object>)| {
            Some((id.clone(), object.clone(), healthy_status(&id.0, object, &now)?))
        };
        for (id, object, status) in cluster.all().filter(is_ours_to_set).filter_map(status).collect::<Vec<_>>() {
            // Built-in kinds have no schema here that could refuse it.
            let _ = cluster.merge(&id, "kube-controller-manager", &serde_json::json!({"status": status}));
            scripted.insert(id, object);
        }
        cluster.revision() != before
    }
}
