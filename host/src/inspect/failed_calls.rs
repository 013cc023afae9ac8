//! An object's webhook calls that failed or refused it, as asked by `explain --webhooks`.

use super::{question::Question, webhook_recording::WebhookRecording};
use crate::{plugin::Plugins, show::line, webhook::failures::Failure};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use windlass_core::{pass::status::timestamp, spec::webhooks::Export};

#[derive(Serialize, Deserialize)]
pub struct FailedCall {
    number: u64,
    time: String,
    plugin: String,
    function: Export,
    message: String,
}

pub fn to_text(calls: &[FailedCall]) -> String {
    let to_line = |FailedCall { number, time, plugin, function, message }: &FailedCall| {
        line(&format!("Call {number} at {time}, {} of {plugin}: {message}", function.name())) + "\n"
    };
    calls.iter().map(to_line).collect()
}

impl Question {
    fn failures(&self, plugins: &Plugins) -> Result<Vec<(u64, Arc<Failure>)>> {
        let mut failures = plugins.services.webhooks().context("this host serves no webhooks")?.failures.all();
        failures.retain(|(_, one)| self.is_about_kind(&one.kind) && one.keys.iter().any(|key| self.names(key)));
        let Self { kind, name, .. } = self;
        ensure!(!failures.is_empty(), "this replica remembers no failed webhook call for {kind}/{name}");
        Ok(failures)
    }

    pub fn failed_calls(&self, plugins: &Plugins) -> Result<Vec<FailedCall>> {
        let describe = |(number, failure): (u64, Arc<Failure>)| FailedCall {
            number,
            time: timestamp(failure.at_ms),
            plugin: failure.plugin.clone(),
            function: failure.made.call.export,
            message: failure.message.clone(),
        };
        Ok(self.failures(plugins)?.into_iter().map(describe).collect())
    }

    pub async fn record_failed_call(&self, plugins: &Plugins) -> Result<WebhookRecording> {
        let found = self.failures(plugins)?.into_iter().rfind(|(number, _)| self.pass == 0 || self.pass == *number);
        let (_, failure) =
            found.with_context(|| format!("call {} is forgotten, or is not this object's", self.pass))?;
        Ok(WebhookRecording::new(&failure, self.secrets).await)
    }
}
