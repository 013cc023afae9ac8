//! What one pass leaves for the next. Losing it, as on a restart, costs a request or two and no more.

use super::fight::Fights;
use crate::{
    cache::Subscription,
    plan::{contract::Event, write::Failure},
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
    pub fights: Fights,
}

impl Memory {
    /// Most parents at rest need no entry at all.
    pub fn is_empty(&self) -> bool {
        self.failures == 0
            && self.rejected.is_empty()
            && self.subscriptions.is_empty()
            && self.events.is_empty()
            && self.altered_status.is_none()
            && self.fights.is_empty()
    }
}
