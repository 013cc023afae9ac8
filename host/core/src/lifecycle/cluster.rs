//! Follows the kinds that the cluster serves, and the shards that this replica is granted.

use super::{
    machine::Lifecycle,
    pending::{KindsStep, Pending},
    protocol::{Action, Answer, Handover, Request},
    version::PluginVersion,
};
use crate::k8s::kind::Discovery;

impl<V: PluginVersion> Lifecycle<V> {
    /// Binds the running version afresh when one of its kinds appears, changes or vanishes.
    pub(super) fn follow_kinds(&mut self) {
        let doubtful = self.doubtful_kinds.take();
        if let Some(running) = self.state.running() {
            self.ask(Request::Discover(running.clone()), Pending::Kinds(KindsStep::Discovering(doubtful)));
        }
    }

    pub(super) fn continue_kinds(&mut self, step: KindsStep<V>, answer: Answer<V>) {
        let Some(running) = self.state.running_mut() else { return };
        match (step, answer) {
            (KindsStep::Discovering(_), Answer::Discovered(Discovery { kinds, unanswered }))
                if kinds == running.kinds && unanswered == running.unanswered =>
            {
                if !running.awaited().is_empty() {
                    let resolved = running.clone();
                    let request = Request::Install { resolved, may_break_crds: false, finds_spent_kinds: false };
                    self.ask(request, Pending::Kinds(KindsStep::Reinstalling));
                }
            }
            // The next review binds it.
            (KindsStep::Reinstalling, Answer::Installed { .. }) => {}
            (KindsStep::Discovering(doubtful), Answer::Discovered(Discovery { kinds, .. })) => {
                // A restarting API server can briefly deny a kind, and an optional kind would then read as empty.
                if running.kinds.keys().any(|name| !kinds.contains_key(name)) && doubtful.as_ref() != Some(&kinds) {
                    self.doubtful_kinds = Some(kinds);
                    return;
                }
                tracing::info!("the cluster's kinds changed");
                let request = Request::Resolve(running.version.clone(), running.record.clone());
                self.ask(request, Pending::Kinds(KindsStep::Resolving));
            }
            (KindsStep::Resolving, Answer::Resolved(resolved)) => {
                let resolved = self.on_own_shards(resolved);
                let request = Request::Serve(resolved.clone(), Handover::Unchanged);
                self.ask(request, Pending::Kinds(KindsStep::Rebinding(resolved)));
            }
            (KindsStep::Resolving, Answer::Refused(error)) => {
                self.stop();
                self.fail(&error);
            }
            (KindsStep::Rebinding(resolved), Answer::Done) => *running = resolved,
            (_, answer) => tracing::warn!("cannot follow the cluster's kinds: {:#}", answer.into_error()),
        }
    }

    /// Starts over on the shards now granted, just as after a restart.
    pub(super) fn follow_grant(&mut self) {
        self.stop();
        // Another replica may rule meanwhile, and this would undo that ruling whenever the shards came back.
        self.unrecorded = None;
        // A watch that other plugins kept open may not have shown the last holder's writes yet.
        let stale = self.latest().map(|version| version.manifest().kinds().into_iter().collect());
        self.ask(Request::AcceptGrant(stale.unwrap_or_default()), Pending::AcceptingGrant);
    }

    pub(super) fn granted(&mut self, answer: Answer<V>) {
        let shards = if let Answer::Granted(shards) = answer { shards } else { Default::default() };
        tracing::info!(%shards, "this replica's share changed");
        self.published.shards = Some(shards.to_string());
        self.actions.push(Action::Publish(self.published.clone()));
        self.shards = Some(shards);
        self.converge();
    }
}
