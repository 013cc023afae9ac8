//! What one pass leaves for the next. Losing it, as on a restart, costs a request or two and no more.

use super::{loops::Loops, records::Records, rewrites::Rewrites, transient::TransientFailures};
use crate::{
    api::failure::{Class, Failure},
    cache::view::Subscription,
    k8s::{json, key::Key, kind::KindName, object::Object},
    runtime::Instant,
    spec::contract::{Event, Problem},
};
use std::{collections::HashMap, sync::Arc};

#[derive(Default)]
pub struct ParentState {
    /// The parent that this belongs to; a namesake starts afresh.
    pub uid: Box<str>,
    /// Passes in a row that asked for a retry. Each class backs off by itself, so that one lost reply after a long
    /// conflict is soon made good.
    pub failures: HashMap<Class, u32>,
    /// Its last call kept a processor busy until the time limit.
    pub has_overrun: bool,
    pub rejected: Vec<Failure>,
    pub subscriptions: Vec<Subscription>,
    pub events: Vec<Event>,
    /// A status that the server stored differently from how it was sent: its hash, and the parent's version after.
    pub altered_status: Option<(String, u64)>,
    pub unstored_status: Option<UnstoredStatus>,
    pub loops: Loops,
    pub transient: TransientFailures,
    /// The server asked for no requests before this moment, and what it was sent.
    pub throttled: Option<(Instant, Problem)>,
    pub rewrites: Rewrites,
    /// When the rewrites were last forgotten, to be checked again.
    pub rewrites_since: Option<Instant>,
    /// Since a start or a resync, no pass has run to its end. Most likely nothing has changed.
    pub is_catching_up: bool,
    /// Jobs whose deletion is not yet in the parent's record.
    pub departed: HashMap<Key, Arc<Object>>,
    pub(super) records: Records,
}

/// Why part of a status is not on the parent.
#[derive(Clone)]
pub enum UnstoredStatus {
    NoSubresource,
    /// The fields that the parent's schema lacks.
    Dropped(Vec<String>),
}

impl UnstoredStatus {
    pub fn problem(&self, kind: &KindName) -> Problem {
        let message = match self {
            Self::NoSubresource => {
                format!("{kind} has no status subresource; add `subresources: {{status: {{}}}}` to its CRD")
            }
            Self::Dropped(fields) => {
                let dropped = json::clip(&format!("status.{}", fields.join(", status.")), 512);
                format!("the server dropped {dropped}; add to the schema in the CRD of {kind}")
            }
        };
        Problem::new("StatusNotStored", message)
    }
}

impl ParentState {
    /// Most parents at rest need no entry at all.
    pub fn is_empty(&self, now: Instant) -> bool {
        self.failures.is_empty()
            && self.rejected.is_empty()
            && self.subscriptions.is_empty()
            && self.events.is_empty()
            && self.altered_status.is_none()
            && self.loops.is_idle(now)
            && self.transient.is_empty()
            && self.rewrites.is_empty()
            && self.departed.is_empty()
            && self.records.is_empty()
    }
}
