//! The steps of a pass that come before and after the guest's call, in the live order.

use super::cluster::{Cluster, Record};
use crate::controller::reconciler::ObservedChildren;
use std::sync::Arc;
use windlass_core::{
    access::controller::{ChildKind, ResolvedController},
    api::failure::{Class, Failure},
    k8s::{
        health::{Health, Lagging},
        json,
        key::Key,
        object::Object,
    },
    pass::{
        plan::{Plan, verdict},
        status::{Report, Verdict},
        write::{Action, Write},
    },
    spec::{
        contract::{Event, Phase, Problem},
        manifest::StatusOwner,
    },
};

pub struct Pass {
    pub controller: Arc<ResolvedController>,
    pub parent: Arc<Object>,
    pub phase: Phase,
    pub observed: ObservedChildren,
}

pub struct Ending {
    pub verdict: Verdict,
    pub failures: Vec<Failure>,
    pub events: Vec<Event>,
}

impl Pass {
    /// `None` for an object that is gone, or is none of this controller's business.
    pub fn look(
        cluster: &Cluster,
        controller: &Arc<ResolvedController>,
        key: &Key,
        uninstalling: bool,
    ) -> Option<Self> {
        let parent = cluster.get(&(controller.parent.name.clone(), key.clone()))?.clone();
        let owned = |kind: &ChildKind| {
            cluster.of_kind(&kind.kind.name).filter(|child| controller.owns(&parent, kind, child)).cloned().collect()
        };
        let observed: ObservedChildren = controller.children.iter().map(owned).collect();
        let phase =
            controller.phase(&parent, || observed.iter().flatten().any(|child| !child.marks.retain), uninstalling)?;
        Some(Self { controller: controller.clone(), parent, phase, observed })
    }

    pub fn is_orphaning(&self) -> bool {
        self.parent.terminating && self.parent.has_finalizer("orphan")
    }

    /// Sets the finalizer, adopts and releases, and then looks again.
    pub fn claim(self, cluster: &mut Cluster) -> Option<Self> {
        let Self { controller, parent, phase, .. } = &self;
        let finalizer = controller.set_finalizer(parent, controller.wants_finalizer());
        let mut writes: Vec<_> = finalizer.filter(|_| *phase == Phase::Active).into_iter().collect();
        for (kind, owned) in controller.children.iter().zip(&self.observed).filter(|_| !self.is_orphaning()) {
            let selector = controller.adoption_selector(parent, kind);
            let candidates: Vec<_> =
                if selector.is_some() { cluster.of_kind(&kind.kind.name).collect() } else { owned.iter().collect() };
            let claim = |object| controller.claim(parent, *phase, kind, selector.as_ref(), object);
            writes.extend(candidates.into_iter().filter_map(claim));
        }
        if writes.is_empty() {
            return Some(self);
        }
        self.send(cluster, writes);
        Self::look(cluster, controller, &parent.key, *phase == Phase::Uninstalling)
    }

    pub fn carry_out(&self, cluster: &mut Cluster, mut plan: Plan) -> Ending {
        let mut failures = std::mem::take(&mut plan.failures);
        let first = cluster.journal.len();
        failures.extend(self.send(cluster, std::mem::take(&mut plan.children)));
        let managed = self.controller.spec.status_owner() == StatusOwner::Managed;
        let written: Vec<_> = cluster.journal[first..].iter().filter(|_| managed).filter_map(lagging).collect();

        let prune = plan.take_prune(&failures);
        failures.extend(self.send(cluster, prune));
        failures.extend(self.send(cluster, std::mem::take(&mut plan.writes)));
        failures.extend(self.send(cluster, plan.job_runs.take()));
        failures.retain(|failure| failure.class != Class::Held);

        let verdict = match plan.verdict(&failures, &written) {
            Verdict::Ready if self.phase != Phase::Active => {
                Verdict::Reconciling(Problem::new("Finalizing", "Cleaning up"))
            }
            verdict => verdict,
        };
        let finished = plan.finished && failures.is_empty();
        plan.events.retain(|event| event.warning || failures.is_empty());
        let mut ending = Ending { verdict, failures, events: plan.events };
        if !(finished && managed) {
            self.write_status(cluster, plan.status.as_ref(), &mut ending);
        }
        let release =
            self.current(cluster).filter(|_| finished).and_then(|now| self.controller.set_finalizer(&now, false));
        ending.failures.extend(self.send(cluster, release));
        ending
    }

    fn write_status(&self, cluster: &mut Cluster, status: Option<&serde_json::Value>, ending: &mut Ending) {
        let generation = self.parent.generation;
        let Some(parent) = self.current(cluster).filter(|parent| parent.generation == generation) else { return };
        let report = Report { status, verdict: &ending.verdict, generation, now_ms: cluster.now_ms };
        let Some(sent) = self.controller.next_status(&parent, &report) else { return };
        let refused = self.send(cluster, [self.controller.status_write(&parent, &sent)]);
        if let Some(verdict) = verdict::of_failures(&refused) {
            ending.verdict = verdict;
            return ending.failures.extend(refused);
        }
        let stored = self.current(cluster).map(|parent| parent.value()).unwrap_or_default();
        for (field, _) in json::members(&sent).filter(|(field, _)| stored["status"].get(field).is_none()) {
            let message = format!("the server dropped status.{field}; add it to the schema in the CRD");
            ending.events.push(Event { warning: true, reason: "StatusNotStored".into(), message });
        }
    }

    fn current(&self, cluster: &Cluster) -> Option<Arc<Object>> {
        cluster.get(&(self.controller.parent.name.clone(), self.parent.key.clone())).cloned()
    }

    fn send(&self, cluster: &mut Cluster, writes: impl IntoIterator<Item = Write>) -> Vec<Failure> {
        writes
            .into_iter()
            .filter_map(|write| cluster.write(&self.controller.identity, write).err())
            .map(|failure| *failure)
            .collect()
    }
}

fn lagging(Record { write, after, .. }: &Record) -> Option<Lagging> {
    let health = match after.as_ref().filter(|_| !matches!(write.action, Action::Recreate | Action::Mark)) {
        Some(child) => Health::of(&write.kind.name, child),
        None => Health::Progressing("being updated".into()),
    };
    (health != Health::Healthy).then(|| (format!("{} {}", write.kind.name.kind, write.key.name), health))
}
