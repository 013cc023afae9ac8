//! Stops a pass's writes once its parent is no longer what the guest was shown, or a failure waits to be reported.

use super::{
    execute::Brake,
    reconciler::Reconciler,
    write::{Action, Write},
};
use crate::{api::failure::Failure, k8s::object::Object, runtime::Instant};
use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

/// How long a pass goes on after a failure that the parent does not show yet.
const UNREPORTED: Duration = Duration::from_secs(5);

pub struct ParentBrake<'a> {
    reconciler: &'a Reconciler,
    shown: Arc<Object>,
    /// The response itself changes the parent, so a change says nothing from then on.
    is_released: AtomicBool,
    /// When a write first failed. `None` if a failure is on show already, so that the writes after it get their turn.
    failed: Option<OnceLock<Instant>>,
}

impl<'a> ParentBrake<'a> {
    pub fn new(reconciler: &'a Reconciler, shown: Arc<Object>, shows_failure: bool) -> Self {
        Self { reconciler, shown, is_released: false.into(), failed: (!shows_failure).then(OnceLock::new) }
    }

    fn change(&self, write: &Write) -> Option<&'static str> {
        let (shown, controller) = (&self.shown, &self.reconciler.controller);
        let Some(now) = self.reconciler.parents.get(&shown.key).filter(|now| now.uid == shown.uid) else {
            // One that was already being deleted may go at any moment, and its last writes are still wanted.
            return (!shown.terminating || write.action != Action::Write).then_some("the parent is gone");
        };
        let deletes = matches!(write.action, Action::Delete | Action::Recreate);
        match () {
            () if now.version == shown.version => None,
            () if now.terminating && !shown.terminating => Some("the parent is being deleted"),
            () if now.marks.paused && !shown.marks.paused => Some("the parent was paused"),
            () if deletes && now.generation != shown.generation => Some("the parent changed before it was deleted"),
            () => (controller.selects(&now) != controller.selects(shown)).then_some("the parent's labels changed"),
        }
    }
}

impl Brake for ParentBrake<'_> {
    fn objection(&self, write: &Write) -> Option<&'static str> {
        if self
            .failed
            .as_ref()
            .and_then(OnceLock::get)
            .is_some_and(|failed| self.reconciler.runtime.now() - *failed > UNREPORTED)
        {
            return Some("an earlier failure is reported first");
        }
        if self.reconciler.is_suspect() {
            return Some("the watches were cut off");
        }
        let objection = self.change(write).filter(|_| !self.is_released.load(Relaxed));
        self.is_released.fetch_or(write.is_to(&self.shown) && objection.is_none(), Relaxed);
        objection
    }

    fn note(&self, failure: &Failure) {
        if let Some(failed) = self.failed.as_ref().filter(|_| !failure.class.is_passing()) {
            failed.get_or_init(|| self.reconciler.runtime.now());
        }
    }
}
