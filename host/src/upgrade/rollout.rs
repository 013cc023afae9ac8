//! Gives a new version its parents in growing batches, for as long as those that were healthy stay so.

use super::reason;
use crate::{
    controller::{
        binding::Binding,
        trial::{Casualties, Part, Seat, Trial},
    },
    plan::{contract::Problem, json, object::Key, upgrade_policy::UpgradePolicy},
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

const GROWTH: usize = 4;
const POLL: Duration = Duration::from_millis(100);

pub struct Rollout {
    /// By controller.
    trials: BTreeMap<String, Arc<Trial>>,
    /// The parents that wait for a batch, in order.
    queue: Vec<(Arc<Trial>, Key)>,
    parents: usize,
    policy: UpgradePolicy,
    /// The operator has accepted that parents fail.
    forced: bool,
}

impl Rollout {
    pub fn new(
        new: &[Arc<Binding>],
        old: &[Arc<Binding>],
        mut seats: Vec<(Arc<str>, Seat)>,
        policy: UpgradePolicy,
        forced: bool,
    ) -> Self {
        seats.retain(|(name, seat)| {
            new.iter().any(|new| *new.charter.spec.name == **name && new.charter.is_in_shard(&seat.key))
        });
        let parents = seats.len();
        let waiting = seats.iter().filter(|(_, seat)| !seat.admitted);
        let waiting: Vec<_> = waiting.map(|(name, seat)| (name.clone(), seat.key.clone())).collect();
        let mut trials = BTreeMap::new();
        for new in new {
            let name = &new.charter.spec.name;
            let own = seats.extract_if(.., |(controller, _)| **controller == **name).map(|(_, seat)| seat);
            trials.insert(name.clone(), Trial::new(new, old.iter().find(|old| old.continues(new)).cloned(), own));
        }
        let queue = waiting.into_iter().map(|(name, key)| (trials[&*name].clone(), key)).collect();
        Self { trials, queue, parents, policy, forced }
    }

    /// Call on the new version's bindings before they serve.
    pub fn govern(&self, bindings: &[Arc<Binding>]) {
        for binding in bindings {
            if let Some(trial) = self.trials.get(&binding.charter.spec.name) {
                binding.part.get_or_init(|| Part::New(trial.clone()));
            }
        }
    }

    pub fn finish(&self) {
        self.trials.values().for_each(|trial| trial.finish());
    }

    /// `progress` hears how many parents are on the new version, and of how many.
    pub async fn run(&self, progress: impl Fn(usize, usize)) -> Result<(), Problem> {
        for trial in self.trials.values() {
            trial.synced().await;
        }
        let (mut waiting, mut size) = (&self.queue[..], self.policy.first_batch.get() as usize);
        while !waiting.is_empty() {
            let batch;
            (batch, waiting) = waiting.split_at(size.min(waiting.len()));
            let deadline = Instant::now() + self.policy.batch_timeout;
            for (trial, key) in batch {
                while !trial.is_measured(key) && Instant::now() < deadline {
                    self.check(false)?;
                    sleep(POLL).await;
                }
            }
            batch.iter().for_each(|(trial, key)| trial.admit(key));
            tracing::info!(batch = batch.len(), remaining = waiting.len(), "rolling out");
            progress(self.parents - waiting.len(), self.parents);
            self.watch().await?;
            size = size.saturating_mul(GROWTH);
        }
        Ok(())
    }

    /// Until the admitted parents have settled, and for the pause after that.
    async fn watch(&self) -> Result<(), Problem> {
        let (mut fewest, mut progressed) = (usize::MAX, Instant::now());
        loop {
            let unsettled = self.check(false)?;
            if unsettled < fewest {
                (fewest, progressed) = (unsettled, Instant::now());
            }
            if self.forced || unsettled == 0 || progressed.elapsed() > self.policy.batch_timeout {
                self.check(true)?;
                break;
            }
            sleep(POLL).await;
        }
        let end = Instant::now() + self.policy.pause;
        while Instant::now() < end {
            sleep(POLL.min(self.policy.pause)).await;
            self.check(false)?;
        }
        Ok(())
    }

    /// Returns how many parents have yet to settle. With `overdue`, they count as failing.
    fn check(&self, overdue: bool) -> Result<usize, Problem> {
        let mut found = Casualties::default();
        self.trials.values().for_each(|trial| trial.casualties(&mut found));
        let Casualties { mut failing, unsettled } = found;
        let mut how = "failed".to_owned();
        if overdue && !unsettled.is_empty() {
            failing.extend_from_slice(&unsettled);
            how = format!("did not recover in {}", humantime::format_duration(self.policy.batch_timeout));
        }
        if self.forced || !self.policy.max_failing_percent.is_exceeded(failing.len(), self.parents) {
            return Ok(unsettled.len());
        }
        let example = json::clip(failing.iter().min().map_or("", String::as_str), 512);
        let message = format!("{} of {} parents {how} on it, such as {example}", failing.len(), self.parents);
        Err(Problem::new(reason::ROLLOUT_FAILED, message))
    }
}
