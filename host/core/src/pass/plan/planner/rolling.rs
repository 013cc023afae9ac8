//! Lets the members of a group change a few at a time. The others are planned with the content that they had.

use super::Planner;
use crate::{
    k8s::{health::Health, json},
    pass::{
        desired::Desired,
        members::{Member, Members, Stage},
        plan::{Observed, child},
        write::{Action, Write},
    },
    spec::contract::{Phase, Problem, Update},
};
use serde_json::Value;
use std::collections::BTreeMap;

/// How one member stands.
struct Standing {
    /// Its place among the desired children.
    index: usize,
    /// It is yet to be given the desired content.
    is_outdated: bool,
    /// It is healthy, with the content that it has been given.
    is_available: bool,
    has_failed: bool,
    stage: Stage,
    /// What it has been given, if that is known.
    content: Option<Value>,
    /// What it really has, while it has yet to be written to.
    earlier: Option<Value>,
}

fn id(desired: &Desired) -> String {
    let kind = &desired.kind.kind.name;
    format!("{}.{} {}", kind.kind, kind.group(), desired.key)
}

/// One that does not work loses nothing by changing, and the change may be its cure, so it need not wait its turn.
fn admit(members: &mut [Standing], max_unavailable: usize) {
    let count = |members: &[Standing], counts: fn(&Standing) -> bool| members.iter().filter(|one| counts(one)).count();
    let mut down = count(members, |one| !one.is_available);
    let mut changing = count(members, |one| !one.is_available && !one.is_outdated);
    let change = |member: &mut Standing| {
        (member.is_outdated, member.is_available) = (false, false);
        member.stage = if member.stage == Stage::New { Stage::New } else { Stage::Changing };
    };
    for member in members.iter_mut().filter(|one| one.is_outdated && !one.is_available) {
        if member.stage != Stage::Proven || (member.has_failed && changing < max_unavailable) {
            changing += 1;
            change(member);
        }
    }
    for member in members.iter_mut().filter(|one| one.is_outdated) {
        if (if member.is_available { down } else { changing }) >= max_unavailable {
            break;
        }
        (down, changing) = (down + usize::from(member.is_available), changing + 1);
        change(member);
    }
}

impl<'a, O: Observed> Planner<'a, O> {
    pub(super) fn roll(&mut self, desired: &mut [Desired<'a>]) -> Result<(), Problem> {
        let (stored, mut next) = (self.controller.members(self.situation.parent), Members::new());
        let may_advance = self.situation.phase == Phase::Active && self.situation.failed_read.is_none();
        let mut groups = BTreeMap::<_, (usize, Vec<_>)>::new();
        for (index, member) in desired.iter().enumerate() {
            let Some(rolling) = &member.options.rolling else { continue };
            let (max_unavailable, members) = groups.entry(rolling.group.clone()).or_insert((usize::MAX, vec![]));
            *max_unavailable = rolling.max_unavailable.get().min(*max_unavailable);
            members.push(self.standing(index, member, stored.get(&id(member))));
        }
        for (group, (max_unavailable, mut members)) in groups {
            if may_advance {
                admit(&mut members, max_unavailable);
            }
            let updated = members.iter().filter(|one| !one.is_outdated && one.stage != Stage::Changing).count();
            if updated < members.len() {
                self.plan.rolling.push(format!("{}: {updated} of {} updated", json::clip(&group, 63), members.len()));
            }
            for Standing { index, is_outdated, stage, content, earlier, .. } in members {
                let member = &mut desired[index];
                let earlier = earlier.filter(|_| !is_outdated && stage != Stage::Proven);
                if is_outdated {
                    self.hold(member, content);
                } else if let Some(earlier) = earlier.as_ref().filter(|_| self.existing(member).is_none()) {
                    let (owner, content) = (self.controller.owner(self.situation.parent), earlier.clone());
                    self.plan.fallbacks.extend(child::create(owner, &Desired { content, ..member.clone() }));
                }
                if member.update != Update::Keep {
                    next.insert(id(member), Member { content: member.content.clone(), stage, earlier });
                }
            }
        }
        if may_advance && next != stored {
            self.plan.records.push(self.controller.record_members(self.situation.parent, &next)?);
        }
        Ok(())
    }

    fn standing(&self, index: usize, desired: &Desired<'a>, stored: Option<&Member>) -> Standing {
        let live = self.existing(desired).filter(|live| !live.terminating);
        let health = live.map(|live| Health::at(&desired.kind.kind.name, live, self.situation.now_ms));
        let has = |content: &Desired| {
            live.is_some_and(|live| {
                live.marks.hash.as_deref() == Some(&content.hash()) || self.write_for(content).is_none()
            })
        };
        let with = |content: &Value| Desired { content: content.clone(), ..desired.clone() };
        let (mut given, mut earlier) =
            (stored.map(|one| with(&one.content)), stored.and_then(|one| one.earlier.clone()));
        // One that was let change, but works and has not been written to, waits for its turn again.
        if health == Some(Health::Healthy) && given.as_ref().is_some_and(|given| !has(given)) {
            given = earlier.take().as_ref().map(with).filter(has);
        }
        let is_given = given.as_ref().map_or(live.is_none(), |given| given.hash() == desired.hash());
        let is_outdated = !is_given && !has(desired);
        let had_given =
            |given: &Desired| has(given) || (live.is_none() && stored.is_some_and(|one| one.stage == Stage::Proven));
        if is_outdated && given.as_ref().is_some_and(had_given) {
            earlier = given.as_ref().map(|given| given.content.clone());
        }
        let is_as_given = if is_outdated { given.as_ref().is_none_or(has) } else { has(desired) };
        let is_available = is_as_given && health == Some(Health::Healthy);
        let stage = match stored {
            _ if is_available => Stage::Proven,
            Some(stored) => stored.stage,
            None if is_outdated => Stage::Proven,
            None => Stage::New,
        };
        let has_failed = matches!(health, Some(Health::Failed(_)));
        Standing {
            index,
            is_outdated,
            is_available,
            has_failed,
            stage,
            content: given.map(|given| given.content),
            earlier,
        }
    }

    /// The inner `None` is a change that cannot be made.
    fn write_for(&self, desired: &Desired) -> Option<Option<Write>> {
        let (owner, live) = (self.controller.owner(self.situation.parent), self.existing(desired)?);
        child::update(owner, desired, live, self.situation.rewrites).map_or(Some(None), |write| write.map(Some))
    }

    /// With no record of its content, as after an adoption, it is left as it is.
    fn hold(&mut self, member: &mut Desired, content: Option<Value>) {
        // So that the gate and previews see what is to come.
        let later = self.write_for(member).flatten().filter(|write| write.action != Action::Mark);
        self.plan.deferred.extend(later.filter(|_| self.situation.phase == Phase::Active));
        self.unsettled.outdated(&member.key.namespace);
        member.is_held = true;
        match content {
            Some(content) => member.content = content,
            None => member.update = Update::Keep,
        }
    }
}
