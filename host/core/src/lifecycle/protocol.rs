//! What a driver tells the lifecycle, and what it is told to do.

use super::{
    record::{Edit, Record},
    releases::{Release, Stance},
    resolved::Resolved,
    shards::{Shards, Want},
    status::PluginStatus,
    traces::ControllerParents,
    version::PluginVersion,
};
use crate::{
    k8s::kind::{Discovery, KindName, Kinds},
    spec::{
        contract::Problem,
        document::{PluginSpec, ServiceAccount},
    },
};
use anyhow::{Error, Result};
use std::{collections::BTreeSet, sync::Arc};

/// One that comes while a request is open waits its turn.
pub enum Event<V: PluginVersion> {
    /// A new version, or why the source could not supply it.
    Offered(Result<(V::Code, PluginSpec)>),
    /// A document whose code could not be had. It still says what the loaded versions may do.
    Regranted(PluginSpec),
    /// The source no longer has the plugin. It stops, and nothing is deleted.
    Withdrawn,
    /// This and the next two each get one [`Action::Reply`].
    Approve,
    RollBack,
    Uninstall,
    /// The review interval has passed, or a kind may have vanished.
    Review,
    GrantChanged,
    /// The gate's objections. With none, the candidate has passed.
    Assessed(Result<Vec<Problem>>),
    Progressed {
        admitted: usize,
        parents: usize,
    },
    RolledOut(Result<(), Problem>),
    /// The watched stance has changed, or background work was lost.
    Overruled,
    Answered(Answer<V>),
}

/// To be carried out in order. Only `Ask` can fail, and it comes last.
pub enum Action<V: PluginVersion> {
    Ask(Request<V>),
    /// Abandon the assessment, the roll-out's batches and the watch, and report no more of them.
    /// Parents stay on the version that they have.
    Halt,
    /// Give the new version every parent that a roll-out has not reached.
    FinishRollout,
    /// Stop every controller, wait for passes in progress, and forget any roll-out.
    Stop,
    /// Report `Overruled` once another replica has changed this in the record.
    Watch(Stance),
    /// Take the finalizers of controllers that no longer run off their parents, in the background until `Halt`.
    RemoveFinalizers(Vec<ControllerParents>, Option<ServiceAccount>),
    /// Tell the other replicas what this one would run.
    Volunteer(Option<Want>),
    Publish(PluginStatus),
    Reply(Result<String>),
}

/// Each names its answer. Any may also get `Failed`.
pub enum Request<V: PluginVersion> {
    /// Compile it and keep a copy: `Loaded`.
    Load(V::Code, PluginSpec),
    /// An earlier release under this document, from `loaded` or the kept copies: `Loaded`.
    Restore { release: Release, document: PluginSpec, loaded: Vec<Arc<V>> },
    /// Apply the edits to `known`, or else to the stored record, and store any change. On a conflict, read it
    /// and apply them again: `Recorded`.
    UpdateRecord { known: Option<Record>, edits: Vec<Edit> },
    /// Fit it to the cluster, writing nothing: `Resolved`, or `Refused` if it may not run.
    Resolve(Arc<V>, Record),
    /// What the cluster serves now of the kinds that it wants: `Discovered`.
    Discover(Resolved<V>),
    /// Claim its parents' statuses and install its CRDs: `Installed`.
    Install { resolved: Resolved<V>, may_break_crds: bool, finds_spent_kinds: bool },
    /// Make its controllers the plugin's: `Done`.
    Serve(Resolved<V>, Handover<V>),
    /// Claim its parents' statuses and start the gate: `Done`, and later `Assessed`.
    Assess {
        candidate: Resolved<V>,
        baseline: Option<Resolved<V>>,
        last_good: Option<Release>,
        waived: BTreeSet<String>,
    },
    /// Let go of the parents of every controller that is in the record or has left traces in the cluster: `Done`,
    /// `NothingFound` if there is no such controller, or `Refused` if some parents are still held.
    Uninstall(Record),
    /// Wait for this replica's grant to change, as long as the uninstall's patience lasts: `Done`.
    AwaitGrant,
    /// Take up the granted shards, and list these kinds afresh if there are any: `Granted`.
    AcceptGrant(Vec<KindName>),
}

/// How a version gets its parents.
pub enum Handover<V> {
    /// Any roll-out is forgotten.
    AtOnce,
    /// It is serving already, with other kinds or access. A roll-out goes on.
    Unchanged,
    /// In batches of the parents last assessed, with `Progressed` and `RolledOut` to follow. `old` keeps the rest.
    Gradual { old: Option<Resolved<V>>, forced: bool },
}

pub enum Answer<V> {
    Done,
    Loaded(Arc<V>),
    Recorded(Record),
    Resolved(Resolved<V>),
    Discovered(Discovery),
    /// What the cluster now serves, and the retired kinds of which no object is left.
    Installed {
        kinds: Kinds,
        spent: Vec<KindName>,
    },
    Granted(Shards),
    NothingFound,
    /// The cluster answered, and the answer is no.
    Refused(Error),
    Failed(Error),
}

impl<V> Answer<V> {
    /// For any answer but the one that was hoped for.
    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Refused(error) | Self::Failed(error) => error,
            _ => anyhow::anyhow!("a request got the answer to another; this is a bug in Windlass"),
        }
    }
}
