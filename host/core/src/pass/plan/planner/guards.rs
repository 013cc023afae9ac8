//! Generated secrets: one is made before what it guards, and never again while that remains.

use super::Planner;
use crate::{
    api::failure::{Class, Failure},
    k8s::{key::Key, kind::KindName},
    pass::{
        desired::{Desired, invalid},
        plan::Observed,
    },
    spec::contract::{Phase, Problem, Verb},
};

/// Each is checked against every child.
const MAX_GUARDING: usize = 64;

impl Desired<'_> {
    pub(super) fn guards(&self, kind: &KindName, key: &Key) -> bool {
        self.options.guards.iter().any(|guarded| guarded.includes(kind, &key.name))
            && (kind, key) != (&self.kind.kind.name, &self.key)
    }
}

impl<'a, O: Observed> Planner<'a, O> {
    /// Refuses guards that would wait for ever.
    pub(super) fn check_guards(desired: &[Desired]) -> Result<(), Problem> {
        let guarding: Vec<_> = desired.iter().filter(|child| !child.options.guards.is_empty()).collect();
        if guarding.len() > MAX_GUARDING {
            return Err(invalid(format!("more than {MAX_GUARDING} children have the option guards")));
        }
        for guard in guarding {
            let comes_first = |other: &&Desired| {
                guard.guards(&other.kind.kind.name, &other.key)
                    && (other.wave < guard.wave || other.guards(&guard.kind.kind.name, &guard.key))
            };
            if let Some(other) = desired.iter().find(comes_first) {
                let [guard, other] = [guard, other].map(|child| format!("{} {}", child.kind.kind.name.kind, child.key));
                return Err(invalid(format!(
                    "{guard} guards {other}, which is in an earlier wave or guards it in turn"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn absent_guards<'d>(&self, desired: &'d [Desired<'a>]) -> Vec<&'d Desired<'a>> {
        let guarding = desired.iter().filter(|child| !child.options.guards.is_empty());
        let is_absent = |guard: &&Desired| self.existing(guard).is_none_or(|live| live.terminating);
        guarding.filter(|guard| self.situation.phase == Phase::Active && is_absent(guard)).collect()
    }

    /// Returns whether any is lost. Then the response rests on a new value that must reach nothing.
    pub(super) fn report_lost_guards(&mut self, desired: &[Desired<'a>]) -> bool {
        let failures = self.plan.failures.len();
        for guard in self.absent_guards(desired) {
            let (kind, key) = (&guard.kind.kind, &guard.key);
            let mut remaining = self.owned().filter(|(_, child)| !child.terminating);
            let Some((of, data)) = remaining.find(|(of, child)| guard.guards(&of.kind.name, &child.key)) else {
                continue;
            };
            self.plan.missing.push((kind.clone(), key.clone()));
            self.plan.failures.push(match self.observed.occupant(guard.kind, key) {
                Some(holder) => Failure::conflict(self.controller.owner(self.situation.parent), &kind.name, &holder),
                None => Failure {
                    class: Class::Lost,
                    kind: kind.name.clone(),
                    key: key.clone(),
                    verb: Verb::Create,
                    reason: "NotFound".into(),
                    message: format!("is gone, and is not made anew while {} {} remains", of.kind.name.kind, data.key),
                },
            });
        }
        self.plan.failures.len() > failures
    }
}
