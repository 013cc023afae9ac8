//! One pass over a Deployment or a Rollout, as steps that each kind puts together.

use serde::Deserialize;
use windlass_sdk::{
    jiff::Timestamp,
    k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelectorRequirement, ObjectMeta},
    prelude::*,
};

use crate::{
    Fleet, Progress,
    set::{DESIRED_REPLICAS, Fate, MAX_REPLICAS, REVISION, REVISION_HISTORY, ROLLBACK_TO, ReplicaSet, Set},
    spec::{Spec, StrategyKind},
    status::{AVAILABLE, Condition, PROGRESSING, REPLICA_FAILURE, Status},
    template::{self, HASH_LABEL},
};

/// Selects the Pods that are running or may yet run.
pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// The read that the Recreate strategy needs.
pub fn old_pods_kind() -> Kind {
    Kind::new("v1", "Pod").fields(&["/metadata/ownerReferences"])
}

/// How far a rollout has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Moving,
    AwaitingPromotion,
    Complete,
}

pub struct Pass<'a> {
    pub fleet: Fleet,
    pub status: Status,
    pub events: Vec<Event>,
    pub(crate) spec: &'a Spec,
    pub(crate) now: Timestamp,
    kind: &'static str,
    owner: &'a ObjectMeta,
    before: Status,
}

impl<'a> Pass<'a> {
    pub fn new<P: Resource>(parent: &'a P, spec: &'a Spec, status: Status, context: &Context) -> Result<Self> {
        let bounds = spec.bounds().or_stall("InvalidStrategy", "spec.strategy.rollingUpdate")?;
        Ok(Self {
            fleet: Fleet::new(context.children()?, bounds),
            before: status.clone(),
            status,
            events: Vec::new(),
            spec,
            now: context.now(),
            kind: P::KIND,
            owner: parent.meta(),
        })
    }

    /// Makes the current set, if there is one, the latest revision.
    pub fn revise(&mut self) {
        let Some(current) = self.fleet.current else { return };
        let latest = self.fleet.previous().map_or(0, |previous| self.fleet.sets[previous].revision());
        self.fleet.sets[current].raise_revision(latest.saturating_add(1));
        self.fleet.sets[current].min_ready_seconds = self.spec.min_ready_seconds;
    }

    /// Copies the owner's annotations, such as the change cause, to the current set.
    pub fn annotate(&mut self) {
        let Some(current) = self.fleet.current else { return };
        let shared = self.owner.annotations.iter().flatten().filter(|(key, _)| is_shared(key));
        self.fleet.sets[current].annotations.extend(shared.map(|(key, value)| (key.clone(), value.clone())));
    }

    /// Stops the deadline on a pause, and starts it afresh on a resume.
    pub fn note_pause(&mut self) {
        if self.spec.paused && !self.status.is(Progress::TimedOut) {
            self.report(Progress::Paused, format!("{} is paused", self.kind));
        } else if self.status.is(Progress::Paused) {
            self.report(Progress::Resumed, format!("{} is resumed", self.kind));
        }
    }

    /// One step of the RollingUpdate or Recreate strategy, with the status that goes with it.
    pub fn advance(&mut self, context: &Context) -> Result<Stage> {
        let rolling = self.spec.strategy.kind == StrategyKind::RollingUpdate;
        let rescaled = self.fleet.rescaled();
        if rescaled || self.spec.paused {
            if rescaled || self.fleet.drained() {
                self.fleet.scale(rolling);
            }
            self.count();
            return Ok(if rescaled { Stage::Moving } else { self.stage() });
        }
        match (rolling, self.fleet.current) {
            (true, Some(current)) => self.fleet.roll(current),
            (true, None) => {
                self.create_current(if self.fleet.drained() { self.fleet.room_for_current() } else { 0 }, context)?;
            }
            (false, _) => self.recreate(context)?,
        }
        self.count();
        let stage = self.stage();
        self.track(stage);
        Ok(stage)
    }

    fn recreate(&mut self, context: &Context) -> Result<()> {
        let old = self.fleet.old();
        let emptied = old.iter().map(|index| &self.fleet.sets[*index]).all(|set| set.size == 0 && set.drained());
        old.into_iter().for_each(|index| self.fleet.resize(index, 0));
        if emptied && !self.old_pods_remain(context)? {
            match self.fleet.current {
                Some(current) => self.fleet.resize(current, self.spec.replicas),
                None => self.create_current(self.spec.replicas, context)?,
            }
        }
        Ok(())
    }

    /// A set's status does not count terminating Pods, which may still be running.
    fn old_pods_remain(&self, context: &Context) -> Result<bool> {
        #[derive(Deserialize)]
        struct Pod {
            metadata: ObjectMeta,
        }

        let old: Vec<_> = self
            .fleet
            .old()
            .into_iter()
            .filter_map(|index| self.fleet.sets[index].live.metadata.uid.as_ref())
            .collect();
        if old.is_empty() {
            return Ok(false);
        }
        // Leaving the current Pods out keeps their comings and goings from waking the parent.
        let mut selector = self.spec.selector.clone();
        if let Some(hash) = self.fleet.current().and_then(Set::hash) {
            selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
                key: HASH_LABEL.into(),
                operator: "NotIn".into(),
                values: Some(vec![hash.into()]),
            });
        }
        let pods = context.read(Query::<Pod>::of_kind("v1", "Pod").labels(selector).fields(UNFINISHED))?;
        let mut owners = pods.iter().flat_map(|pod| pod.metadata.owner_references.iter().flatten());
        Ok(owners.any(|owner| old.contains(&&owner.uid)))
    }

    /// Adds a set for the spec's template, under a name that is not known to be taken.
    pub fn create_current(&mut self, size: i64, context: &Context) -> Result<()> {
        let rejected = context.rejected_writes()?;
        let refusal = |name: &str| rejected.iter().find(|write| write.kind == ReplicaSet::KIND && write.name == name);
        let owner = self.owner.name.as_deref().unwrap_or_default();
        let seed = format!("{}/{owner}/{}", self.kind, template::digest(&self.spec.template));
        let (name, hash) = loop {
            let hash = template::short_hash(&format!("{seed}/{}", self.status.collision_count));
            let name = set_name(owner, &hash);
            let held = refusal(&name).is_some_and(|write| write.reason == "AlreadyExists");
            if !held && self.fleet.find(|set| set.name() == name).is_none() {
                break (name, hash);
            }
            self.status.collision_count += 1;
        };

        let mut set = Set::planned(name.clone(), &self.spec.template, &hash);
        set.size = size;
        set.note(self.fleet.bounds);
        self.fleet.current = Some(self.fleet.sets.len());
        self.fleet.sets.push(set);
        self.revise();
        self.annotate();
        match refusal(&name) {
            Some(write) => {
                let message = format!("Failed to create new replica set {name:?}: {}", write.message);
                self.events.push(Event::warning(Progress::CreateError.reason(), &message));
                self.report(Progress::CreateError, message);
            }
            None => self.restart_clock(Progress::Created, format!("Created new replica set {name:?}")),
        }
        Ok(())
    }

    /// Sums the sets' counts into the status, and sets the Available condition.
    pub fn count(&mut self) {
        let (fleet, status) = (&self.fleet, &mut self.status);
        status.observed_generation = self.owner.generation.unwrap_or(0);
        status.replicas = fleet.total(|set| set.live.status.replicas);
        status.updated_replicas = fleet.current().map_or(0, |set| set.live.status.replicas);
        status.ready_replicas = fleet.total(|set| set.live.status.ready_replicas);
        status.available_replicas = fleet.total(|set| set.live.status.available_replicas);
        status.unavailable_replicas = (fleet.total(|set| set.size) - status.available_replicas).max(0);
        status.terminating_replicas =
            fleet.sets.iter().filter_map(|set| set.live.status.terminating_replicas).reduce(|a, b| a + b);
        let (state, reason, has) = if status.available_replicas >= fleet.bounds.min_available {
            ("True", "MinimumReplicasAvailable", "has")
        } else {
            ("False", "MinimumReplicasUnavailable", "does not have")
        };
        let message = format!("{} {has} minimum availability.", self.kind);
        status.set(Condition::new(AVAILABLE, state, reason, message, self.now));
    }

    fn stage(&self) -> Stage {
        let counts = [self.status.replicas, self.status.updated_replicas, self.status.available_replicas];
        if counts == [self.spec.replicas; 3] { Stage::Complete } else { Stage::Moving }
    }

    /// Sets the Progressing and ReplicaFailure conditions from the counts.
    pub fn track(&mut self, stage: Stage) {
        let sets = self.fleet.current().into_iter().chain(&self.fleet.sets);
        match sets.filter_map(|set| set.live.status.condition(REPLICA_FAILURE)).next() {
            Some(failure) => {
                self.status.set(Condition { last_update_time: failure.last_transition_time.clone(), ..failure.clone() })
            }
            None => self.status.remove(REPLICA_FAILURE),
        }

        let current = self.fleet.current();
        let subject = match current {
            Some(set) => format!("ReplicaSet {:?}", set.name()),
            None => format!("{} {:?}", self.kind, self.owner.name.as_deref().unwrap_or_default()),
        };
        let exists = current.is_some_and(|set| set.fate != Fate::Create);
        if self.spec.deadline().is_none() {
            return self.status.remove(PROGRESSING);
        } else if self.status.is(Progress::CreateError) && current.is_some() && !exists {
            return;
        } else if exists && (self.status.condition(PROGRESSING).is_none() || self.status.is(Progress::CreateError)) {
            self.report(Progress::Found, format!("Found {subject}"));
        }

        // Pods that fail after a rollout has finished do not start another.
        let finished = self.status.is(Progress::Complete) && self.status.replicas == self.status.updated_replicas;
        let overdue = self.status.time_left(self.spec.deadline(), self.now).is_some_and(|left| left <= 0);
        match stage {
            Stage::Complete => self.report(Progress::Complete, format!("{subject} has successfully progressed.")),
            Stage::AwaitingPromotion => self.report(Progress::AwaitingPromotion, format!("{subject} is ready.")),
            Stage::Moving if finished => {}
            Stage::Moving if self.status.advanced_from(&self.before) || self.status.is(Progress::AwaitingPromotion) => {
                self.restart_clock(Progress::Updated, format!("{subject} is progressing."));
            }
            Stage::Moving if overdue => {
                self.report(Progress::TimedOut, format!("{subject} has timed out progressing."))
            }
            Stage::Moving => {}
        }
    }

    fn report(&mut self, progress: Progress, message: String) {
        if self.spec.deadline().is_some() {
            self.status.set(progress.condition(message, self.now));
        }
    }

    /// Sets the Progressing condition, and gives the rollout its whole deadline again.
    pub fn restart_clock(&mut self, progress: Progress, message: String) {
        if self.spec.deadline().is_some() {
            self.status.renew(progress.condition(message, self.now));
        }
    }
}

/// Whether an annotation travels between an owner and its sets.
pub fn is_shared(key: &str) -> bool {
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    let windlass = key.split_once('/').is_some_and(|(domain, _)| format!(".{domain}").ends_with(".windlass.dev"));
    !windlass && ![last_applied, REVISION, REVISION_HISTORY, DESIRED_REPLICAS, MAX_REPLICAS, ROLLBACK_TO].contains(&key)
}

/// The owner's name, cut to leave room for the hash in a valid name.
fn set_name(owner: &str, hash: &str) -> String {
    let prefix: String = owner.chars().take(252 - hash.len()).collect();
    format!("{}-{hash}", prefix.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_to_a_valid_one() {
        assert_eq!(set_name(&"a".repeat(253), "bcdfghjklm").len(), 253);
        assert!(set_name(&format!("{}.bb", "a".repeat(241)), "bcdfghjklm").ends_with("a-bcdfghjklm"));
    }

    #[test]
    fn bookkeeping_annotations_stay_where_they_are() {
        assert!(is_shared("kubernetes.io/change-cause") && is_shared("notwindlass.dev/x"));
        assert!(!is_shared("windlass.dev/owner") && !is_shared("rollout.windlass.dev/undo") && !is_shared(REVISION));
    }
}
