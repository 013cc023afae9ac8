//! Which version serves: the one on offer once it has passed the gate, and the last good one until then.

use super::{
    machine::Lifecycle,
    pending::{Attempt, AttemptStep, Need, Pending, Purpose, Role, Route, Sequel},
    protocol::{Action, Answer, Handover, Request},
    reason,
    record::Edit,
    releases::{Release, Stance, describe},
    resolved::Resolved,
    state::{Hold, Progress, State},
    version::PluginVersion,
};
use crate::spec::contract::Problem;
use anyhow::{Error, Result, anyhow};
use std::{collections::BTreeSet, sync::Arc};

impl<V: PluginVersion> Attempt<V> {
    fn waives(&self, reason: &str) -> bool {
        self.record.releases.approved(&self.version.release_id()).contains(reason)
    }

    fn cannot_run_last_good(&self, why: Error) -> Error {
        match &self.record.releases.last_good {
            Some(release) => why.context(format!("the last good version, {release}, cannot run")),
            None => why,
        }
    }
}

impl<V: PluginVersion> Lifecycle<V> {
    /// Brings what is serving into line with the version on offer and the record.
    pub(super) fn converge(&mut self) {
        self.retries = false;
        let Some(version) = self.latest().cloned() else { return };
        if !self.has(|shards| !shards.is_none()) {
            self.state = State::Standby;
            return;
        }
        self.attempts = self.attempts.saturating_add(1);
        self.halt();
        self.sync_record(Pending::Record(version, Purpose::Decide));
    }

    pub(super) fn assessed(&mut self, objections: Result<Vec<Problem>>) {
        let State::Assessing { candidate, .. } = &self.state else { return };
        let candidate = candidate.clone();
        match objections {
            Ok(objections) if objections.is_empty() => self.sync_record(Pending::Record(candidate, Purpose::RollOut)),
            Ok(objections) => self.rule(&candidate, objections),
            Err(error) => self.abandon_rollout(candidate, error),
        }
    }

    pub(super) fn rolled_out(&mut self, result: Result<(), Problem>) {
        let State::RollingOut { candidate, .. } = &self.state else { return };
        let version = candidate.version.clone();
        if result.is_ok() {
            self.actions.push(Action::FinishRollout);
            self.state = State::Serving(candidate.clone());
            self.last_good = Some(version.clone());
            tracing::info!(version = version.manifest().version, digest = version.digest(), "rolled out");
        }
        self.rule(&version, result.err().into_iter().collect());
    }

    fn rule(&mut self, version: &V, objections: Vec<Problem>) {
        self.unrecorded = Some((Release::of(version), objections));
        self.converge();
    }

    fn abandon_rollout(&mut self, version: Arc<V>, error: Error) {
        self.halt();
        self.sync_record(Pending::Record(version, Purpose::Retreat(error)));
    }

    pub(super) fn begin_attempt(&mut self, version: Arc<V>, purpose: Purpose, answer: Answer<V>) {
        let Answer::Recorded(record) = answer else {
            return match purpose {
                Purpose::Decide => self.fail(&answer.into_error()),
                Purpose::RollOut => self.abandon_rollout(version, answer.into_error()),
                Purpose::Retreat(error) => self.fail(&error),
            };
        };
        self.unrecorded = None;
        let id = version.release_id();
        let is_ruled_on = record.releases.is_held(&id) || record.releases.is_last_good(&id);
        let attempt = Attempt { version, record };
        match purpose {
            Purpose::Decide => self.decide(attempt),
            Purpose::RollOut if is_ruled_on => self.converge(),
            Purpose::RollOut if attempt.record.releases.last_good.is_none() => self.resolve(attempt, Route::First),
            Purpose::RollOut => self.resolve(attempt, Route::RollOut),
            Purpose::Retreat(error) => self.find_last_good(attempt, Need::Serve(Sequel::FailRollout(error))),
        }
    }

    fn decide(&mut self, attempt: Attempt<V>) {
        let (id, releases) = (attempt.version.release_id(), &attempt.record.releases);
        if attempt.record.uninstalled == Some(attempt.version.fingerprint()) {
            tracing::info!("not started, since this version was uninstalled; remove its file or replace it");
            if !matches!(self.state, State::Uninstalled { .. }) {
                self.stop();
                // The last step of an uninstall is to forget the releases.
                let error =
                    releases.last_good.as_ref().map(|_| "its uninstall was cut short; uninstall it again".into());
                self.state = State::Uninstalled { last: None, error };
            }
            return;
        }
        if releases.is_held(&id) {
            if releases.objections(&id).iter().all(|one| releases.is_waived_by_document(&*attempt.version, &one.reason))
            {
                tracing::info!(digest = attempt.version.digest(), "approved by its document");
                let again = Pending::Record(attempt.version, Purpose::Decide);
                return self.edit_record(Some(attempt.record), vec![Edit::Approve(id)], again);
            }
            return self.find_last_good(attempt, Need::Serve(Sequel::Hold));
        }
        self.state.rest();
        if !releases.is_gated(&*attempt.version) {
            let route = if releases.is_last_good(&id) { Route::Resume } else { Route::Replace };
            self.resolve(attempt, route);
        } else if self.state.is_split() || releases.rolling_out == Some(id) {
            // Going back first would undo the part of a roll-out that is done, only to do it again.
            self.resolve(attempt, Route::Assess);
        } else {
            self.find_last_good(attempt, Need::Serve(Sequel::Assess));
        }
    }

    pub(super) fn continue_attempt(&mut self, mut attempt: Attempt<V>, step: AttemptStep<V>, answer: Answer<V>) {
        use AttemptStep as Step;
        match (step, answer) {
            (Step::Resolving(route), Answer::Resolved(candidate)) => match route {
                Route::Resume | Route::Replace | Route::First => self.start(attempt, candidate, Role::Offered(route)),
                Route::Assess => self.find_last_good(attempt, Need::Baseline(candidate)),
                Route::RollOut => self.find_last_good(attempt, Need::Remainder(candidate)),
            },
            (Step::Resolving(route), answer) => self.retreat(attempt, Role::Offered(route), answer.into_error()),

            (Step::RestoringLastGood(need), Answer::Loaded(version)) => {
                self.last_good = Some(version.clone());
                let request = Request::Resolve(version, attempt.record.clone());
                self.ask(request, Pending::Attempt(attempt, Step::ResolvingLastGood(need)));
            }
            (Step::ResolvingLastGood(need), Answer::Resolved(resolved)) => self.found(attempt, need, Ok(resolved)),
            (Step::ResolvingLastGood(need), Answer::Failed(error)) => {
                let role = match need {
                    Need::Serve(sequel) => Role::LastGood(sequel),
                    Need::Baseline(_) => Role::Offered(Route::Assess),
                    Need::Remainder(_) => Role::Offered(Route::RollOut),
                };
                self.retreat(attempt, role, error);
            }
            (Step::RestoringLastGood(need) | Step::ResolvingLastGood(need), answer) => {
                let why = attempt.cannot_run_last_good(answer.into_error());
                self.found(attempt, need, Err(why));
            }

            (Step::StartingGate, Answer::Done) => {
                self.watch(Stance::Free(attempt.version.release_id()));
                self.state.shift(|meanwhile| State::Assessing { candidate: attempt.version, meanwhile });
            }
            (Step::StartingGate, answer) => self.retreat(attempt, Role::Offered(Route::Assess), answer.into_error()),

            (Step::Installing(resolved, role), Answer::Installed { kinds, spent }) => {
                // Before the first child of a new kind exists, so that no later version can overlook it.
                let declare = Edit::Declare { manifest: resolved.version.manifest().clone(), spent };
                let edits = [declare, Edit::Uninstalled(None)].into_iter().chain(note(&resolved, &role)).collect();
                let (known, resolved) = (Some(attempt.record.clone()), Resolved { kinds, ..resolved });
                self.edit_record(known, edits, Pending::Attempt(attempt, Step::Declaring(resolved, role)));
            }
            (Step::Declaring(resolved, role), Answer::Recorded(record)) => {
                attempt.record = record.clone();
                let handover = match &role {
                    Role::Canary { old } => {
                        Handover::Gradual { old: old.clone(), forced: attempt.waives(reason::ROLLOUT_FAILED) }
                    }
                    _ => Handover::AtOnce,
                };
                let resolved = self.on_own_shards(Resolved { record, ..resolved });
                let request = Request::Serve(resolved.clone(), handover);
                self.ask(request, Pending::Attempt(attempt, Step::Starting(resolved, role)));
            }
            (Step::Starting(resolved, role), Answer::Done) => {
                let version = &resolved.version;
                tracing::info!(version = version.manifest().version, digest = version.digest(), "plugin loaded");
                self.state = match role {
                    Role::Canary { .. } => State::RollingOut { candidate: resolved, progress: Progress::Shadow },
                    _ => State::Serving(resolved),
                };
                self.started(attempt, role);
            }
            (Step::Confirming(role), Answer::Recorded(record)) => self.started(Attempt { record, ..attempt }, role),
            (
                Step::Installing(_, role) | Step::Declaring(_, role) | Step::Starting(_, role) | Step::Confirming(role),
                answer,
            ) => self.retreat(attempt, role, answer.into_error()),
        }
    }

    fn resolve(&mut self, attempt: Attempt<V>, route: Route) {
        let request = Request::Resolve(attempt.version.clone(), attempt.record.clone());
        self.ask(request, Pending::Attempt(attempt, AttemptStep::Resolving(route)));
    }

    /// A version that has all parents, and was only being watched when this attempt interrupted its roll-out.
    fn interrupted_by(&self, Attempt { version, record }: &Attempt<V>) -> Option<Arc<V>> {
        let running = &self.state.running().filter(|_| self.state.is_split())?.version;
        let id = running.release_id();
        let is_ruled_on = record.releases.is_held(&id) || record.releases.is_last_good(&id);
        (id != version.release_id() && !is_ruled_on && self.admitted_all == Some(id)).then(|| running.clone())
    }

    /// It runs under the document that is on offer: a record grants nothing.
    fn find_last_good(&mut self, attempt: Attempt<V>, need: Need<V>) {
        // Going back would prune what that version has made, through no fault of its own.
        if let (Need::Serve(_), Some(interrupted)) = (&need, self.interrupted_by(&attempt)) {
            tracing::warn!(
                "the newest version cannot take over, so the roll-out that it interrupted is finished first"
            );
            let resume = vec![Edit::BeginRollout(interrupted.release_id())];
            return self.edit_record(Some(attempt.record), resume, Pending::Record(interrupted, Purpose::Decide));
        }
        let Some(release) = attempt.record.releases.last_good.clone() else {
            return self.found(attempt, need, Err(anyhow!("no other version is on record")));
        };
        let document = attempt.version.spec().clone();
        self.restore(release, document, Pending::Attempt(attempt, AttemptStep::RestoringLastGood(need)));
    }

    /// With the last good version, or why it cannot run.
    fn found(&mut self, attempt: Attempt<V>, need: Need<V>, last_good: Result<Resolved<V>>) {
        match (need, last_good) {
            (Need::Serve(sequel), Ok(resolved)) => self.start(attempt, resolved, Role::LastGood(sequel)),
            (Need::Serve(sequel), Err(why)) => {
                self.stop();
                self.follow_with(attempt, sequel, Some(why));
            }
            (Need::Baseline(candidate), baseline) => {
                let (releases, last_good) = (&attempt.record.releases, attempt.record.releases.last_good.clone());
                if let (Err(why), Some(_)) = (&baseline, &last_good) {
                    tracing::warn!("the new version is checked against the live objects alone, since {why:#}");
                }
                let waived = releases.approved(&attempt.version.release_id());
                let request = Request::Assess { candidate, baseline: baseline.ok(), last_good, waived };
                self.ask(request, Pending::Attempt(attempt, AttemptStep::StartingGate));
            }
            (Need::Remainder(candidate), old) => {
                let old = old.ok().map(|old| self.on_own_shards(old));
                self.start(attempt, candidate, Role::Canary { old });
            }
        }
    }

    fn start(&mut self, attempt: Attempt<V>, resolved: Resolved<V>, role: Role<V>) {
        let running = self.state.running();
        let is_running = running.is_some_and(|now| now.version.fingerprint() == resolved.version.fingerprint());
        if is_running && !self.state.is_split() && !matches!(role, Role::Canary { .. }) {
            let (known, edits) = (Some(attempt.record.clone()), note(&resolved, &role).into_iter().collect());
            return self.edit_record(known, edits, Pending::Attempt(attempt, AttemptStep::Confirming(role)));
        }
        let may_break_crds = match role {
            Role::Offered(Route::First) | Role::Canary { .. } => attempt.waives(reason::BREAKS_CRD),
            // A CRD that a later version widened stays so after a rollback.
            Role::Offered(route) => route == Route::Replace,
            Role::LastGood(_) => false,
        };
        // While another version runs, it may still be creating children of a kind that this one drops.
        let finds_spent_kinds =
            running.is_none() && attempt.record.releases.is_last_good(&resolved.version.release_id());
        let request = Request::Install { resolved: resolved.clone(), may_break_crds, finds_spent_kinds };
        self.ask(request, Pending::Attempt(attempt, AttemptStep::Installing(resolved, role)));
    }

    fn started(&mut self, attempt: Attempt<V>, role: Role<V>) {
        match role {
            Role::Offered(_) => {
                self.watch(Stance::Free(attempt.version.release_id()));
                let abandoned = attempt.record.abandoned_by(attempt.version.manifest());
                if !abandoned.is_empty() {
                    let account = attempt.version.spec().service_account.clone();
                    self.actions.push(Action::RemoveFinalizers(abandoned, account));
                }
                self.last_good = Some(attempt.version);
            }
            Role::Canary { .. } => {}
            Role::LastGood(sequel) => self.follow_with(attempt, sequel, None),
        }
    }

    /// After a version could not be started in this role.
    fn retreat(&mut self, attempt: Attempt<V>, role: Role<V>, error: Error) {
        match role {
            Role::Offered(Route::Replace | Route::Assess) => {
                self.find_last_good(attempt, Need::Serve(Sequel::Fail(error)));
            }
            Role::Offered(Route::RollOut) | Role::Canary { .. } => self.abandon_rollout(attempt.version, error),
            Role::LastGood(Sequel::FailRollout(first)) => self.fail(&first),
            Role::Offered(Route::Resume | Route::First) | Role::LastGood(_) => self.fail(&error),
        }
    }

    /// `unserved` is why the last good version does not run, if it does not.
    fn follow_with(&mut self, attempt: Attempt<V>, sequel: Sequel, unserved: Option<Error>) {
        match sequel {
            Sequel::Hold => self.hold(&attempt, unserved),
            Sequel::Assess => self.resolve(attempt, Route::Assess),
            Sequel::Fail(error) | Sequel::FailRollout(error) => self.fail(&error),
        }
    }

    fn hold(&mut self, Attempt { version, record }: &Attempt<V>, unserved: Option<Error>) {
        let (release, name) = (Release::of(&**version), &self.settings.plugin);
        let objections = record.releases.objections(&release.id);
        // Another replica has approved it meanwhile.
        let Some(Problem { reason, .. }) = objections.first() else { return self.converge() };
        let reasons = Vec::from_iter(BTreeSet::from_iter(objections.iter().map(|objection| &*objection.reason)));
        let hold = Hold {
            version: version.manifest().version.clone(),
            digest: version.digest().into(),
            reason: reason.clone(),
            message: describe(objections),
            as_document: format!("{{approve: \"{}\", waive: [{}]}}", release.id, reasons.join(", ")),
        };
        let meanwhile = unserved.map(|why| format!(". Meanwhile {why:#}")).unwrap_or_default();
        let message = hold.message.replace(char::is_control, " ");
        let or_else = match version.spec().upgrade.approve {
            Some(_) => format!("The Plugin's approval does not cover this; `upgrade: {}` would", hold.as_document),
            None => format!("The Plugin can approve it too, with `upgrade: {}`", hold.as_document),
        };
        let error =
            format!("{release} is held until `windlass approve {name}`: {reason}: {message}{meanwhile}. {or_else}");
        self.state.shift(|running| State::Held { hold, error, meanwhile: running.into_resolved() });
        self.watch(record.releases.stance(&release.id));
    }

    fn watch(&mut self, stance: Stance) {
        if self.settings.is_replica {
            self.actions.push(Action::Watch(stance));
        }
    }
}

/// What the record must say of a version before it serves.
fn note<V: PluginVersion>(resolved: &Resolved<V>, role: &Role<V>) -> Option<Edit> {
    match role {
        Role::Offered(_) => Some(Edit::Promote(Release::of(&*resolved.version))),
        Role::Canary { .. } => Some(Edit::BeginRollout(resolved.version.release_id())),
        Role::LastGood(_) => None,
    }
}
