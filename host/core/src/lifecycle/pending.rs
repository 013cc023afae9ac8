//! What the lifecycle will do with the answer to its open request.

use super::{record::Record, releases::Release, resolved::Resolved, version::PluginVersion};
use crate::{k8s::kind::Kinds, spec::document::PluginSpec};
use anyhow::{Error, Result};
use std::sync::Arc;

pub enum Pending<V> {
    Offer(OfferStep),
    /// Reading the record, to bring this version in.
    Record(Arc<V>, Purpose),
    Attempt(Attempt<V>, AttemptStep<V>),
    Kinds(KindsStep<V>),
    Approval(ApprovalStep<V>),
    Uninstall(UninstallStep),
    Regranting(Resolved<V>),
    AcceptingGrant,
    Withdrawing,
}

/// What is left to do once no request is open.
pub enum Then<V: PluginVersion> {
    Load(V::Code, PluginSpec),
    ShowUnloadable,
    FollowKinds,
    Uninstall,
    Reply(Result<String>),
}

pub enum OfferStep {
    Loading(PluginSpec),
    /// It did not load, and nothing else has: the last good version stands in for it.
    ReadingRecord(PluginSpec),
    Restoring,
}

pub enum Purpose {
    Decide,
    RollOut,
    /// A roll-out could not begin.
    Retreat(Error),
}

/// One try at bringing in the version on offer.
pub struct Attempt<V> {
    pub version: Arc<V>,
    pub record: Record,
}

pub enum AttemptStep<V> {
    Resolving(Route),
    RestoringLastGood(Need<V>),
    ResolvingLastGood(Need<V>),
    StartingGate,
    Installing(Resolved<V>, Role<V>),
    Declaring(Resolved<V>, Role<V>),
    Starting(Resolved<V>, Role<V>),
    /// It was running already, and only the record may change.
    Confirming(Role<V>),
}

/// The way in for the version on offer.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// It is the last good version.
    Resume,
    /// The gate is off.
    Replace,
    Assess,
    /// It has passed the gate, and there is no version to keep parents on or to return them to.
    First,
    RollOut,
}

/// What the last good version is wanted for.
pub enum Need<V> {
    Serve(Sequel),
    /// To compare this candidate with.
    Baseline(Resolved<V>),
    /// To keep the parents that this candidate has not reached.
    Remainder(Resolved<V>),
}

/// What a version is started as.
pub enum Role<V> {
    Offered(Route),
    Canary { old: Option<Resolved<V>> },
    LastGood(Sequel),
}

/// What follows once the last good version serves, or is known not to.
pub enum Sequel {
    Hold,
    Assess,
    /// Report this, unless going back fails too.
    Fail(Error),
    /// Report this in any case. If going back fails, so will the next attempt, which reports it.
    FailRollout(Error),
}

pub enum KindsStep<V> {
    /// With the kinds as last discovered, if those were doubted.
    Discovering(Option<Kinds>),
    Resolving,
    Rebinding(Resolved<V>),
    /// One of the plugin's own CRDs has gone.
    Reinstalling,
}

pub enum ApprovalStep<V> {
    ReadingToApprove(Arc<V>),
    ReadingToRollBack(Arc<V>),
    Restoring(WayBack),
    Resolving(WayBack),
    Approving { release: Release, reply: String },
    RollingBack(Release),
}

pub struct WayBack {
    pub from: String,
    pub to: Release,
    pub record: Record,
}

pub enum UninstallStep {
    Gathering,
    Reading,
    Marking,
    Releasing(Record),
    Forgetting,
}
