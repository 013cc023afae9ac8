//! The last passes of the whole host, within a fixed number of bytes. Nothing is formatted until it is asked for.

use crate::{
    controller::{queue::Cause, reconciler::Reconciler},
    sandbox::Called,
};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, VecDeque},
    hash::BuildHasher,
    sync::Arc,
    time::Duration,
};
use windlass_core::{
    access::controller::ResolvedController,
    k8s::{key::Key, kind::Kind},
    pass::{
        plan::Plan,
        status::Verdict,
        write::{Action, Write},
    },
    spec::{
        contract::{Ask, Request},
        limits::{Limits, clean_reason},
    },
};

const MAX_BYTES: usize = 8 << 20;
/// Past this a pass is kept without its call, or one large parent would push out all the others.
const MAX_PASS_BYTES: usize = MAX_BYTES / 4;
const PASSES_PER_PARENT: usize = 10;
const MAX_STEPS: usize = 1000;
/// What a heap allocation costs beyond its contents.
const OVERHEAD: usize = 32;

/// All that is needed to make a call again.
pub struct Call {
    pub request: Request,
    pub seed: [u8; 32],
    pub called: Called,
    pub digest: Box<str>,
    pub limits: Limits,
}

impl Call {
    /// `None` when there is no guest.
    pub fn new(reconciler: &Reconciler, request: Request, seed: [u8; 32], called: Called) -> Option<Self> {
        let program = reconciler.program.as_ref()?;
        Some(Self { request, seed, called, digest: program.guest.digest().into(), limits: program.limits.clone() })
    }

    /// Objects that the cache shares are counted in full, since they may outlive their place there.
    pub fn weight(&self) -> usize {
        let text = |text: &str| text.len() + OVERHEAD;
        let transcript = &self.called.transcript;
        let asks = transcript.asks.iter().map(|(ask, answer)| {
            let asked = match ask {
                Ask::Read { query } => text(query),
                Ask::Children { api_version, kind } => text(api_version) + text(kind),
                Ask::RejectedWrites => 0,
            };
            let answered =
                answer.as_ref().map_or_else(|no| text(&no.message), |found| found.iter().map(|one| text(one)).sum());
            size_of_val(ask) + size_of_val(answer) + asked + answered
        });
        let http = transcript.http.iter().map(|one| {
            let headers: usize = one.headers.iter().map(|(name, value)| 2 * OVERHEAD + text(name) + text(value)).sum();
            size_of_val(one) + text(&one.url) + one.request_body.0.len() + one.body.0.len() + headers
        });
        let logs = transcript.logs.iter().map(|line| size_of_val(line) + text(&line.message));
        let returned = self.called.result.iter().map(|response| {
            let optional = |document: &Option<String>| document.as_deref().map_or(0, text);
            let children = response.children.iter().flatten().map(|child| {
                let yielded: usize = child.yielded.iter().map(|pointer| text(pointer)).sum();
                size_of_val(child) + text(&child.object) + optional(&child.options) + yielded
            });
            let writes = (response.writes.iter()).map(|write| {
                size_of_val(write) + text(&write.body) + optional(&write.target) + optional(&write.subresource)
            });
            let events =
                response.events.iter().map(|event| size_of_val(event) + text(&event.reason) + text(&event.message));
            let outcome = response.outcome.problem().map_or(0, |why| text(&why.reason) + text(&why.message));
            children.chain(writes).chain(events).sum::<usize>()
                + outcome
                + optional(&response.status)
                + optional(&response.options)
        });
        text(&self.request.parent) + text(&self.digest) + asks.chain(http).chain(logs).chain(returned).sum::<usize>()
    }
}

/// What became of a write.
#[derive(Clone, PartialEq)]
pub enum Fate {
    /// In the plan, and not sent.
    Planned,
    /// Left for a later pass.
    Deferred,
    Written,
    /// The server took it and changed nothing.
    NoChange,
    Failed(Box<str>),
}

pub struct Step {
    pub action: Action,
    pub kind: Arc<Kind>,
    pub key: Key,
    pub rival: Option<Box<str>>,
    pub fate: Fate,
}

impl Step {
    pub fn new(write: &Write, fate: Fate) -> Self {
        let rival = write.rival.as_deref().filter(|_| write.action == Action::Repair).map(Into::into);
        Self { action: write.action, kind: write.kind.clone(), key: write.key.clone(), rival, fate }
    }

    pub fn of_plan(plan: &Plan) -> Vec<Self> {
        let now = [&plan.children, &plan.prune, &plan.writes].into_iter().flatten();
        let later = plan.deferred.iter().map(|write| Self::new(write, Fate::Deferred));
        now.map(|write| Self::new(write, Fate::Planned)).chain(later).take(MAX_STEPS).collect()
    }
}

pub struct Trace {
    pub controller: Arc<ResolvedController>,
    pub parent: Key,
    /// `None` for a dry run.
    pub cause: Option<Cause>,
    pub at_ms: u64,
    pub call: Option<Box<Call>>,
    pub call_was_dropped: bool,
    pub steps: Vec<Step>,
    /// Children that got no write because none could succeed.
    pub blocked: Vec<String>,
    /// `None` when the pass was cut short.
    pub verdict: Option<Verdict>,
    pub next: Option<(Duration, Cause)>,
}

impl Trace {
    /// Cuts it down to size, and returns its weight.
    fn trim(&mut self) -> usize {
        self.steps.truncate(MAX_STEPS);
        self.steps.shrink_to_fit();
        self.blocked.truncate(MAX_STEPS);
        self.blocked.shrink_to_fit();
        let mut call = self.call.as_ref().map_or(0, |call| size_of::<Call>() + call.weight());
        let mut verdict = 0;
        if let Some(Verdict::Reconciling(why) | Verdict::Stalled(why)) = &self.verdict {
            verdict = why.reason.len() + why.message.len();
        }
        if call + verdict > MAX_PASS_BYTES {
            // The verdict may quote a Secret, which cannot be masked without the call.
            if let Some(Verdict::Reconciling(why) | Verdict::Stalled(why)) = &mut self.verdict {
                (why.reason, why.message) = (clean_reason(&why.reason), "see its status".into());
            }
            (self.call, self.call_was_dropped, call, verdict) = (None, true, 0, 0);
        }
        let step = |step: &Step| {
            let failure = if let Fate::Failed(why) = &step.fate { why.len() } else { 0 };
            size_of::<Step>() + step.key.name.len() + 2 * OVERHEAD + failure
        };
        let blocked = self.blocked.iter().map(|line| line.len() + 2 * OVERHEAD);
        size_of::<Self>() + 8 * OVERHEAD + call + verdict + self.steps.iter().map(step).chain(blocked).sum::<usize>()
    }
}

#[derive(Default)]
pub struct History {
    kept: Mutex<Kept<Arc<Trace>>>,
    hasher: foldhash::quality::RandomState,
}

impl History {
    pub fn push(&self, mut trace: Trace) {
        let (weight, identity) = (trace.trim(), &trace.controller.identity);
        let owner = self.hasher.hash_one((&identity.plugin, &identity.controller, &trace.parent));
        // Freed after the lock is released.
        let _evicted = self.kept.lock().push(owner, weight, trace.into());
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
