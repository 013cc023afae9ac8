//! Turns what passes do into metrics, logs and Events.

use super::{events::Recorder, history::History};
use crate::{api::Api, metrics::ControllerMetrics};
use futures::future::BoxFuture;
use std::sync::Arc;
use windlass_core::{
    access::ownership::{Identity, Owner},
    k8s::key::Key,
    pass::{
        context::{Observer, Occurrence},
        evaluate::Evaluation,
        result::WriteResult,
        trace::Trace,
    },
    spec::transcript::{LogLevel, LogLine},
};

pub struct LiveObserver {
    pub api: Api,
    pub metrics: ControllerMetrics,
    pub events: Recorder,
    pub identity: Identity,
    pub history: Arc<History>,
}

impl Observer for LiveObserver {
    fn called(&self, Evaluation { called, .. }: &Evaluation) {
        if called.is_reused {
            self.metrics.reused_calls.inc();
            return;
        }
        self.metrics.guest_time.observe(called.elapsed.as_secs_f64());
        called.transcript.logs.iter().for_each(log);
    }

    fn wrote(&self, result: &WriteResult) {
        self.metrics.count_write(result);
    }

    fn last_pass(&self, parent: &Key) -> Option<Arc<Trace>> {
        self.history.last(&self.identity, parent)
    }

    fn record_event<'a>(&'a self, owner: Owner<'a>, occurrence: &'a Occurrence, now_ms: u64) -> BoxFuture<'a, bool> {
        Box::pin(self.events.record(&self.api, owner, occurrence, now_ms))
    }
}

/// Debug formatting escapes control characters, so a guest cannot forge a log line.
fn log(line: &LogLine) {
    match line.level {
        LogLevel::Debug => tracing::debug!(target: "guest", "{}", line.message.escape_debug()),
        LogLevel::Info => tracing::info!(target: "guest", "{}", line.message.escape_debug()),
        LogLevel::Warn => tracing::warn!(target: "guest", "{}", line.message.escape_debug()),
        LogLevel::Error => tracing::error!(target: "guest", "{}", line.message.escape_debug()),
    }
}
