//! Turns one response into a plan.

use super::{
    charter::{Charter, ChildKind},
    child,
    contract::{Child, Event, Outcome, Phase, Problem, Response, Update, Verb},
    desired::{Desired, Listed, check_options, invalid},
    failure::{Class, Failure},
    health::Health,
    jobs::{self, JobRuns, Run},
    json,
    kind::Kind,
    limits,
    lookup::not_served,
    manifest::StatusOwner,
    object::{Key, Object},
    prune::Unsettled,
    quirks,
    quota::Usage,
    rewrites::Rewrites,
    status,
    verdict::Lagging,
    write::{Action, Method, Write},
};
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

/// Creates by `generateName`, and deletes, in one pass. The rest follow in the next.
const BURST: usize = 500;

/// The state that the guest was shown, or could have been.
pub trait Observed {
    /// The parent's children of the charter's child kind at this index, sorted by key.
    fn children(&self, kind: usize) -> &[Arc<Object>];
    /// Whatever holds a name that is not one of those children's, if the host knows of it.
    fn occupant(&self, kind: &ChildKind, key: &Key) -> Option<Arc<Object>>;
    /// The target of one of the response's other writes.
    fn target(&self, kind: &Kind, key: &Key) -> Option<Arc<Object>>;
}

pub struct Situation<'a> {
    pub parent: &'a Arc<Object>,
    pub phase: Phase,
    /// The parent is being deleted with its children left in place.
    pub orphaning: bool,
    /// A read that failed, so that the response may lack children it should have.
    pub failed_read: Option<Problem>,
    pub rewrites: &'a Rewrites,
    /// Jobs with a TTL as they were when they were seen to be deleted.
    pub departed: &'a HashMap<Key, Arc<Object>>,
    pub now_ms: u64,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// The lowest wave that has work to do, in list order, and changes of marks in any wave.
    pub children: Vec<Write>,
    /// Deletes and releases. See [`Plan::take_prune`].
    pub prune: Vec<Write>,
    pub writes: Vec<Write>,
    /// Brings the parent's record of its Jobs up to date.
    pub job_runs: Option<Write>,
    /// The record accounts for every departed Job, or will once it is written.
    pub has_seen_departed: bool,
    /// Writes that wait for a later pass.
    pub deferred: Vec<Write>,
    /// Children that cannot be written at all.
    pub failures: Vec<Failure>,
    /// Children that are not healthy and get no write in this pass.
    pub lagging: Vec<Lagging>,
    pub failed_read: Option<Problem>,
    pub outcome: Outcome,
    pub status: Option<Value>,
    pub events: Vec<Event>,
    pub requeue_after: Option<Duration>,
    /// The finalizer may go once these writes succeed.
    pub finished: bool,
}

/// Checks the whole response before it plans anything: an error means that nothing is written.
pub fn plan(
    charter: &Charter,
    situation: &Situation,
    response: &Response,
    observed: &impl Observed,
) -> Result<Plan, Problem> {
    check_options(response.options.as_deref(), "the response's")?;
    let mut planner = Planner {
        charter,
        situation,
        observed,
        listed: HashSet::new(),
        unsettled: Unsettled::default(),
        promised: HashMap::new(),
        stored_runs: charter.job_runs(situation.parent),
        runs: JobRuns::default(),
        plan: Plan {
            outcome: limits::tidy_outcome(&response.outcome),
            status: parse_status(charter, response.status.as_deref())?,
            events: response.events.iter().map(limits::tidy_event).collect(),
            requeue_after: response.requeue_after_ms.map(|ms| Duration::from_millis(ms.into())),
            failed_read: situation.failed_read.clone(),
            ..Plan::default()
        },
    };
    let desired = response.children.as_deref().map(|children| planner.parse_children(children)).transpose()?;
    planner.other_writes(response)?;

    let concluding =
        situation.phase != Phase::Active && response.outcome == Outcome::Done && situation.failed_read.is_none();
    if situation.orphaning {
        planner.plan.finished = concluding;
        return Ok(planner.plan);
    }
    match &desired {
        Some(desired) => planner.waves(desired),
        None => planner.keep_all(),
    }
    planner.share_quota();
    if situation.failed_read.is_none() {
        if situation.phase == Phase::Detached || (situation.phase == Phase::Active && desired.is_some()) {
            let runs = std::mem::take(&mut planner.runs);
            planner.plan.job_runs = charter.record_job_runs(situation.parent, &planner.stored_runs, runs);
            planner.plan.has_seen_departed = true;
        }
        let cleared = planner.prune(concluding);
        if concluding && cleared {
            planner.conclude();
        }
    }
    Ok(planner.plan)
}

fn parse_status(charter: &Charter, status: Option<&str>) -> Result<Option<Value>, Problem> {
    let Some(status) = status else { return Ok(None) };
    if charter.spec.status_owner() == StatusOwner::None {
        return Err(invalid("a status was returned, but the manifest's status is \"none\"".into()));
    }
    let mut status = json::parse_object(status).map_err(|why| invalid(format!("the status {why}")))?;
    json::drop_nulls(&mut status);
    limits::check_conditions(&status)?;
    if charter.spec.status_owner() == StatusOwner::Managed {
        status::tidy_conditions(&mut status);
    }
    Ok(Some(status))
}

struct Planner<'a, O> {
    charter: &'a Charter,
    situation: &'a Situation<'a>,
    observed: &'a O,
    /// UIDs of the children that the response keeps.
    listed: HashSet<&'a str>,
    unsettled: Unsettled,
    /// By namespace, the quota that successors of terminating children will take.
    promised: HashMap<Arc<str>, Usage>,
    stored_runs: JobRuns,
    runs: JobRuns,
    plan: Plan,
}

impl<'a, O: Observed> Planner<'a, O> {
    fn owned(&self) -> impl Iterator<Item = (&'a ChildKind, &'a Arc<Object>)> + use<'a, O> {
        let observed = self.observed;
        let kinds = self.charter.children.iter().enumerate();
        kinds.flat_map(move |(index, kind)| observed.children(index).iter().map(move |child| (kind, child)))
    }

    fn existing(&self, desired: &Desired) -> Option<&'a Arc<Object>> {
        let index = self.charter.children.iter().position(|kind| std::ptr::eq(kind, desired.kind))?;
        let children = self.observed.children(index);
        let found = children.binary_search_by(|child| child.key.cmp(&desired.key)).ok();
        found.filter(|_| !desired.generated).map(|found| &children[found])
    }

    fn parse_children(&mut self, children: &[Child]) -> Result<Vec<Desired<'a>>, Problem> {
        let parent = self.situation.parent;
        let selectors: Vec<_> = self
            .charter
            .children
            .iter()
            .filter_map(|kind| Some((kind, self.charter.adoption_selector(parent, kind)?)))
            .collect();
        let mut named = HashSet::new();
        let mut parsed = Vec::with_capacity(children.len());
        for (index, child) in children.iter().enumerate() {
            let desired = match self.charter.parse_child(parent, index, child)? {
                Listed::Child(desired) => desired,
                Listed::NotServed { kind, key, optional } => {
                    if !optional && self.situation.phase == Phase::Active {
                        let Problem { reason, message } = not_served(&kind);
                        self.unsettled.missing();
                        self.plan.failures.push(Failure {
                            class: Class::NotServed,
                            kind,
                            key,
                            verb: Verb::Create,
                            reason,
                            message,
                        });
                    }
                    continue;
                }
            };
            let kind = &desired.kind.kind.name;
            if !desired.generated && !named.insert((kind, desired.key.clone())) {
                return Err(invalid(format!("{} {} is listed twice", kind.kind, desired.key)));
            }
            // It would be released at once and created again, for ever.
            let selector = selectors.iter().find(|(adopted, _)| std::ptr::eq(*adopted, desired.kind));
            if let Some((_, selector)) = selector.filter(|_| !matches!(desired.update, Update::Keep | Update::Merge))
                && !selector.matches(|key| desired.content["metadata"]["labels"][key].as_str())
            {
                return Err(invalid(format!(
                    "the labels of {} {} do not match the parent's selector",
                    kind.kind, desired.key
                )));
            }
            parsed.push(desired);
        }
        parsed.sort_by_key(|desired| desired.wave);
        Ok(parsed)
    }

    fn other_writes(&mut self, response: &Response) -> Result<(), Problem> {
        let mut applied = HashSet::new();
        for write in &response.writes {
            let target = self.charter.target(self.situation.parent, write)?;
            if write.verb == Verb::Apply
                && !applied.insert((target.kind.clone(), target.key.clone(), &write.subresource))
            {
                return Err(invalid(format!(
                    "two applies to {} {} would erase each other",
                    target.kind.name.kind, target.key
                )));
            }
            let planned = self.charter.plan_write(write, &target, self.observed, self.situation.rewrites)?;
            // A failed read is no better ground for this delete than for pruning.
            self.plan
                .writes
                .extend(planned.filter(|write| write.method != Method::Delete || self.situation.failed_read.is_none()));
        }
        Ok(())
    }

    fn note_health(&mut self, kind: &Kind, child: &Object) -> bool {
        let health = Health::of(&kind.name, child);
        let healthy = health == Health::Healthy;
        if !healthy {
            self.plan.lagging.push((format!("{} {}", kind.name.kind, child.key.name), health));
        }
        healthy
    }

    fn is_managed(&self) -> bool {
        self.charter.spec.status_owner() == StatusOwner::Managed
    }

    fn keep_all(&mut self) {
        for (kind, child) in self.owned() {
            self.listed.insert(&child.uid);
            if self.is_managed() && self.situation.phase == Phase::Active {
                self.note_health(&kind.kind, child);
            }
        }
    }

    fn waves(&mut self, desired: &[Desired]) {
        let last_wave = desired.last().map(|desired| desired.wave);
        // A required kind that is missing may belong to any wave, so it holds back all but the first.
        let mut settled = self.plan.failures.is_empty();
        let mut open = true;
        let mut generated = 0;
        for wave in desired.chunk_by(|a, b| a.wave == b.wave) {
            let health_matters = self.is_managed() || Some(wave[0].wave) != last_wave;
            for desired in wave {
                match self.step(desired, health_matters) {
                    Step::Settled => continue,
                    Step::Unhealthy => {}
                    Step::Missing => self.unsettled.missing(),
                    Step::Outdated => self.unsettled.outdated(&desired.key.namespace),
                    Step::Write(write) => {
                        generated += usize::from(write.action == Action::Generate);
                        // Marks never wait: a parent may be deleted at any time, and they say what must outlive it.
                        let now = write.action == Action::Mark
                            || (open && (write.action != Action::Generate || generated <= BURST));
                        match write.action {
                            Action::Create | Action::Generate if !now => self.unsettled.missing(),
                            Action::Recreate if now => self.unsettled.missing(),
                            // After a change of marks alone, the real write is still to come.
                            action if !now || action == Action::Mark => self.unsettled.outdated(&write.key.namespace),
                            _ => {}
                        }
                        if now { &mut self.plan.children } else { &mut self.plan.deferred }.push(*write);
                    }
                }
                settled = false;
            }
            open = settled;
        }
    }

    fn step(&mut self, desired: &Desired, health_matters: bool) -> Step {
        let (owner, kind) = (self.charter.owner(self.situation.parent), &desired.kind.kind);
        let creates = !matches!(desired.update, Update::Keep | Update::Merge);
        let existing = self.existing(desired);
        self.listed.extend(existing.map(|live| &*live.uid));
        if let Some(step) = self.account_for_run(desired, existing, creates) {
            return step;
        }
        let Some(live) = existing else {
            if self.situation.phase != Phase::Active || !creates {
                return Step::Settled;
            }
            let holder = if desired.generated { None } else { self.observed.occupant(desired.kind, &desired.key) };
            if let Some(holder) = holder {
                self.plan.failures.push(Failure::conflict(&kind.name, &holder));
                return Step::Missing;
            }
            return child::create(owner, desired).map_or(Step::Settled, |write| Step::Write(write.into()));
        };
        if live.terminating {
            if !creates || self.situation.phase != Phase::Active {
                self.note_health(kind, live);
                return if creates { Step::Outdated } else { Step::Unhealthy };
            }
            self.note_deletion(kind, live);
            let growth = Usage::of(kind, &desired.content).growth_from(&Usage::of(kind, &live.value()));
            let promised = self.promised.entry(live.key.namespace.clone()).or_default();
            *promised = std::mem::take(promised).plus(&growth);
            return Step::Missing;
        }
        // Outside the active phase nothing would take a recreated child's place.
        let allowed = |write: &Write| {
            write.action != Action::Recreate
                || (self.situation.phase == Phase::Active && self.situation.failed_read.is_none())
        };
        match child::update(owner, desired, live, self.situation.rewrites).map(|write| write.filter(allowed)) {
            Ok(Some(write)) if write.action == Action::Recreate && desired.retain => {
                let why = "is retained, so it is not deleted to be created again";
                self.plan.failures.push(write.failure(Class::Invalid, "Retained", why));
                Step::Outdated
            }
            Err(failure) => {
                self.plan.failures.push(*failure);
                Step::Outdated
            }
            Ok(Some(write)) => Step::Write(write.into()),
            Ok(None) if !health_matters || self.note_health(kind, live) => Step::Settled,
            Ok(None) => Step::Unhealthy,
        }
    }

    /// Keeps the record of a Job with a TTL. Returns a step if the Job is gone because it has run.
    fn account_for_run(&mut self, desired: &Desired, live: Option<&Arc<Object>>, creates: bool) -> Option<Step> {
        let (kind, key) = (&desired.kind.kind.name, &desired.key);
        if !quirks::expires(kind) || desired.generated || self.situation.phase != Phase::Active {
            return None;
        }
        let stored = self.stored_runs.get(key).cloned();
        if !creates {
            self.runs.insert(key, stored?);
            return None;
        }
        let run_of = |job: &Object| Run::of(job, || desired.hash());
        if let Some(live) = live.filter(|live| !live.terminating) {
            self.runs.insert(key, run_of(live)?);
            return None;
        }
        // One that went unseen may have finished meanwhile, and running it twice is the greater harm.
        let run = match live.or(self.situation.departed.get(key)) {
            Some(last) => run_of(last).filter(|run| run.state != jobs::State::Started),
            None => stored,
        };
        let run = run.filter(|run| run.has_expired(&desired.hash(), self.situation.now_ms))?;
        let failed = run.state == jobs::State::Failed;
        self.runs.insert(key, run);
        if failed {
            let why = format!(
                "failed, and has expired; change it, or remove the parent's annotation {} to run it again",
                self.charter.job_runs_annotation()
            );
            self.plan.lagging.push((format!("{} {}", kind.kind, key.name), Health::Failed(why)));
        }
        Some(if failed { Step::Unhealthy } else { Step::Settled })
    }

    /// Successors that each fit a quota may not fit it together.
    fn share_quota(&mut self) {
        if self.plan.children.iter().all(|write| write.action != Action::Recreate) {
            return;
        }
        let (recreates, others): (Vec<_>, Vec<_>) =
            self.plan.children.iter_mut().partition(|write| write.action == Action::Recreate);
        for write in others.into_iter().filter(|write| write.creates()).chain(recreates) {
            let promised = self.promised.entry(write.key.namespace.clone()).or_default();
            let before = write.before.as_ref().map(|old| Usage::of(&write.kind, &old.value())).unwrap_or_default();
            let growth = Usage::of(&write.kind, write.replacement.as_ref().unwrap_or(&write.body)).growth_from(&before);
            write.promised = promised.among(&growth);
            *promised = std::mem::take(promised).plus(&growth);
        }
    }

    /// A terminating child that something waits for.
    fn note_deletion(&mut self, kind: &Arc<Kind>, child: &Arc<Object>) {
        self.note_health(kind, child);
        let grace = json::raw::tree_at(&child.json, "metadata.deletionGracePeriodSeconds");
        if !child.finalizers.is_empty() && json::is_zero(&grace) {
            let why = format!("is being deleted, and is held by {}", child.finalizers.join(", "));
            self.plan.failures.push(Write::delete(Action::Delete, kind, child).failure(Class::Held, "Held", &why));
        }
    }

    /// Plans the deletes, highest wave first. Returns whether nothing is left to delete.
    fn prune(&mut self, concluding: bool) -> bool {
        // The garbage collector will not remove a child that has no owner reference.
        let collecting = concluding && self.situation.phase == Phase::Deleting;
        // A child whose marks are about to change may be about to be retained.
        let marking = self.plan.children.iter().filter(|write| write.action == Action::Mark);
        let marking: HashSet<_> = marking.filter_map(|write| Some(&write.before.as_ref()?.uid)).collect();
        let doomed = |child: &Object| {
            !child.marks.retain
                && !marking.contains(&child.uid)
                && (!self.listed.contains(&*child.uid) || (collecting && child.controller.is_none()))
        };
        let doomed: Vec<_> = self.owned().filter(|(_, child)| doomed(child)).collect();
        let Some(top) = doomed.iter().map(|(_, child)| child.marks.wave).max() else { return true };
        let uids: HashSet<_> = doomed.iter().map(|(_, child)| &child.uid).collect();
        let spared = |write: &Write| write.before.as_ref().is_none_or(|before| !uids.contains(&before.uid));
        self.plan.children.retain(spared);
        self.plan.deferred.retain(spared);
        if concluding {
            self.unsettled = Unsettled::default();
        }
        let bottom = doomed.iter().filter(|(_, child)| !child.terminating).map(|(_, child)| child.marks.wave).min();
        for (kind, child) in doomed {
            if child.terminating {
                if self.situation.phase != Phase::Active || bottom.is_some_and(|wave| wave < child.marks.wave) {
                    self.note_deletion(&kind.kind, child);
                }
                continue;
            }
            let now = child.marks.wave == top
                && self.plan.prune.len() < BURST
                && !self.unsettled.holds_back(&child.key.namespace);
            if now { &mut self.plan.prune } else { &mut self.plan.deferred }.push(Write::delete(
                Action::Delete,
                &kind.kind,
                child,
            ));
        }
        false
    }

    /// The last pass for this parent. Retained children keep their marks, for a later parent to find.
    fn conclude(&mut self) {
        self.plan.deferred.clear();
        // A child that is to be retained must lose its owner reference before the parent can go.
        if self.plan.children.iter().any(|write| write.action == Action::Mark) {
            return;
        }
        self.plan.finished = true;
        if self.situation.phase == Phase::Deleting {
            return;
        }
        let parent = self.situation.parent;
        self.plan.children.clear();
        for (kind, child) in self.owned().filter(|(_, child)| !child.marks.retain) {
            let patch = self.charter.owner(parent).release_patch(child);
            self.plan.prune.push(Write::to(Action::Release, &kind.kind, child, Method::MergePatch, patch));
        }
        if self.situation.phase == Phase::Detached {
            let applies_to_parent = |write: &Write| {
                write.method == Method::Apply && write.before.as_ref().is_some_and(|target| target.uid == parent.uid)
            };
            self.plan.writes.retain(|write| !applies_to_parent(write));
            self.plan.writes.extend(self.charter.withdraw(parent));
        }
    }
}

enum Step {
    Settled,
    Unhealthy,
    /// It needs a create that cannot be made yet.
    Missing,
    /// It needs a change that cannot be made.
    Outdated,
    Write(Box<Write>),
}
