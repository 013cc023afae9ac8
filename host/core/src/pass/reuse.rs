//! When an earlier call's response may stand for a new call.

use super::{plan::Plan, reader::Reader, trace::CallRecord};
use crate::spec::{call::Cluster, contract::Request};

impl CallRecord {
    /// Whether this code would answer the same again, if it were shown the same.
    pub(super) fn is_repeatable_by(&self, digest: &str) -> bool {
        self.called.is_repeatable && self.called.result.is_ok() && *self.digest == *digest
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
