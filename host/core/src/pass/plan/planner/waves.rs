//! The writes to wanted children, wave by wave.

use super::{BURST, Planner};
use crate::{
    api::failure::{Class, Failure},
    k8s::{
        health::Health,
        object::Object,
        quirks::{self, Claim},
        quota::Usage,
    },
    pass::{
        desired::Desired,
        plan::{Observed, Plan, child},
        triggers::FOREGROUND_DELETION,
        write::{Action, Write},
    },
    spec::contract::{Event, Phase},
};
use std::{collections::HashSet, sync::Arc};

impl<'a, O: Observed> Planner<'a, O> {
    pub(super) fn existing(&self, desired: &Desired) -> Option<&'a Arc<Object>> {
        let index = self.controller.children.iter().position(|kind| std::ptr::eq(kind, desired.kind))?;
        let children = self.observed.children(index);
        let found = children.binary_search_by(|child| child.key.cmp(&desired.key)).ok();
        found.filter(|_| !desired.generated).map(|found| &children[found])
    }

    pub(super) fn keep_all(&mut self) {
        for (kind, child) in self.owned() {
            self.listed.insert(&child.uid);
            if self.is_managed() && self.situation.phase == Phase::Active {
                self.note_health(&kind.kind, child);
            }
        }
    }

    pub(super) fn waves(&mut self, desired: &[Desired]) {
        let last_wave = desired.last().map(|desired| desired.wave);
        // A required kind that is missing may belong to any wave, so it holds back all but the first.
        let mut settled = self.plan.failures.is_empty();
        let mut open = true;
        let mut generated = 0;
        let absent_guards = self.absent_guards(desired);
        for wave in desired.chunk_by(|a, b| a.wave == b.wave) {
            let health_matters = self.is_managed() || Some(wave[0].wave) != last_wave;
            for desired in wave {
                let failures = self.plan.failures.len();
                let step = self.step(desired, health_matters || desired.options.during_teardown);
                self.plan.awaits_teardown |= desired.options.during_teardown && !matches!(step, Step::Settled);
                self.plan.early_failures += if open { 0 } else { self.plan.failures.len() - failures };
                match step {
                    Step::Settled if !desired.is_held => continue,
                    Step::Settled | Step::Unhealthy => {}
                    Step::Missing => self.unsettled.missing(),
                    Step::Outdated => self.unsettled.outdated(&desired.key.namespace),
                    Step::Write(write) => {
                        generated += usize::from(write.action == Action::Generate);
                        let is_due =
                            open && !absent_guards.iter().any(|guard| guard.guards(&write.kind.name, &write.key));
                        // Marks never wait: a parent may be deleted at any time, and they say what must outlive it.
                        let now = write.action == Action::Mark
                            || (is_due && (write.action != Action::Generate || generated <= BURST));
                        match write.action {
                            Action::Create | Action::Generate if !now => self.unsettled.missing(),
                            Action::Recreate if now => self.unsettled.missing(),
                            // After a change of marks alone, the real write is still to come.
                            action if !now || action == Action::Mark => self.unsettled.outdated(&write.key.namespace),
                            _ => {}
                        }
                        if now { &mut self.plan.children } else { &mut self.plan.deferred }.push(*write);
                    }
                }
                settled = false;
            }
            open = settled;
        }
    }

    fn step(&mut self, desired: &Desired, health_matters: bool) -> Step {
        let (owner, kind) = (self.controller.owner(self.situation.parent), &desired.kind.kind);
        let may_create = self.may_create(desired);
        let existing = self.existing(desired);
        self.listed.extend(existing.map(|live| &*live.uid));
        if let Some(step) = self.account_for_run(desired, existing) {
            return step;
        }
        let Some(live) = existing else {
            if !may_create {
                return Step::Settled;
            } else if desired.options.during_teardown
                && let Some(step) = self.teardown_obstacle(desired)
            {
                return step;
            }
            self.plan.missing.push((kind.clone(), desired.key.clone()));
            let holder = if desired.generated { None } else { self.observed.occupant(desired.kind, &desired.key) };
            if let Some(holder) = holder {
                self.plan.failures.push(Failure::conflict(owner, &kind.name, &holder));
                return Step::Missing;
            }
            return child::create(owner, desired).map_or(Step::Settled, |write| Step::Write(write.into()));
        };
        if live.terminating {
            if !may_create {
                self.note_health(kind, live);
                return if desired.creates() { Step::Outdated } else { Step::Unhealthy };
            }
            self.note_deletion(kind, live);
            let growth = Usage::of(kind, &desired.content).growth_from(&Usage::of(kind, &live.value()));
            let promised = self.promised.entry(live.key.namespace.clone()).or_default();
            *promised = std::mem::take(promised).plus(&growth);
            return Step::Missing;
        }
        let allowed =
            |write: &Write| write.action != Action::Recreate || (may_create && self.situation.failed_read.is_none());
        match child::update(owner, desired, live, self.situation.rewrites).map(|write| write.filter(allowed)) {
            Ok(Some(write)) if write.action == Action::Recreate && desired.retain => {
                let why = "is retained, so it is not deleted to be created again";
                self.plan.failures.push(write.failure(Class::Invalid, "Retained", why));
                Step::Outdated
            }
            Err(failure) => {
                self.plan.failures.push(*failure);
                Step::Outdated
            }
            Ok(Some(write)) => Step::Write(write.into()),
            Ok(None) if !health_matters || self.note_health(kind, live) => Step::Settled,
            Ok(None) => Step::Unhealthy,
        }
    }

    /// Why a child with `duringTeardown` is not created now, if there is a reason.
    fn teardown_obstacle(&mut self, desired: &Desired) -> Option<Step> {
        let (parent, what) = (self.situation.parent, format!("{} {}", desired.kind.kind.name.kind, desired.key.name));
        let is_namespace_ending =
            |failure: &Failure| failure.class == Class::Namespace && failure.key.namespace == parent.key.namespace;
        if desired.key.namespace == parent.key.namespace && self.situation.rejected.iter().any(is_namespace_ending) {
            let message = format!("{what} is not created, since the namespace is being deleted");
            self.plan.events.push(Event { warning: true, reason: "TeardownSkipped".into(), message });
            return Some(Step::Settled);
        }
        // The garbage collector would delete it at once.
        parent.has_finalizer(FOREGROUND_DELETION).then(|| {
            self.plan.lagging.push((what, Health::Progressing("waits for the foreground deletion to end".into())));
            Step::Missing
        })
    }

    fn may_create(&self, desired: &Desired) -> bool {
        let is_held = || self.situation.parent.has_finalizer(&self.controller.identity.finalizer);
        desired.creates() && (self.situation.phase == Phase::Active || (desired.options.during_teardown && is_held()))
    }

    /// Of two successors that ask for one port or address, only one can have it.
    fn share_claims(&mut self) {
        let claims =
            |write: &Write| quirks::claims(&write.kind.name, write.replacement.as_ref().unwrap_or(&write.body));
        let others = self.plan.children.iter().filter(|write| write.action != Action::Recreate);
        let mut claimed: HashSet<_> = others.flat_map(claims).map(|claim| claim.value).collect();
        let Plan { children, failures, .. } = &mut self.plan;
        children.retain(|write| {
            let own = if write.action == Action::Recreate { claims(write) } else { vec![] };
            let Some(Claim { value, .. }) = own.iter().find(|claim| claimed.contains(&claim.value)) else {
                claimed.extend(own.into_iter().map(|claim| claim.value));
                return true;
            };
            failures.push(write.failure(
                Class::Invalid,
                "Invalid",
                &format!("asks for {value}, and so does another child"),
            ));
            false
        });
    }

    /// Successors that each fit a quota may not fit it together.
    pub(super) fn share_quota(&mut self) {
        if self.plan.children.iter().all(|write| write.action != Action::Recreate) {
            return;
        }
        self.share_claims();
        let (recreates, others): (Vec<_>, Vec<_>) =
            self.plan.children.iter_mut().partition(|write| write.action == Action::Recreate);
        for write in others.into_iter().filter(|write| write.creates()).chain(recreates) {
            let promised = self.promised.entry(write.key.namespace.clone()).or_default();
            let before = write.before.as_ref().map(|old| Usage::of(&write.kind, &old.value())).unwrap_or_default();
            let growth = Usage::of(&write.kind, write.replacement.as_ref().unwrap_or(&write.body)).growth_from(&before);
            write.promised = promised.among(&growth);
            *promised = std::mem::take(promised).plus(&growth);
        }
    }
}

pub(super) enum Step {
    Settled,
    Unhealthy,
    /// It needs a create that cannot be made yet.
    Missing,
    /// It needs a change that cannot be made.
    Outdated,
    Write(Box<Write>),
}
