//! What all passes of one controller share.

use super::{
    evaluate::Evaluation, failing::FailingParents, result::WriteResult, standing::Standings, trace::Trace,
    triggers::Triggers,
};
use crate::{access::ownership::Owner, k8s::key::Key, spec::contract::Event};
use futures_util::future::BoxFuture;
use std::sync::{Arc, atomic::AtomicBool};

pub struct Occurrence {
    pub event: Event,
    /// Empty for the guest's own. Each has its own ration, so that no flood can crowd out the report of another failure.
    pub topic: &'static str,
    /// It has not happened again, but is still so. It is sent only if its Event is gone, or soon will be.
    pub is_ongoing: bool,
}

/// Hears what passes do, as they do it.
pub trait Observer: Send + Sync {
    fn called(&self, evaluation: &Evaluation);
    fn wrote(&self, result: &WriteResult);
    /// The parent's last pass, if it is remembered.
    fn last_pass(&self, _parent: &Key) -> Option<Arc<Trace>> {
        None
    }
    /// Resolves to false if the Event was not stored.
    fn record_event<'a>(&'a self, owner: Owner<'a>, occurrence: &'a Occurrence, now_ms: u64) -> BoxFuture<'a, bool>;
}

pub struct Context {
    pub triggers: Arc<Triggers>,
    pub failing: FailingParents,
    pub standings: Standings,
    pub observer: Arc<dyn Observer>,
    pub is_uninstalling: AtomicBool,
}
