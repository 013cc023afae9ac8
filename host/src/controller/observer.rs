//! Turns what passes do into metrics, logs and Events.

use super::events::Recorder;
use crate::{api::Api, metrics::ControllerMetrics};
use futures::future::BoxFuture;
use windlass_core::{
    access::ownership::Owner,
    pass::{
        context::{Observer, Occurrence},
        evaluate::Evaluation,
        result::WriteResult,
    },
    spec::transcript::{LogLevel, LogLine},
};

pub struct LiveObserver {
    pub api: Api,
    pub metrics: ControllerMetrics,
    pub events: Recorder,
}

impl Observer for LiveObserver {
    fn called(&self, Evaluation { called, .. }: &Evaluation) {
        self.metrics.guest_time.observe(called.elapsed.as_secs_f64());
        called.transcript.logs.iter().for_each(log);
    }

    fn wrote(&self, result: &WriteResult) {
        self.metrics.count_write(result);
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
