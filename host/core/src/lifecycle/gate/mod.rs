//! Runs a candidate beside the last good version on the cached parents, and says what speaks against it.

mod comparison;
mod tally;

use super::{reason, releases::Release, resolved::Resolved, version::PluginVersion};
use crate::{
    k8s::object::Object,
    pass::{canary::CanaryParent, reconciler::Reconciler, shadow::Shadow, subject::Subject},
    runtime::Runtime,
    spec::{contract::Problem, upgrade_policy::UpgradePolicy},
};
use anyhow::{Context, Result};
use comparison::compare_surely;
use futures_util::{StreamExt, stream};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};
use tally::Tally;

/// Low, so that the version that is serving keeps most of the machine.
const AT_ONCE: usize = 8;
/// A candidate that is sure to be held gets this long. One that runs to its time limit would take hours.
const DOOMED_PATIENCE: Duration = Duration::from_secs(5);

pub struct Gate {
    candidate: Vec<Arc<Reconciler>>,
    /// Without it, the candidate is blamed for all that it would do to the live objects.
    baseline: Vec<Arc<Reconciler>>,
    /// Without it, only the cluster can tell a first install from a lost record, so it is judged on the parents that
    /// have children or have been served before.
    last_good: Option<Release>,
    policy: UpgradePolicy,
    /// Reasons that the operator has approved.
    waived: BTreeSet<String>,
    is_exhaustive: bool,
}

pub struct Assessment {
    pub parents: usize,
    pub objections: Vec<Problem>,
    /// Each parent with its controller's name. Those whose children would change come first.
    pub members: Vec<(Arc<str>, CanaryParent)>,
}

fn counterpart<'a>(reconciler: &Reconciler, others: &'a [Arc<Reconciler>]) -> Option<&'a Arc<Reconciler>> {
    others.iter().find(|other| other.continues(reconciler))
}

async fn has_no_parents(reconciler: &Reconciler) -> bool {
    reconciler.parents.synced().await.is_ok() && reconciler.parents.all().is_empty()
}

/// Whether it has children, would take some over, or shows that the plugin has served it.
fn has_something_to_lose(reconciler: &Arc<Reconciler>, parent: &Arc<Object>) -> bool {
    Subject::of(reconciler, parent.clone()).is_some_and(|subject| {
        parent.managed.iter().any(|entry| reconciler.controller.identity.is_plugins_manager(&entry.manager))
            || subject.observed.iter().any(|children| !children.is_empty())
            || !subject.claims(|_, _| {}).is_empty()
    })
}

impl Gate {
    /// Binds both versions to every parent: among replicas too, the ruling is on the plugin as a whole.
    pub fn new<V: PluginVersion>(
        candidate: &Resolved<V>,
        baseline: Option<&Resolved<V>>,
        last_good: Option<Release>,
        waived: BTreeSet<String>,
        bind: impl Fn(&Resolved<V>) -> Result<Vec<Arc<Reconciler>>>,
    ) -> Result<Self> {
        let bind = |resolved: &Resolved<V>| bind(&Resolved { buckets: None, ..resolved.clone() });
        Ok(Self {
            candidate: bind(candidate)?,
            baseline: baseline.map(bind).transpose()?.unwrap_or_default(),
            last_good,
            policy: candidate.version.spec().upgrade.clone(),
            waived,
            is_exhaustive: false,
        })
    }

    /// Runs it on every parent, even where that cannot change the ruling.
    pub fn exhaustive(self) -> Self {
        Self { is_exhaustive: true, ..self }
    }

    /// The objections that need no pass. `objections` are those to its CRDs and webhooks.
    pub async fn check_manifest<V: PluginVersion>(
        &self,
        candidate: &Resolved<V>,
        mut objections: Vec<Problem>,
    ) -> Vec<Problem> {
        for (name, kind) in self.last_good.iter().flat_map(|release| &release.controllers) {
            let goes_on = candidate.version.manifest().controllers.iter().any(|spec| {
                let parent = spec.parent.kind_name();
                let is_served = candidate.kinds.contains_key(&parent) || candidate.awaited().contains(&&parent);
                spec.name == *name && parent.same_objects(kind) && (is_served || parent == *kind)
            });
            if !goes_on && self.may_have_parents(name).await {
                let message = format!("it has no controller {name} for {kind}, so those parents would be abandoned");
                objections.push(Problem::new(reason::CONTROLLER_DROPPED, message));
            }
        }
        objections.retain(|objection| !self.waived.contains(&objection.reason));
        objections
    }

    async fn may_have_parents(&self, controller: &str) -> bool {
        let Some(old) = self.baseline.iter().find(|old| old.controller.spec.name == controller) else { return true };
        old.synced().await.is_err() || old.parents.all().into_iter().any(|parent| Subject::of(old, parent).is_some())
    }

    /// `each` is given every shadow of the candidate, with how many parents there are in all.
    pub async fn run(&self, runtime: &dyn Runtime, mut each: impl FnMut(Option<Shadow>, usize)) -> Result<Assessment> {
        let mut work = vec![];
        for new in &self.candidate {
            if self.last_good.is_none() && !self.is_exhaustive && has_no_parents(new).await {
                continue;
            }
            new.synced().await.context("cannot watch what the new version needs")?;
            let mut old = counterpart(new, &self.baseline);
            if let Some(reconciler) = old
                && reconciler.synced().await.is_err()
            {
                old = None;
            }
            let parents = [Some(new), old].into_iter().flatten().flat_map(|reconciler| reconciler.parents.all());
            let is_judged = |parent: &Arc<Object>| self.last_good.is_some() || has_something_to_lose(new, parent);
            let mut keys: BTreeMap<_, _> = parents.map(|parent| (parent.key.clone(), is_judged(&parent))).collect();
            keys.retain(|_, is_judged| *is_judged || self.is_exhaustive);
            work.push((new.clone(), old.cloned(), keys));
        }
        let total = work.iter().map(|(.., keys)| keys.len()).sum();
        let (started, mut tally, mut members) = (runtime.now(), Tally::default(), vec![]);
        'controllers: for (new, old, keys) in work {
            let (name, kind) = (Arc::<str>::from(&*new.controller.spec.name), new.controller.parent.name.kind.clone());
            let at_once = AT_ONCE.min(new.controller.spec.concurrency as usize);
            let compare = move |key| compare_surely(new.clone(), old.clone(), key);
            let mut comparisons =
                stream::iter(Vec::from_iter(keys.keys().cloned())).map(compare).buffer_unordered(at_once);
            while let Some(comparison) = comparisons.next().await {
                let Some(mut comparison) = comparison? else {
                    each(None, total);
                    continue;
                };
                // With no version on record, this may be the very one that was failing already.
                comparison.failure.take_if(|_| self.last_good.is_none() && !comparison.is_ready);
                if keys.get(&comparison.member.key) == Some(&true) {
                    tally.add(&kind, &comparison);
                }
                comparison.member.excused = comparison.failure.is_some() && self.waived.contains(reason::NEW_FAILURES);
                members.push((!comparison.writes, name.clone(), comparison.member));
                each(comparison.shadow, total);
                let doomed = !self.waived.contains(reason::NEW_FAILURES)
                    && self.policy.max_failing_percent.is_exceeded(tally.failing(), total);
                if doomed && !self.is_exhaustive && runtime.now() - started > DOOMED_PATIENCE {
                    break 'controllers;
                }
            }
        }
        members.sort_by(|(a_rank, _, a), (b_rank, _, b)| (a_rank, &a.key).cmp(&(b_rank, &b.key)));
        let mut objections = tally.objections(&self.policy);
        objections.retain(|objection| !self.waived.contains(&objection.reason));
        let members = members.into_iter().map(|(_, name, member)| (name, member)).collect();
        Ok(Assessment { parents: tally.parents, objections, members })
    }
}
