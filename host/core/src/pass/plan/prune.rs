//! When children that are no longer wanted may go, and what to say when their staying is the trouble.

use super::Plan;
use crate::{
    api::{
        failure::{Class, Failure},
        request::Method,
    },
    k8s::{
        quirks,
        quota::{Balance, Usage},
    },
    pass::write::{Action, Write},
    spec::contract::Verb,
};
use std::{collections::HashSet, sync::Arc};

/// Only the first few failures are shown, and explaining one reads every unwanted child.
const EXPLAINED: usize = 3;

/// What is not yet as the plugin asked. Nothing says which old child a new one replaces, or what still uses it.
#[derive(Default)]
pub struct Unsettled {
    is_child_missing: bool,
    /// Where a child is yet to be updated.
    namespaces: HashSet<Arc<str>>,
}

impl Unsettled {
    pub fn missing(&mut self) {
        self.is_child_missing = true;
    }

    pub fn outdated(&mut self, namespace: &Arc<str>) {
        self.namespaces.insert(namespace.clone());
    }

    /// Objects at cluster scope use, and are used by, those of any namespace.
    pub fn holds_back(&self, namespace: &str) -> bool {
        self.is_child_missing
            || self.namespaces.contains(namespace)
            || self.namespaces.contains("")
            || (namespace.is_empty() && !self.namespaces.is_empty())
    }
}

impl Plan {
    /// Whether it deletes or releases anything, the parent included.
    pub fn is_irreversible(&self) -> bool {
        let mut writes = self.children.iter().chain(&self.writes).chain(&self.deferred);
        self.finished || !self.prune.is_empty() || writes.any(|write| write.method == Method::Delete)
    }

    /// The deletes and releases that may follow the writes to children, given those that failed.
    pub fn take_prune(&mut self, failures: &[Failure]) -> Vec<Write> {
        let mut unsettled = Unsettled::default();
        for failure in failures.iter().filter(|failure| failure.class != Class::Held) {
            if failure.verb == Verb::Create { unsettled.missing() } else { unsettled.outdated(&failure.key.namespace) }
        }
        self.deferred.extend(self.prune.extract_if(.., |write| unsettled.holds_back(&write.key.namespace)));
        std::mem::take(&mut self.prune)
    }

    /// Renames the failures of writes that only an unwanted child stands in the way of: each waits for the other.
    pub fn name_children_in_the_way<'a>(&self, refused: impl Iterator<Item = (&'a Write, &'a mut Failure)>) {
        let unwanted: Vec<_> =
            self.prune.iter().chain(&self.deferred).filter(|write| write.action == Action::Delete).collect();
        let may_be_blocked =
            |failure: &Failure| matches!(failure.class, Class::Invalid | Class::Quota | Class::AdmissionDenied);
        for (write, failure) in refused.filter(|(_, failure)| may_be_blocked(failure)).take(EXPLAINED) {
            let blockers = blockers(write, failure, &unwanted);
            let Some(first) = blockers.first() else { continue };
            let (kind, key) = (&first.kind, &first.key);
            let others = if blockers.len() > 1 { format!(" (and {} more)", blockers.len() - 1) } else { String::new() };
            let namespace = if kind.namespaced { format!(" -n {}", key.namespace) } else { String::new() };
            let resource = [&*kind.plural, kind.name.group()].join(".");
            failure.class = Class::InTheWay;
            failure.message = format!(
                "{} {key}{others} is in the way: it is no longer wanted, but stays until this is written. \
                 Make room for both, or run `kubectl delete {} {}{namespace}`. The server said: {}",
                kind.name.kind,
                resource.trim_end_matches('.'),
                key.name,
                failure.message,
            );
        }
    }
}

fn blockers<'a>(write: &Write, failure: &Failure, unwanted: &[&'a Write]) -> Vec<&'a Write> {
    let of_kind = unwanted.iter().filter(|old| old.kind == write.kind);
    let of_kind = of_kind.filter_map(|old| Some((*old, old.before.as_ref()?.value())));
    match (failure.class, Balance::of_refusal(&failure.message)) {
        (Class::Quota, Some(balance)) => {
            let (mut freed, mut blockers) = (Usage::default(), vec![]);
            for (old, value) in of_kind.filter(|(old, _)| old.key.namespace == write.key.namespace) {
                let usage = Usage::of(&old.kind, &value);
                blockers.extend(balance.is_eased_by(&usage).then_some(old));
                freed = freed.plus(&usage);
                if balance.shortfall(&freed, &Usage::default()).is_none() {
                    return blockers;
                }
            }
            vec![]
        }
        (Class::Invalid, _) if failure.message.contains("already allocated") => {
            let claims = quirks::claims(&write.kind.name, write.replacement.as_ref().unwrap_or(&write.body));
            let wanted: HashSet<_> = claims.into_iter().map(|claim| claim.value).collect();
            let holds =
                |value| quirks::claims(&write.kind.name, &value).iter().any(|held| wanted.contains(&held.value));
            of_kind.filter_map(|(old, value)| holds(value).then_some(old)).collect()
        }
        // A webhook that keeps something unique, such as an Ingress's host, names the holder.
        (Class::AdmissionDenied, _) => {
            let words: HashSet<_> = failure.message.split([' ', '"', '\'', ',', ':', '(', ')']).collect();
            of_kind.map(|(old, _)| old).filter(|old| words.contains(&*old.key.to_string())).collect()
        }
        _ => vec![],
    }
}
