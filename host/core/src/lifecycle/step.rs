//! The step function.

use super::{
    machine::Lifecycle,
    pending::{OfferStep, Pending, Then},
    protocol::{Action, Answer, Event, Request},
    state::{Progress, State},
    version::PluginVersion,
};

impl<V: PluginVersion> Lifecycle<V> {
    /// Takes in an event, and returns what the driver must do.
    pub fn step(&mut self, event: Event<V>) -> Vec<Action<V>> {
        match event {
            Event::Answered(_) => self.take(event),
            event => self.deferred.push_back(event),
        }
        while self.pending.is_none() {
            if let Some(then) = self.then.take() {
                self.go_on(then);
                continue;
            }
            self.publish();
            let Some(event) = self.deferred.pop_front() else { break };
            self.take(event);
        }
        std::mem::take(&mut self.actions)
    }

    fn take(&mut self, event: Event<V>) {
        match event {
            Event::Offered(offer) => self.offered(offer),
            Event::Regranted(document) => self.follow_access(&document),
            Event::Withdrawn => self.withdraw(),
            Event::Approve => self.approve(),
            Event::RollBack => self.roll_back(),
            Event::Uninstall => self.uninstall(),
            Event::Review => {
                self.then = Some(Then::FollowKinds);
                if self.retries {
                    self.converge();
                }
            }
            Event::GrantChanged => self.follow_grant(),
            Event::Assessed(objections) => self.assessed(objections),
            Event::Progressed { admitted, parents } => {
                if let State::RollingOut { progress, candidate } = &mut self.state {
                    self.admitted_all = (admitted == parents).then(|| candidate.version.release_id());
                    *progress = Progress::Rollout { admitted, parents };
                }
            }
            Event::RolledOut(result) => self.rolled_out(result),
            Event::Overruled => self.converge(),
            Event::Answered(answer) => self.answered(answer),
        }
    }

    fn answered(&mut self, answer: Answer<V>) {
        let Some(pending) = self.pending.take() else { return };
        match pending {
            Pending::Offer(step) => self.continue_offer(step, answer),
            Pending::Record(version, purpose) => self.begin_attempt(version, purpose, answer),
            Pending::Attempt(attempt, step) => self.continue_attempt(attempt, step, answer),
            Pending::Kinds(step) => self.continue_kinds(step, answer),
            Pending::Approval(step) => self.continue_approval(step, answer),
            Pending::Uninstall(step) => self.continue_uninstall(step, answer),
            Pending::Regranting(resolved) => self.regranted(resolved, &answer),
            Pending::AcceptingGrant => self.granted(answer),
            Pending::Withdrawing => {
                if let Answer::Failed(error) = answer {
                    tracing::warn!("{error:#}");
                }
            }
        }
    }

    fn go_on(&mut self, then: Then<V>) {
        match then {
            Then::Load(code, document) => {
                self.ask(Request::Load(code, document.clone()), Pending::Offer(OfferStep::Loading(document)));
            }
            Then::ShowUnloadable => {
                if let State::Uninstalled { .. } = self.state {
                    self.state = State::Loading;
                }
            }
            Then::FollowKinds => {
                self.publish();
                self.follow_kinds();
            }
            Then::Uninstall => {
                self.publish();
                self.uninstall();
            }
            Then::Reply(reply) => {
                self.publish();
                self.actions.push(Action::Reply(reply));
            }
        }
    }
}
