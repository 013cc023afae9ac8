//! Adds up comparisons, and holds the sums against the upgrade policy.

use super::comparison::Comparison;
use crate::{
    k8s::json,
    lifecycle::reason,
    pass::subject::Subject,
    spec::{contract::Problem, upgrade_policy::UpgradePolicy},
};
use std::collections::{BTreeMap, HashSet};

#[derive(Default)]
pub struct Tally {
    pub parents: usize,
    failing: Count,
    detached: Count,
    /// By kind: how many children there are, and those that would go.
    children: BTreeMap<String, (usize, Count)>,
    doomed: HashSet<Box<str>>,
}

impl Tally {
    pub fn add(&mut self, parent_kind: &str, comparison: &Comparison) {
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

    pub fn failing(&self) -> usize {
        self.failing.count
    }

    pub fn objections(&self, policy: &UpgradePolicy) -> Vec<Problem> {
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
