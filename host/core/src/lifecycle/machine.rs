//! What one plugin's lifecycle holds, and the moves that all of its steps are made of.

use super::{
    pending::{Pending, Then},
    protocol::{Action, Event, Request},
    record::{Edit, Record},
    releases::Release,
    resolved::Resolved,
    shards::{Shards, Want},
    state::State,
    status::{PluginState, PluginStatus},
    version::PluginVersion,
};
use crate::{
    k8s::kind::Kinds,
    runtime::Backoff,
    spec::{contract::Problem, document::PluginSpec},
};
use std::{collections::VecDeque, sync::Arc, time::Duration};

const SOON: Duration = Duration::from_secs(2);
const SELDOM: Duration = Duration::from_secs(30);
const RETRY: Backoff = Backoff::from_millis(500, 30_000);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub plugin: String,
    pub state_namespace: String,
    /// Those to which the host is confined, if any.
    pub namespaces: Vec<String>,
    /// The host is one of several replicas.
    pub is_replica: bool,
}

/// What a source has offered.
pub(super) struct Source<V> {
    /// The newest version that loaded, whatever became of it.
    pub latest: Option<Arc<V>>,
    /// Why the newest offer did not load.
    pub unloadable: Option<String>,
}

pub struct Lifecycle<V: PluginVersion> {
    pub(super) settings: Settings,
    pub(super) state: State<V>,
    pub(super) source: Option<Source<V>>,
    /// Unset until a replica is first granted anything.
    pub(super) shards: Option<Shards>,
    /// Kept loaded, to go back to.
    pub(super) last_good: Option<Arc<V>>,
    /// How a shadow run or roll-out ended, until the record has it. No objection means good.
    pub(super) unrecorded: Option<(Release, Vec<Problem>)>,
    /// The release whose roll-out has admitted every parent.
    pub(super) admitted_all: Option<String>,
    /// Kinds as last discovered, when that lacked one that is in use.
    pub(super) doubtful_kinds: Option<Kinds>,
    /// The next review tries the latest version again, since the cluster may have changed.
    pub(super) retries: bool,
    pub(super) attempts: u32,

    pub(super) pending: Option<Pending<V>>,
    pub(super) then: Option<Then<V>>,
    pub(super) deferred: VecDeque<Event<V>>,
    pub(super) actions: Vec<Action<V>>,
    pub(super) published: PluginStatus,
}

impl<V: PluginVersion> Lifecycle<V> {
    pub fn new(settings: Settings) -> Self {
        Self {
            published: PluginStatus { name: settings.plugin.clone(), ..PluginStatus::default() },
            settings,
            state: State::Loading,
            source: None,
            shards: None,
            last_good: None,
            unrecorded: None,
            admitted_all: None,
            doubtful_kinds: None,
            retries: false,
            attempts: 0,
            pending: None,
            then: None,
            deferred: VecDeque::new(),
            actions: vec![],
        }
    }

    pub fn state(&self) -> &State<V> {
        &self.state
    }

    pub fn status(&self) -> PluginStatus {
        let shards = self.shards.as_ref().map(Shards::to_string);
        PluginStatus::of(&self.settings.plugin, &self.state, self.unloadable(), shards)
    }

    /// Whether a source has the plugin at all.
    pub fn is_offered(&self) -> bool {
        self.source.is_some()
    }

    /// While so, a kind that vanishes is no reason to review early.
    pub fn doubts_kinds(&self) -> bool {
        self.doubtful_kinds.is_some()
    }

    /// How long after the last event `Review` is due.
    pub fn review_interval(&self) -> Duration {
        if self.doubts_kinds() || self.state.running().is_some_and(Resolved::lacks_kinds) {
            SOON
        } else if self.retries {
            RETRY.delay(self.attempts)
        } else {
            SELDOM
        }
    }

    /// The newest version that loaded.
    pub fn latest(&self) -> Option<&Arc<V>> {
        self.source.as_ref()?.latest.as_ref()
    }

    fn unloadable(&self) -> Option<&String> {
        self.source.as_ref()?.unloadable.as_ref()
    }

    /// Whether the shards granted pass a test, which a host that runs alone always does.
    pub(super) fn has(&self, test: impl Fn(&Shards) -> bool) -> bool {
        !self.settings.is_replica || self.shards.as_ref().is_some_and(test)
    }

    pub(super) fn on_own_shards(&self, resolved: Resolved<V>) -> Resolved<V> {
        Resolved { buckets: self.shards.as_ref().and_then(Shards::buckets), ..resolved }
    }

    pub(super) fn ask(&mut self, request: Request<V>, pending: Pending<V>) {
        self.actions.push(Action::Ask(request));
        self.pending = Some(pending);
    }

    pub(super) fn edit_record(&mut self, known: Option<Record>, edits: Vec<Edit>, pending: Pending<V>) {
        self.ask(Request::UpdateRecord { known, edits }, pending);
    }

    /// Reads the record, adding what only this host knows. Clear `unrecorded` when it comes.
    pub(super) fn sync_record(&mut self, pending: Pending<V>) {
        let serving = self.last_good.as_deref().filter(|_| self.state.running().is_some());
        let ruling = self.unrecorded.clone().map(|(release, objections)| match objections.is_empty() {
            true => Edit::Promote(release),
            false => Edit::Hold(release.id, objections),
        });
        let recover = serving.map(|version| Edit::Recover(Release::of(version)));
        self.edit_record(None, [self.recall(), recover, ruling].into_iter().flatten().collect(), pending);
    }

    pub(super) fn recall(&self) -> Option<Edit> {
        self.state.running().map(|running| Edit::Recall(running.record.clone()))
    }

    pub(super) fn restore(&mut self, release: Release, document: PluginSpec, pending: Pending<V>) {
        let loaded = self.last_good.iter().chain(self.latest()).cloned().collect();
        self.ask(Request::Restore { release, document, loaded }, pending);
    }

    /// Abandons a shadow run, and admits no more parents to a roll-out.
    pub(super) fn halt(&mut self) {
        self.actions.push(Action::Halt);
        self.deferred.retain(|event| {
            !matches!(event, Event::Assessed(_) | Event::Progressed { .. } | Event::RolledOut(_) | Event::Overruled)
        });
        if self.state.is_upgrading() {
            self.state.rest();
        }
    }

    pub(super) fn stop(&mut self) {
        self.halt();
        self.actions.push(Action::Stop);
        if !matches!(self.state, State::Uninstalled { .. }) {
            self.state = State::Loading;
        }
    }

    /// Offers to run the newest version that loaded, if there is one.
    pub(super) fn volunteer(&mut self) {
        let want = self.latest().map(|version| Want { shards: version.spec().shard_count(), exclusive: false });
        self.actions.push(Action::Volunteer(want));
    }

    /// The version on offer will be tried again.
    pub(super) fn fail(&mut self, error: &anyhow::Error) {
        self.retries = true;
        match &mut self.state {
            State::Held { error: shown, .. } => *shown = format!("{error:#}"),
            state => state.shift(|meanwhile| State::Failed { error: format!("{error:#}"), meanwhile }),
        }
    }

    /// Shows the status if it has changed. The states that a change passes through are not shown.
    pub(super) fn publish(&mut self) {
        let status = self.status();
        let is_news = status.error != self.published.error && status.state != PluginState::Uninstalled;
        if let Some(error) = status.error.as_ref().filter(|_| is_news) {
            let meanwhile = match status.state {
                PluginState::Running => "the last good version keeps serving",
                _ => "the plugin is not running",
            };
            let is_held = status.hold.is_some() && self.unloadable().is_none();
            let what = if is_held { "a version needs approval" } else { "cannot load the plugin" };
            tracing::error!("{what}, and {meanwhile}: {error}");
        }
        if status != self.published {
            self.published = status.clone();
            self.actions.push(Action::Publish(status));
        }
    }
}
