//! All the ReplicaSets of one Deployment or Rollout.

use crate::{
    set::{DESIRED_REPLICAS, Fate, MAX_REPLICAS, ReplicaSet, Set},
    spec::Bounds,
};

#[derive(Clone, Debug)]
pub struct Fleet {
    /// Oldest first.
    pub sets: Vec<Set>,
    /// The index of the set that is being rolled out, once it exists.
    pub current: Option<usize>,
    pub bounds: Bounds,
}

impl Fleet {
    pub fn new(sets: Vec<ReplicaSet>, bounds: Bounds) -> Self {
        let mut sets: Vec<_> = sets.into_iter().map(Set::new).collect();
        sets.sort_by(|a, b| (a.created(), a.name()).cmp(&(b.created(), b.name())));
        Self { sets, current: None, bounds }
    }

    /// The index of the oldest set that matches.
    pub fn find(&self, matches: impl Fn(&Set) -> bool) -> Option<usize> {
        self.sets.iter().position(matches)
    }

    pub fn current(&self) -> Option<&Set> {
        self.current.map(|index| &self.sets[index])
    }

    /// The indexes of all sets but the current one, oldest first.
    pub fn old(&self) -> Vec<usize> {
        (0..self.sets.len()).filter(|index| Some(*index) != self.current).collect()
    }

    /// The old set with the highest revision.
    pub fn previous(&self) -> Option<usize> {
        self.old().into_iter().max_by_key(|index| self.sets[*index].revision())
    }

    pub fn total(&self, count: impl Fn(&Set) -> i64) -> i64 {
        self.sets.iter().map(count).sum()
    }

    pub fn resize(&mut self, index: usize, size: i64) {
        self.sets[index].resize(size, self.bounds);
    }

    fn active(&self) -> Vec<usize> {
        (0..self.sets.len()).filter(|index| self.sets[*index].size > 0).collect()
    }

    /// The size that the current set may have now in a rolling update, whether or not it exists.
    pub(crate) fn room_for_current(&self) -> i64 {
        let size = self.current().map_or(0, |set| set.size);
        let room = (self.bounds.max_total - self.total(|set| set.size)).max(0);
        (size + room).min(self.bounds.replicas)
    }

    /// Room that was made by shrinking a set is only real once its Pods have gone.
    pub(crate) fn drained(&self) -> bool {
        self.sets.iter().all(Set::drained)
    }

    /// One step of a rolling update: grow the current set if there is room, or else shrink the old ones.
    pub(crate) fn roll(&mut self, current: usize) {
        let (size, wanted) = (self.sets[current].size, self.room_for_current());
        if wanted == size {
            self.shrink_old(current);
        } else if wanted < size || self.drained() {
            self.resize(current, wanted);
        }
    }

    fn shrink_old(&mut self, current: usize) {
        let old = self.old();
        // Old Pods that are not available yet may become so, and are given up only while enough others remain.
        let hoped_for = self.sets[current].available() + old.iter().map(|index| self.sets[*index].size).sum::<i64>();
        self.take_from(&old, hoped_for - self.bounds.min_available, |set| set.size - set.available());
        self.take_from(&old, self.total(Set::available) - self.bounds.min_available, |set| set.size);
    }

    fn take_from(&mut self, indexes: &[usize], budget: i64, spare: impl Fn(&Set) -> i64) {
        let mut budget = budget.max(0);
        for &index in indexes {
            let taken = spare(&self.sets[index]).min(budget);
            self.resize(index, self.sets[index].size - taken);
            budget -= taken;
        }
    }

    /// Whether `spec.replicas` changed since a set that has Pods was last sized.
    pub(crate) fn rescaled(&self) -> bool {
        self.sets.iter().any(|set| set.outdated(self.bounds))
    }

    /// Follows the replica count without moving the rollout on.
    pub(crate) fn scale(&mut self, rolling: bool) {
        let (active, bounds) = (self.active(), self.bounds);
        let saturated = |set: &Set| {
            set.number(DESIRED_REPLICAS) == Some(bounds.replicas)
                && set.size == bounds.replicas
                && set.available() == bounds.replicas
        };
        match active[..] {
            [] => {
                if let Some(newest) = self.current.or(self.old().pop()) {
                    self.resize(newest, bounds.replicas);
                }
            }
            [only] => self.resize(only, bounds.replicas),
            _ if self.current().is_some_and(saturated) => self.old().into_iter().for_each(|old| self.resize(old, 0)),
            _ if rolling => self.share_out(active),
            _ => {}
        }
        // A set whose size was already right must be noted too, or the change would never count as handled.
        self.sets.iter_mut().filter(|set| set.outdated(bounds)).for_each(|set| set.note(bounds));
    }

    /// Spreads a change in the replica count over the active sets, in proportion to their sizes.
    fn share_out(&mut self, mut active: Vec<usize>) {
        let allowed = if self.bounds.replicas > 0 { self.bounds.max_total } else { 0 };
        let total = self.total(|set| set.size);
        let mut left = allowed - total;
        let growing = left > 0;
        if growing {
            active.reverse();
        }
        active.sort_by_key(|index| -self.sets[*index].size);
        let mut sizes = Vec::new();
        for &index in &active {
            let set = &self.sets[index];
            let before = set.number(MAX_REPLICAS).filter(|count| *count > 0).unwrap_or(total);
            let fair = (set.size as f64 * allowed as f64 / before as f64).round() as i64 - set.size;
            let change = match (left, growing) {
                (0, _) => 0,
                (_, true) => fair.min(left),
                (_, false) => fair.max(left),
            };
            sizes.push(set.size + change);
            left -= change;
        }
        sizes[0] = (sizes[0] + left).max(0);
        for (index, size) in active.into_iter().zip(sizes) {
            self.sets[index].size = size;
            self.sets[index].note(self.bounds);
        }
    }

    /// Deletes the empty old sets beyond `limit`, lowest revision first, except those that are `needed`.
    pub fn prune(&mut self, limit: Option<usize>, needed: &[usize]) {
        let Some(limit) = limit else { return };
        let mut old = self.old();
        old.retain(|index| self.sets[*index].live.metadata.deletion_timestamp.is_none());
        old.sort_by_key(|index| self.sets[*index].revision());
        old.truncate(old.len().saturating_sub(limit));
        for index in old.into_iter().filter(|index| !needed.contains(index)) {
            let set = &mut self.sets[index];
            if set.size == 0 && set.live.spec.replicas == 0 && set.drained() {
                set.fate = Fate::Delete;
            }
        }
    }
}

#[cfg(test)]
mod tests;
