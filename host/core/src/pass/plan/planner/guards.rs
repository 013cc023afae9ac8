//! Generated secrets: one is made before what it guards, and never again while that remains.

use super::Planner;
use crate::{
    api::failure::{Class, Failure},
    k8s::{key::Key, kind::KindName},
    pass::{
        desired::{Desired, invalid},
        plan::Observed,
    },
    spec::{
        child_options::Guarded,
        contract::{Event, Phase, Problem, Verb},
    },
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
                self.note_guarded(guard, desired);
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

    /// For a secret that is about to be generated.
    fn note_guarded(&mut self, guard: &Desired, desired: &[Desired]) {
        let id = |child: &Desired| (child.kind.kind.clone(), child.key.clone());
        let guarded = desired.iter().filter(|child| guard.guards(&child.kind.kind.name, &child.key));
        let named = guarded.filter(|child| !child.generated && child.creates());
        self.plan.unguarded.extend(named.map(|child| [id(guard), id(child)]));
        let is_listed =
            |guarded: &Guarded| desired.iter().any(|child| guarded.includes(&child.kind.kind.name, &child.key.name));
        if let Some(stray) = guard.options.guards.iter().find(|guarded| !is_listed(guarded)) {
            let (kind, key) = (&guard.kind.kind.name.kind, &guard.key);
            let message =
                format!("{kind} {key} guards a {} that the plugin does not return; is its name right?", stray.kind());
            self.plan.events.push(Event { warning: true, reason: "GuardsNothing".into(), message });
        }
    }
}
