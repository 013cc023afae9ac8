//! Runs a candidate beside the last good version on the cached parents, and says what speaks against it.

use crate::{
    plugin::{
        crds,
        resolved::{self, ResolvedPlugin},
    },
    services::Services,
};
use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};
use windlass_core::{
    k8s::{health::Health, json, key::Key},
    lifecycle::{reason, releases::Release},
    pass::{
        canary::CanaryParent,
        evaluate::Moment,
        reconciler::{Fitness, Reconciler},
        shadow::Shadow,
        subject::Subject,
    },
    spec::{
        contract::{Phase, Problem},
        upgrade_policy::UpgradePolicy,
    },
};

/// Low, so that the version that is serving keeps most of the machine.
const AT_ONCE: usize = 8;
/// A candidate that is sure to be held gets this long. One that runs to its time limit would take hours.
const DOOMED_PATIENCE: Duration = Duration::from_secs(5);

pub struct Gate {
    pub candidate: Vec<Arc<Reconciler>>,
    /// Without it, the candidate is blamed for all that it would do to the live objects.
    pub baseline: Vec<Arc<Reconciler>>,
    pub policy: UpgradePolicy,
    /// Reasons that the operator has approved.
    pub waived: BTreeSet<String>,
    pub stops_early: bool,
}

pub struct Assessment {
    pub parents: usize,
    pub objections: Vec<Problem>,
    /// Each parent with its controller's name. Those whose children would change come first.
    pub members: Vec<(Arc<str>, CanaryParent)>,
}

/// What the candidate would do to one parent that the last good version would not.
struct Comparison {
    shadow: Option<Shadow>,
    failure: Option<Problem>,
    /// Kind, key and UID.
    deletes: Vec<(String, Key, Box<str>)>,
    detaches: bool,
    writes: bool,
    member: CanaryParent,
}

#[derive(Default)]
struct Tally {
    parents: usize,
    failing: Count,
    detached: Count,
    /// By kind: how many children there are, and those that would go.
    children: BTreeMap<String, (usize, Count)>,
    doomed: HashSet<Box<str>>,
}

#[derive(Default)]
struct Count {
    count: usize,
    example: String,
}

impl Count {
    fn add(&mut self, example: impl FnOnce() -> String) {
        if self.count == 0 {
            self.example = json::clip(&example(), 512);
        }
        self.count += 1;
    }
}

fn counterpart<'a>(reconciler: &Reconciler, others: &'a [Arc<Reconciler>]) -> Option<&'a Arc<Reconciler>> {
    others.iter().find(|other| other.continues(reconciler))
}

impl Gate {
    /// Binds both versions to every parent: among replicas too, the ruling is on the plugin as a whole.
    pub fn new(
        services: &Services,
        candidate: &ResolvedPlugin,
        last_good: Option<&ResolvedPlugin>,
        waived: BTreeSet<String>,
    ) -> Result<Self> {
        let bind =
            |resolved: &ResolvedPlugin| resolved::bind(services, &ResolvedPlugin { buckets: None, ..resolved.clone() });
        Ok(Self {
            candidate: bind(candidate)?,
            baseline: last_good.map(bind).transpose()?.unwrap_or_default(),
            policy: candidate.version.spec.upgrade.clone(),
            waived,
            stops_early: true,
        })
    }

    /// The objections that need no call of the guest.
    pub async fn check_manifest(
        &self,
        services: &Services,
        candidate: &ResolvedPlugin,
        last_good: &Release,
    ) -> Result<Vec<Problem>> {
        let mut objections = vec![];
        for definition in
            crds::survey(&services.api, &candidate.access.plugin, &candidate.version.manifest.crds).await?
        {
            objections.extend(definition.breakage().map(|how| Problem::new(reason::BREAKS_CRD, how)));
        }
        for (name, kind) in &last_good.controllers {
            let goes_on = candidate.version.manifest.controllers.iter().any(|spec| {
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
        Ok(objections)
    }

    async fn may_have_parents(&self, controller: &str) -> bool {
        let Some(old) = self.baseline.iter().find(|old| old.controller.spec.name == controller) else { return true };
        old.synced().await.is_err() || old.parents.all().into_iter().any(|parent| Subject::of(old, parent).is_some())
    }

    /// `each` is given every shadow of the candidate, with how many parents there are in all.
    pub async fn run(&self, mut each: impl FnMut(Option<Shadow>, usize)) -> Result<Assessment> {
        let mut work = vec![];
        for new in &self.candidate {
            new.synced().await.context("cannot watch what the new version needs")?;
            let mut old = counterpart(new, &self.baseline);
            if let Some(reconciler) = old
                && reconciler.synced().await.is_err()
            {
                old = None;
            }
            let parents = [Some(new), old].into_iter().flatten().flat_map(|reconciler| reconciler.parents.all());
            work.push((new.clone(), old.cloned(), BTreeSet::from_iter(parents.map(|parent| parent.key.clone()))));
        }
        let total = work.iter().map(|(.., keys)| keys.len()).sum();
        let (started, mut tally, mut members) = (Instant::now(), Tally::default(), vec![]);
        'controllers: for (new, old, keys) in work {
            let (name, kind) = (Arc::<str>::from(&*new.controller.spec.name), new.controller.parent.name.kind.clone());
            let at_once = AT_ONCE.min(new.controller.spec.concurrency as usize);
            let compare = move |key| compare_surely(new.clone(), old.clone(), key);
            let mut comparisons = stream::iter(keys).map(compare).buffer_unordered(at_once);
            while let Some(comparison) = comparisons.next().await {
                let Some(mut comparison) = comparison? else {
                    each(None, total);
                    continue;
                };
                tally.add(&kind, &comparison);
                comparison.member.excused = comparison.failure.is_some() && self.waived.contains(reason::NEW_FAILURES);
                members.push((!comparison.writes, name.clone(), comparison.member));
                each(comparison.shadow, total);
                let doomed = !self.waived.contains(reason::NEW_FAILURES)
                    && self.policy.max_failing_percent.is_exceeded(tally.failing.count, total);
                if doomed && self.stops_early && started.elapsed() > DOOMED_PATIENCE {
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

/// A failure is tried again, since a busy machine or a change between the two calls can cause one.
async fn compare_surely(new: Arc<Reconciler>, old: Option<Arc<Reconciler>>, key: Key) -> Result<Option<Comparison>> {
    match compare(&new, old.as_ref(), &key).await? {
        Some(first) if first.failure.is_some() => compare(&new, old.as_ref(), &key).await,
        first => Ok(first),
    }
}

async fn compare(new: &Arc<Reconciler>, old: Option<&Arc<Reconciler>>, key: &Key) -> Result<Option<Comparison>> {
    let subject = |reconciler: &Arc<Reconciler>| Subject::of(reconciler, reconciler.parents.get(key)?);
    let (after, before, moment) = (subject(new), old.and_then(subject), Moment::now(&*new.runtime));
    let Some(parent) = after.as_ref().or(before.as_ref()).map(|subject| subject.parent.clone()) else {
        return Ok(None);
    };
    let is_attached = |subject: &Subject| subject.phase != Phase::Detached;
    let detaches =
        !after.as_ref().is_some_and(is_attached) && (old.is_none() || before.as_ref().is_some_and(is_attached));
    let shadow = match after {
        Some(subject) => Some(subject.shadow(moment).await?),
        None => None,
    };
    let mut failure = shadow.as_ref().and_then(Shadow::failure);
    let writes = shadow.as_ref().is_some_and(|shadow| shadow.writes().count() + shadow.skipped().count() > 0);
    let is_quiet =
        !detaches && !writes && failure.is_none() && shadow.as_ref().is_none_or(|shadow| shadow.status(&[]).is_none());
    let mut deletes: Vec<_> = (shadow.iter().flat_map(Shadow::deletes))
        .filter_map(|write| Some((write.kind.name.kind.clone(), write.key.clone(), write.before.as_ref()?.uid.clone())))
        .collect();

    let mut fitness = match Health::of(&new.controller.parent.name, &parent) {
        Health::Failed(_) => Fitness::Stalled,
        _ => Fitness::Working,
    };
    match before.filter(|_| failure.is_some() || !deletes.is_empty()) {
        Some(subject) => {
            let baseline = subject.shadow(moment).await?;
            let due: HashSet<_> = baseline.deletes().filter_map(|write| Some(&write.before.as_ref()?.uid)).collect();
            deletes.retain(|(.., uid)| !due.contains(uid));
            if baseline.failure().is_some() {
                (failure, fitness) = (None, Fitness::Troubled);
            }
        }
        None if old.is_none() && fitness == Fitness::Stalled => failure = None,
        None => {}
    }
    if fitness == Fitness::Working && !is_quiet && old.is_none() && has_been_ready(&parent.value()) {
        fitness = Fitness::Ready;
    }
    // Where nothing would change there is nothing to be gradual about, as after a restart half-way.
    let member = CanaryParent::new(&parent, fitness, is_quiet);
    Ok(Some(Comparison { shadow, failure, deletes, detaches, writes, member }))
}

fn has_been_ready(parent: &serde_json::Value) -> bool {
    windlass_core::k8s::health::condition(&parent["status"], "Ready").is_some_and(|ready| ready["status"] == "True")
}

impl Tally {
    fn add(&mut self, parent_kind: &str, comparison: &Comparison) {
        let parent = &comparison.member.key;
        self.parents += 1;
        if let Some(failure) = &comparison.failure {
            self.failing.add(|| format!("{parent_kind} {parent}: {failure}"));
        }
        if comparison.detaches {
            self.detached.add(|| format!("{parent_kind} {parent}"));
        }
        if let Some(Subject { reconciler, observed, .. }) = comparison.shadow.as_ref().map(|shadow| &shadow.subject) {
            for (kind, children) in reconciler.controller.children.iter().zip(observed) {
                self.children.entry(kind.kind.name.kind.clone()).or_default().0 += children.len();
            }
        }
        for (kind, key, _) in comparison.deletes.iter().filter(|(.., uid)| self.doomed.insert(uid.clone())) {
            self.children.entry(kind.clone()).or_default().1.add(|| key.to_string());
        }
    }

    fn objections(&self, policy: &UpgradePolicy) -> Vec<Problem> {
        let Self { parents, failing, detached, .. } = self;
        let mut objections = vec![];
        if policy.max_failing_percent.is_exceeded(failing.count, *parents) {
            let Count { count, example } = failing;
            let message = format!("it fails for {count} of {parents} parents that work now, such as {example}");
            objections.push(Problem::new(reason::NEW_FAILURES, message));
        }
        // By kind, or losing every volume claim would pass among many other children.
        let heavy: Vec<_> = (self.children.iter())
            .map(|(kind, (all, doomed))| (kind, doomed.count.max(*all), doomed))
            .filter(|(_, all, doomed)| policy.max_deleted_percent.is_exceeded(doomed.count, *all))
            .map(|(kind, all, Count { count, example })| format!("{count} of {all} of kind {kind}, such as {example}"))
            .collect();
        if !heavy.is_empty() && self.doomed.len() > policy.free_deletes as usize {
            let message = format!("it would delete or recreate {}", heavy.join(", and "));
            objections.push(Problem::new(reason::TOO_MANY_DELETES, json::clip(&message, 1024)));
        }
        if detached.count > policy.free_deletes as usize
            && policy.max_deleted_percent.is_exceeded(detached.count, *parents)
        {
            let Count { count, example } = detached;
            let message = format!("its selectors leave out {count} of {parents} parents, such as {example}");
            objections.push(Problem::new(reason::PARENTS_DETACHED, message));
        }
        objections
    }
}
