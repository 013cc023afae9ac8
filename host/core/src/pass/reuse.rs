//! When an earlier call's response may stand for a new call.

use super::{plan::Plan, reader::Reader, trace::CallRecord};
use crate::spec::{
    call::Cluster,
    contract::{Outcome, Request},
};

/// Nothing shows whether a guest looked at its request's `now-ms`, so that is never further behind than this.
const MAX_AGE_MS: u64 = 60_000;

impl CallRecord {
    /// Whether this code would answer the same again, if its reads did.
    pub(super) fn is_repeatable_by(&self, digest: &str, now_ms: u64) -> bool {
        let waits_for_no_time = self.called.result.as_ref().is_ok_and(|response| {
            response.requeue_after_ms.is_none() && !matches!(response.outcome, Outcome::Retry(_))
        });
        let is_recent = now_ms.checked_sub(self.request.now_ms).is_some_and(|age| age <= MAX_AGE_MS);
        self.called.is_repeatable && waits_for_no_time && is_recent && *self.digest == *digest
    }

    /// Makes its reads again, which also renews their watches.
    pub(super) async fn would_be_shown_the_same(&self, request: &Request, reader: &Reader) -> bool {
        if self.request != (Request { now_ms: self.request.now_ms, ..request.clone() }) {
            return false;
        }
        for (ask, answer) in &self.called.transcript.asks {
            if reader.ask(ask).await != *answer {
                return false;
            }
        }
        true
    }
}

impl Plan {
    /// Any other write rests on a new call.
    pub(super) fn writes_only_status(&self) -> bool {
        let writes = [&self.records, &self.children, &self.prune, &self.writes, &self.deferred];
        writes.iter().all(|writes| writes.is_empty())
            && self.job_runs.is_none()
            && self.missing.is_empty()
            && !self.is_finalizing
    }
}
