//! Takes a plugin off a cluster: finalizers are released, and parents, CRDs and surviving children stay.

use super::{
    machine::{Lifecycle, Settings},
    pending::{Pending, Then, UninstallStep},
    protocol::{Action, Answer, Request},
    record::Edit,
    shards::{Shards, Want},
    state::State,
    version::PluginVersion,
};
use anyhow::Result;

/// There was nothing to uninstall.
#[derive(Debug, thiserror::Error)]
#[error(
    "no plugin named {plugin:?} has run with its state in namespace {state_namespace}, and no object that could be \
     listed has its finalizers or marks"
)]
pub struct NotInstalled {
    plugin: String,
    state_namespace: String,
}

impl<V: PluginVersion> Lifecycle<V> {
    /// Begins once this replica has the whole plugin.
    pub(super) fn uninstall(&mut self) {
        let shards = self.latest().map_or(1, |version| version.spec().shard_count());
        self.actions.push(Action::Volunteer(Some(Want { shards, exclusive: true })));
        if self.has(Shards::is_all) {
            self.edit_record(None, self.recall().into_iter().collect(), Pending::Uninstall(UninstallStep::Reading));
        } else {
            self.ask(Request::AwaitGrant, Pending::Uninstall(UninstallStep::Gathering));
        }
    }

    pub(super) fn continue_uninstall(&mut self, step: UninstallStep, answer: Answer<V>) {
        use UninstallStep as Step;
        match (step, answer) {
            (Step::Gathering, Answer::Done) => {
                self.then = Some(Then::Uninstall);
                self.follow_grant();
            }
            (Step::Gathering, answer) => {
                self.end_uninstall(Err(answer.into_error().context("other replicas did not hand the plugin over")));
            }
            (Step::Reading, Answer::Recorded(record)) => {
                // First, so that a restart half-way does not put the finalizers back.
                let mark = self.latest().map(|version| Edit::Uninstalled(Some(version.fingerprint())));
                self.edit_record(Some(record), mark.into_iter().collect(), Pending::Uninstall(Step::Marking));
            }
            (Step::Marking, Answer::Recorded(record)) => {
                self.halt();
                self.actions.push(Action::FinishRollout);
                self.state.shift(|running| State::Uninstalling(running.into_resolved()));
                if self.state.running().is_some() {
                    self.publish();
                }
                self.ask(Request::Uninstall(record.clone()), Pending::Uninstall(Step::Releasing(record)));
            }
            (Step::Releasing(record), Answer::NothingFound)
                if record.controllers.is_empty() && self.latest().is_none() =>
            {
                self.state.rest();
                let Settings { plugin, state_namespace, .. } = self.settings.clone();
                self.end_uninstall(Err(NotInstalled { plugin, state_namespace }.into()));
            }
            (Step::Releasing(record), Answer::Done | Answer::NothingFound) => {
                // None of its versions may serve again in place of whatever comes next.
                self.edit_record(Some(record), vec![Edit::ForgetReleases], Pending::Uninstall(Step::Forgetting));
            }
            (Step::Releasing(_), Answer::Refused(error)) => self.stop_uninstalled(Err(error)),
            (Step::Releasing(_), answer) => {
                self.state.rest();
                // With nothing running, the next review shows what the record says.
                self.retries |= self.state.running().is_none();
                self.end_uninstall(Err(answer.into_error()));
            }
            (Step::Forgetting, Answer::Recorded(_)) => self.stop_uninstalled(Ok(())),
            (Step::Forgetting, answer) => self.stop_uninstalled(Err(answer.into_error())),
            (Step::Reading | Step::Marking, answer) => self.end_uninstall(Err(answer.into_error())),
        }
    }

    fn stop_uninstalled(&mut self, result: Result<()>) {
        let last = self.state.running().map(|running| running.version.clone());
        self.stop();
        self.state = State::Uninstalled { last, error: result.as_ref().err().map(ToString::to_string) };
        self.retries = false;
        self.end_uninstall(result);
    }

    fn end_uninstall(&mut self, result: Result<()>) {
        self.volunteer();
        self.then = Some(Then::Reply(result.map(|()| String::new())));
    }
}
