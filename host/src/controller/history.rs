//! The last passes of the whole host, within a fixed number of bytes.

use foldhash::HashMap;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, VecDeque},
    hash::BuildHasher,
    sync::Arc,
};
use windlass_core::{
    access::ownership::Identity,
    k8s::key::Key,
    pass::{
        status::Verdict,
        trace::{CallRecord, Fate, MAX_STEPS, OVERHEAD, Step, Trace},
    },
    spec::limits::clean_reason,
};

const MAX_BYTES: usize = 8 << 20;
/// Past this a pass is kept without its call, or one large parent would push out all the others.
const MAX_PASS_BYTES: usize = MAX_BYTES / 4;
const PASSES_PER_PARENT: usize = 10;

/// Each counts at its full length, though most are compressed, and shared with the cache.
fn objects_weight(trace: &Trace) -> usize {
    let written = trace.steps.iter().flat_map(|step| step.sides.iter().flatten());
    let mut objects = Vec::from_iter(written.chain(trace.parents.iter().flatten()));
    objects.sort_by_key(|object| Arc::as_ptr(object));
    objects.dedup_by(|a, b| Arc::ptr_eq(a, b));
    objects.iter().map(|object| size_of_val(&***object) + object.text.text_bytes() + 8 * OVERHEAD).sum()
}

/// Cuts a trace down to size, and returns its weight.
fn trim(trace: &mut Trace) -> usize {
    trace.steps.truncate(MAX_STEPS);
    trace.steps.shrink_to_fit();
    trace.blocked.truncate(MAX_STEPS);
    trace.blocked.shrink_to_fit();
    let mut call = trace.call.as_ref().map_or(0, |call| size_of::<CallRecord>() + call.weight());
    let mut verdict = 0;
    if let Some(Verdict::Reconciling(why) | Verdict::Stalled(why)) = &trace.verdict {
        verdict = why.reason.len() + why.message.len();
    }
    if call + verdict > MAX_PASS_BYTES {
        // The verdict may quote a Secret, which cannot be masked without the call.
        if let Some(Verdict::Reconciling(why) | Verdict::Stalled(why)) = &mut trace.verdict {
            (why.reason, why.message) = (clean_reason(&why.reason), "see its status".into());
        }
        (trace.call, trace.call_was_dropped, call, verdict) = (None, true, 0, 0);
    }
    let mut objects = objects_weight(trace);
    if trace.call_was_dropped || call + objects > MAX_PASS_BYTES {
        trace.steps.iter_mut().for_each(|step| step.sides = [None, None]);
        (trace.parents, objects) = (None, 0);
    }
    let step = |step: &Step| {
        let failure = if let Fate::Failed(why) = &step.fate { why.len() } else { 0 };
        size_of::<Step>() + step.key.name.len() + 2 * OVERHEAD + failure
    };
    let blocked = trace.blocked.iter().map(|line| line.len() + 2 * OVERHEAD);
    size_of::<Trace>()
        + 8 * OVERHEAD
        + call
        + verdict
        + objects
        + trace.steps.iter().map(step).chain(blocked).sum::<usize>()
}

#[derive(Default)]
pub struct History {
    kept: Mutex<Kept<Arc<Trace>>>,
    hasher: foldhash::quality::RandomState,
}

impl History {
    pub fn push(&self, mut trace: Trace) {
        let (weight, owner) = (trim(&mut trace), self.owner(&trace.controller.identity, &trace.parent));
        // Freed after the lock is released.
        let _evicted = self.kept.lock().push(owner, weight, trace.into());
    }

    fn owner(&self, identity: &Identity, parent: &Key) -> u64 {
        self.hasher.hash_one((&identity.plugin, &identity.controller, parent))
    }

    pub fn last(&self, identity: &Identity, parent: &Key) -> Option<Arc<Trace>> {
        let kept = self.kept.lock();
        let last = &kept.entries.get(kept.by_owner.get(&self.owner(identity, parent))?.back()?)?.item;
        (last.controller.identity == *identity && last.parent == *parent).then(|| last.clone())
    }

    /// With their numbers, oldest first.
    pub fn find(&self, wanted: impl Fn(&Trace) -> bool) -> Vec<(u64, Arc<Trace>)> {
        let kept = self.kept.lock();
        let found = kept.entries.iter().filter(|(_, entry)| wanted(&entry.item));
        found.map(|(number, entry)| (*number, entry.item.clone())).collect()
    }

    pub fn bytes(&self) -> usize {
        self.kept.lock().bytes
    }
}

struct Entry<T> {
    owner: u64,
    weight: usize,
    item: T,
}

struct Kept<T> {
    entries: BTreeMap<u64, Entry<T>>,
    by_owner: HashMap<u64, VecDeque<u64>>,
    last_number: u64,
    bytes: usize,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), by_owner: HashMap::default(), last_number: 0, bytes: 0 }
    }
}

impl<T> Kept<T> {
    /// Returns what had to go.
    fn push(&mut self, owner: u64, weight: usize, item: T) -> Vec<T> {
        self.last_number += 1;
        self.bytes += weight;
        self.entries.insert(self.last_number, Entry { owner, weight, item });
        let own = self.by_owner.entry(owner).or_default();
        own.push_back(self.last_number);
        let mut evicted = vec![];
        if own.len() > PASSES_PER_PARENT {
            evicted.extend(self.evict_oldest_of(owner));
        }
        while let Some((_, oldest)) = self.entries.first_key_value().filter(|_| self.bytes > MAX_BYTES) {
            evicted.extend(self.evict_oldest_of(oldest.owner));
        }
        evicted
    }

    fn evict_oldest_of(&mut self, owner: u64) -> Option<T> {
        let own = self.by_owner.get_mut(&owner)?;
        let entry = self.entries.remove(&own.pop_front()?)?;
        if own.is_empty() {
            self.by_owner.remove(&owner);
        }
        self.bytes -= entry.weight;
        Some(entry.item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_parent_pushes_out_only_its_own_passes() {
        let mut kept = Kept::default();
        kept.push(1, 1000, "quiet");
        let evicted: Vec<_> = (0..100_000).flat_map(|_| kept.push(2, 1000, "busy")).collect();
        assert!(!evicted.contains(&"quiet"));
        assert_eq!(kept.bytes, 1000 * (PASSES_PER_PARENT + 1));
    }

    #[test]
    fn the_oldest_go_once_the_bytes_are_spent_and_leave_nothing_behind() {
        let mut kept = Kept::default();
        let evicted: Vec<_> = (0..20).flat_map(|owner| kept.push(owner, MAX_BYTES / 8, owner)).collect();
        assert_eq!(evicted, Vec::from_iter(0..12));
        assert_eq!((kept.bytes, kept.entries.len(), kept.by_owner.len()), (MAX_BYTES, 8, 8));
    }
}
