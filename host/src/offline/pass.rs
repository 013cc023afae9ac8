//! The steps of a pass that come before and after the guest's call, in the live order.

use super::cluster::{Cluster, Record};
use crate::{
    controller::binding::Family,
    plan::{
        Plan,
        charter::{Charter, ChildKind},
        contract::{Event, Phase, Problem},
        failure::{Class, Failure},
        health::Health,
        json,
        manifest::StatusOwner,
        object::{Key, Object},
        status::{Report, Verdict},
        verdict::{self, Lagging},
        write::{Action, Write},
    },
};
use std::sync::Arc;

pub struct Pass {
    pub charter: Arc<Charter>,
    pub parent: Arc<Object>,
    pub phase: Phase,
    pub family: Family,
}

pub struct Ending {
    pub verdict: Verdict,
    pub failures: Vec<Failure>,
    pub events: Vec<Event>,
}

impl Pass {
    /// `None` for an object that is gone, or is none of this controller's business.
    pub fn look(cluster: &Cluster, charter: &Arc<Charter>, key: &Key, uninstalling: bool) -> Option<Self> {
        let parent = cluster.get(&(charter.parent.name.clone(), key.clone()))?.clone();
        let owned = |kind: &ChildKind| {
            cluster.of_kind(&kind.kind.name).filter(|child| charter.owns(&parent, kind, child)).cloned().collect()
        };
        let family: Family = charter.children.iter().map(owned).collect();
        let phase =
            charter.phase(&parent, || family.iter().flatten().any(|child| !child.marks.retain), uninstalling)?;
        Some(Self { charter: charter.clone(), parent, phase, family })
    }

    pub fn is_orphaning(&self) -> bool {
        self.parent.terminating && self.parent.has_finalizer("orphan")
    }

    /// Sets the finalizer, adopts and releases, and then looks again.
    pub fn claim(self, cluster: &mut Cluster) -> Option<Self> {
        let Self { charter, parent, phase, .. } = &self;
        let finalizer = charter.set_finalizer(parent, charter.wants_finalizer());
        let mut writes: Vec<_> = finalizer.filter(|_| *phase == Phase::Active).into_iter().collect();
        for (kind, owned) in charter.children.iter().zip(&self.family).filter(|_| !self.is_orphaning()) {
            let selector = charter.adoption_selector(parent, kind);
            let candidates: Vec<_> =
                if selector.is_some() { cluster.of_kind(&kind.kind.name).collect() } else { owned.iter().collect() };
            let claim = |object| charter.claim(parent, *phase, kind, selector.as_ref(), object);
            writes.extend(candidates.into_iter().filter_map(claim));
        }
        if writes.is_empty() {
            return Some(self);
        }
        self.send(cluster, writes);
        Self::look(cluster, charter, &parent.key, *phase == Phase::Uninstalling)
    }

    pub fn carry_out(&self, cluster: &mut Cluster, mut plan: Plan) -> Ending {
        let mut failures = std::mem::take(&mut plan.failures);
        let first = cluster.journal.len();
        failures.extend(self.send(cluster, std::mem::take(&mut plan.children)));
        let managed = self.charter.spec.status_owner() == StatusOwner::Managed;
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
            self.current(cluster).filter(|_| finished).and_then(|now| self.charter.set_finalizer(&now, false));
        ending.failures.extend(self.send(cluster, release));
        ending
    }

    fn write_status(&self, cluster: &mut Cluster, status: Option<&serde_json::Value>, ending: &mut Ending) {
        let generation = self.parent.generation;
        let Some(parent) = self.current(cluster).filter(|parent| parent.generation == generation) else { return };
        let report = Report { status, verdict: &ending.verdict, generation, now_ms: cluster.now_ms };
        let Some(sent) = self.charter.next_status(&parent, &report) else { return };
        let refused = self.send(cluster, [self.charter.status_write(&parent, &sent)]);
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
        cluster.get(&(self.charter.parent.name.clone(), self.parent.key.clone())).cloned()
    }

    fn send(&self, cluster: &mut Cluster, writes: impl IntoIterator<Item = Write>) -> Vec<Failure> {
        writes
            .into_iter()
            .filter_map(|write| cluster.write(&self.charter.identity, write).err())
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
