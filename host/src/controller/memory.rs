//! What one pass leaves for the next. Losing it, as on a restart, costs a request or two and no more.

use super::{lasting::Lasting, loops::Loops};
use crate::cache::Subscription;
use std::{collections::HashMap, sync::Arc, time::Instant};
use windlass_core::{
    api::failure::Failure,
    k8s::{key::Key, object::Object},
    pass::rewrites::Rewrites,
    spec::contract::{Event, Problem},
};

#[derive(Default)]
pub struct Memory {
    /// The parent that this belongs to; a namesake starts afresh.
    pub uid: Box<str>,
    /// Passes in a row that asked for a retry.
    pub failures: u32,
    pub rejected: Vec<Failure>,
    pub subscriptions: Vec<Subscription>,
    pub events: Vec<Event>,
    /// A status that the server stored differently from how it was sent: its hash, and the parent's version after.
    pub altered_status: Option<(String, u64)>,
    /// What the parent's schema lacks, if it dropped part of the status.
    pub status_complaint: Option<String>,
    pub loops: Loops,
    pub lasting: Lasting,
    /// The server asked for no requests before this moment, and what it was sent.
    pub throttled: Option<(Instant, Problem)>,
    pub rewrites: Rewrites,
    /// When the rewrites were last forgotten, to be checked again.
    pub rewrites_since: Option<Instant>,
    /// Since a start or a resync, no pass has run to its end. Most likely nothing has changed.
    pub is_catching_up: bool,
    /// Jobs whose deletion is not yet in the parent's record.
    pub departed: HashMap<Key, Arc<Object>>,
}

impl Memory {
    /// Most parents at rest need no entry at all.
    pub fn is_empty(&self, now: Instant) -> bool {
        self.failures == 0
            && self.rejected.is_empty()
            && self.subscriptions.is_empty()
            && self.events.is_empty()
            && self.altered_status.is_none()
            && self.loops.is_idle(now)
            && self.lasting.is_empty()
            && self.rewrites.is_empty()
            && self.departed.is_empty()
    }
}
