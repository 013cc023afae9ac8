//! Turns one response into a plan.

mod guards;
mod pruning;
mod rolling;
mod runs;
mod waves;

use super::{Observed, Plan, Situation, prune::Unsettled};
use crate::{
    access::{
        controller::{ChildKind, ResolvedController},
        lookup::not_served,
    },
    api::{
        failure::{Class, Failure},
        request::Method,
    },
    k8s::{health::Health, json, kind::Kind, object::Object, quirks, quota::Usage},
    pass::{
        desired::{Desired, Listed, check_response_options, invalid},
        jobs::JobRuns,
        status,
        write::{Action, Write},
    },
    spec::{
        contract::{Child, Outcome, Phase, Problem, Response, Verb},
        limits,
        manifest::StatusOwner,
    },
};
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

/// Creates by `generateName`, and deletes, in one pass. The rest follow in the next.
const BURST: usize = 500;

/// Checks the whole response before it plans anything: an error means that nothing is written.
pub fn plan(
    controller: &ResolvedController,
    situation: &Situation,
    response: &Response,
    observed: &impl Observed,
) -> Result<Plan, Problem> {
    check_response_options(response.options.as_deref())?;
    let mut planner = Planner {
        controller,
        situation,
        observed,
        listed: HashSet::new(),
        unsettled: Unsettled::default(),
        promised: HashMap::new(),
        stored_runs: controller.job_runs(situation.parent),
        runs: situation.runs.clone(),
        listed_runs: HashSet::new(),
        plan: Plan {
            outcome: limits::tidy_outcome(&response.outcome),
            status: parse_status(controller, response.status.as_deref())?,
            events: response.events.iter().map(limits::tidy_event).collect(),
            requeue_after: response.requeue_after_ms.map(|ms| Duration::from_millis(ms.into())),
            failed_read: situation.failed_read.clone(),
            is_finalizing: situation.phase != Phase::Active,
            ..Plan::default()
        },
    };
    let mut desired = response.children.as_deref().map(|children| planner.parse_children(children)).transpose()?;
    planner.other_writes(response)?;

    let concluding =
        situation.phase != Phase::Active && response.outcome == Outcome::Done && situation.failed_read.is_none();
    if situation.orphaning {
        planner.plan.finished = concluding;
        return Ok(planner.plan);
    }
    if desired.as_ref().is_some_and(|desired| planner.report_lost_guards(desired)) {
        (desired, planner.plan.status, planner.plan.writes) = (None, None, vec![]);
    }
    match &mut desired {
        Some(desired) => {
            planner.roll(desired)?;
            planner.waves(desired);
        }
        None => planner.keep_all(),
    }
    planner.share_quota();
    planner.record_runs(desired.is_some());
    if situation.failed_read.is_none() && !planner.plan.awaits_teardown {
        let cleared = planner.prune(concluding);
        if concluding && cleared {
            planner.conclude();
        }
    }
    Ok(planner.plan)
}

fn parse_status(controller: &ResolvedController, status: Option<&str>) -> Result<Option<Value>, Problem> {
    let Some(status) = status else { return Ok(None) };
    if controller.spec.status_owner() == StatusOwner::None {
        return Err(invalid("a status was returned, but the manifest's status is \"none\"".into()));
    }
    let mut status = json::parse_object(status).map_err(|why| invalid(format!("the status {why}")))?;
    json::drop_nulls(&mut status);
    limits::check_conditions(&status)?;
    if controller.spec.status_owner() == StatusOwner::Managed {
        status::tidy_conditions(&mut status);
    }
    Ok(Some(status))
}

struct Planner<'a, O> {
    controller: &'a ResolvedController,
    situation: &'a Situation<'a>,
    observed: &'a O,
    /// UIDs of the children that the response keeps.
    listed: HashSet<&'a str>,
    unsettled: Unsettled,
    /// By namespace, the quota that successors of terminating children will take.
    promised: HashMap<Arc<str>, Usage>,
    stored_runs: JobRuns,
    runs: JobRuns,
    listed_runs: HashSet<String>,
    plan: Plan,
}

impl<'a, O: Observed> Planner<'a, O> {
    fn owned(&self) -> impl Iterator<Item = (&'a ChildKind, &'a Arc<Object>)> + use<'a, O> {
        let observed = self.observed;
        let kinds = self.controller.children.iter().enumerate();
        kinds.flat_map(move |(index, kind)| observed.children(index).iter().map(move |child| (kind, child)))
    }

    fn parse_children(&mut self, children: &[Child]) -> Result<Vec<Desired<'a>>, Problem> {
        let parent = self.situation.parent;
        let selectors: Vec<_> = self
            .controller
            .children
            .iter()
            .filter_map(|kind| Some((kind, self.controller.adoption_selector(parent, kind)?)))
            .collect();
        let mut named = HashSet::new();
        let mut parsed = Vec::with_capacity(children.len());
        for (index, child) in children.iter().enumerate() {
            let mut desired = match self.controller.parse_child(parent, index, child)? {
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
            desired.options.during_teardown &= self.situation.phase == Phase::Deleting && desired.creates();
            // Or a guest that let a finished Job go would ask for it again.
            desired.options.run_once |= desired.options.during_teardown && quirks::runs_to_completion(kind);
            if !desired.generated && !named.insert((kind, desired.key.clone())) {
                return Err(invalid(format!("{} {} is listed twice", kind.kind, desired.key)));
            }
            // It would be released at once and created again, for ever.
            let selector = selectors.iter().find(|(adopted, _)| std::ptr::eq(*adopted, desired.kind));
            if let Some((_, selector)) = selector.filter(|_| desired.creates())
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
        Self::check_guards(&parsed)?;
        Ok(parsed)
    }

    fn other_writes(&mut self, response: &Response) -> Result<(), Problem> {
        let mut applied = HashSet::new();
        for write in &response.writes {
            let target = self.controller.target(self.situation.parent, write)?;
            if write.verb == Verb::Apply
                && !applied.insert((target.kind.clone(), target.key.clone(), &write.subresource))
            {
                return Err(invalid(format!(
                    "two applies to {} {} would erase each other",
                    target.kind.name.kind, target.key
                )));
            }
            let planned = self.controller.plan_write(write, &target, self.observed, self.situation.rewrites)?;
            // A failed read is no better ground for this delete than for pruning.
            self.plan
                .writes
                .extend(planned.filter(|write| write.method != Method::Delete || self.situation.failed_read.is_none()));
        }
        Ok(())
    }

    fn note_health(&mut self, kind: &Kind, child: &Object) -> bool {
        let health = Health::at(&kind.name, child, self.situation.now_ms);
        let healthy = health == Health::Healthy;
        if !healthy {
            self.plan.lagging.push((format!("{} {}", kind.name.kind, child.key.name), health));
            let fails_in = Health::fails_in(&kind.name, child, self.situation.now_ms);
            self.plan.requeue_after = self.plan.requeue_after.into_iter().chain(fails_in).min();
        }
        healthy
    }

    fn is_managed(&self) -> bool {
        self.controller.spec.status_owner() == StatusOwner::Managed
    }

    /// A terminating child that something waits for.
    fn note_deletion(&mut self, kind: &Arc<Kind>, child: &Arc<Object>) {
        self.note_health(kind, child);
        let grace = child.tree_at("metadata.deletionGracePeriodSeconds");
        if !child.finalizers.is_empty() && json::is_zero(&grace) {
            let why = format!("is being deleted, and is held by {}", child.finalizers.join(", "));
            self.plan.failures.push(Write::delete(Action::Delete, kind, child).failure(Class::Held, "Held", &why));
        }
    }
}
