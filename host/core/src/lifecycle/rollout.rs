//! Gives a new version its parents in growing batches, for as long as those that were healthy stay so.

use super::reason;
use crate::{
    k8s::{json, key::Key},
    pass::{
        canary::{Canary, CanaryParent, Casualties, Part},
        reconciler::Reconciler,
    },
    runtime::Runtime,
    spec::{contract::Problem, upgrade_policy::UpgradePolicy},
};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

const GROWTH: usize = 4;
/// How long a few parents that get nowhere may hold up the rest.
const PATIENCE: Duration = Duration::from_secs(15);
/// How often a batch is waited for. Among many parents, some may always be on their way in or out of Ready.
const WATCHES: usize = 4;
const POLL: Duration = Duration::from_millis(100);

type Entry = (Arc<Canary>, Key);

pub struct Rollout {
    /// By controller.
    canaries: BTreeMap<String, Arc<Canary>>,
    /// The parents that wait for a batch, in order.
    queue: Vec<Entry>,
    parents: usize,
    policy: UpgradePolicy,
    /// The operator has accepted that parents fail.
    forced: bool,
    /// Some parents were admitted by a roll-out that was interrupted.
    is_resumed: bool,
    runtime: Arc<dyn Runtime>,
}

impl Rollout {
    pub fn new(
        new: &[Arc<Reconciler>],
        old: &[Arc<Reconciler>],
        mut members: Vec<(Arc<str>, CanaryParent)>,
        policy: UpgradePolicy,
        forced: bool,
        runtime: Arc<dyn Runtime>,
    ) -> Self {
        members.retain(|(name, member)| {
            new.iter().any(|new| *new.controller.spec.name == **name && new.controller.is_in_shard(&member.key))
        });
        let parents = members.len();
        let waiting = members.iter().filter(|(_, member)| !member.admitted);
        let waiting: Vec<_> = waiting.map(|(name, member)| (name.clone(), member.key.clone())).collect();
        let mut canaries = BTreeMap::new();
        for new in new {
            let name = &new.controller.spec.name;
            let own = members.extract_if(.., |(controller, _)| **controller == **name).map(|(_, member)| member);
            canaries.insert(name.clone(), Canary::new(new, old.iter().find(|old| old.continues(new)).cloned(), own));
        }
        let queue = waiting.into_iter().map(|(name, key)| (canaries[&*name].clone(), key)).collect();
        Self { canaries, queue, parents, policy, forced, is_resumed: false, runtime }
    }

    /// Goes on watching the parents of the roll-out whose place this one takes.
    pub fn after(mut self, interrupted: Option<&Self>) -> Self {
        for (name, earlier) in interrupted.iter().flat_map(|interrupted| &interrupted.canaries) {
            self.is_resumed |= self.canaries.get(name).is_some_and(|canary| canary.take_over(earlier));
        }
        // No version serves these until their turn.
        self.queue.sort_by_cached_key(|(canary, key)| !canary.is_ahead(key));
        self
    }

    /// Call on the new version's reconcilers before they serve.
    pub fn govern(&self, reconcilers: &[Arc<Reconciler>]) {
        for reconciler in reconcilers {
            if let Some(canary) = self.canaries.get(&reconciler.controller.spec.name) {
                reconciler.part.get_or_init(|| Box::new(Part::New(canary.clone())));
            }
        }
    }

    pub fn finish(&self) {
        self.canaries.values().for_each(|canary| canary.finish());
    }

    /// `progress` hears how many parents are on the new version, and of how many.
    pub async fn run(&self, progress: impl Fn(usize, usize)) -> Result<(), Problem> {
        for canary in self.canaries.values() {
            canary.synced().await;
        }
        let (mut waiting, mut size) = (VecDeque::from_iter(&self.queue), self.policy.first_batch.get() as usize);
        if self.is_resumed {
            progress(self.parents - waiting.len(), self.parents);
            self.watch(waiting.is_empty()).await?;
        }
        while !waiting.is_empty() {
            let batch = self.next_batch(&mut waiting, size).await?;
            batch.iter().for_each(|(canary, key)| canary.admit(key));
            tracing::info!(batch = batch.len(), remaining = waiting.len(), "rolling out");
            progress(self.parents - waiting.len(), self.parents);
            self.watch(waiting.is_empty()).await?;
            size = size.saturating_mul(GROWTH);
        }
        Ok(())
    }

    /// Parents whose health on the old version is known. Those on which it finishes no pass are left until last.
    async fn next_batch<'a>(&self, waiting: &mut VecDeque<&'a Entry>, size: usize) -> Result<Vec<&'a Entry>, Problem> {
        let is_measured = |entry: &Entry| entry.0.is_measured(&entry.1);
        let measured = || self.canaries.values().map(|canary| canary.measured()).sum::<usize>();
        let (started, mut most, mut progressed) = (self.runtime.now(), measured(), self.runtime.now());
        while !waiting.iter().take(size).all(|entry| is_measured(entry)) {
            if measured() > most {
                (most, progressed) = (measured(), self.runtime.now());
            }
            // While none at all is measured, the trouble is not with a few parents.
            if (most > 0 && self.runtime.now() - progressed > PATIENCE)
                || self.runtime.now() - started > self.policy.batch_timeout
            {
                waiting.make_contiguous().sort_by_cached_key(|entry| !is_measured(entry));
                let known = waiting.iter().take(size).take_while(|entry| is_measured(entry)).count();
                return Ok(waiting.drain(..if known > 0 { known } else { size.min(waiting.len()) }).collect());
            }
            self.check(false)?;
            self.runtime.sleep(POLL).await;
        }
        Ok(waiting.drain(..size.min(waiting.len())).collect())
    }

    /// Until the admitted parents have settled, and are still well after the pause.
    async fn watch(&self, is_last: bool) -> Result<(), Problem> {
        for _ in 0..WATCHES {
            self.settle(is_last).await?;
            let end = self.runtime.now() + self.policy.pause;
            while self.runtime.now() < end {
                self.runtime.sleep(POLL.min(self.policy.pause)).await;
                self.check(false)?;
            }
            if self.forced || self.canaries.values().map(|canary| canary.unsettle_relapsed()).sum::<usize>() == 0 {
                break;
            }
        }
        Ok(())
    }

    async fn settle(&self, is_last: bool) -> Result<(), Problem> {
        let (mut fewest, mut was_throttled, mut progressed) = (usize::MAX, 0, self.runtime.now());
        loop {
            let Casualties { failing, unsettled, hindered, throttled, recovered } = self.check(false)?;
            let behind = unsettled.len() + hindered.len() + throttled;
            // Time spent throttled does not count against the version.
            if behind < fewest || throttled < was_throttled {
                (fewest, progressed) = (behind, self.runtime.now());
            }
            was_throttled = throttled;
            // It may go on without those that are allowed to fail, and without a few that the server holds up.
            let is_tolerated =
                !self.policy.max_failing_percent.is_exceeded(failing.len() + unsettled.len(), self.parents);
            let few = recovered.max(if is_last { 0 } else { self.policy.first_batch.get() as usize });
            let can_go_on =
                is_tolerated && hindered.len() + throttled <= few && self.runtime.now() - progressed > PATIENCE;
            let is_overdue = self.runtime.now() - progressed > self.policy.batch_timeout;
            if self.forced || behind == 0 || can_go_on || (is_overdue && self.check(true)?.throttled == 0) {
                return Ok(());
            }
            self.runtime.sleep(POLL).await;
        }
    }

    /// With `overdue`, parents that have yet to settle count as failing, unless they are throttled.
    fn check(&self, overdue: bool) -> Result<Casualties, Problem> {
        let mut found = Casualties::default();
        self.canaries.values().for_each(|canary| canary.casualties(&mut found));
        let late = found.unsettled.iter().chain(&found.hindered).filter(|_| overdue);
        let failing: Vec<_> = found.failing.iter().chain(late).collect();
        if self.forced || !self.policy.max_failing_percent.is_exceeded(failing.len(), self.parents) {
            return Ok(found);
        }
        let how = match failing.len() > found.failing.len() {
            true => format!("did not recover in {}", humantime::format_duration(self.policy.batch_timeout)),
            false => "failed".into(),
        };
        let example = json::clip(failing.iter().min().map_or("", |example| example), 512);
        let message = format!("{} of {} parents {how} on it, such as {example}", failing.len(), self.parents);
        Err(Problem::new(reason::ROLLOUT_FAILED, message))
    }
}
