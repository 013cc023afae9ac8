//! Sends commands to a running host.

use super::{access::Right, link::Link};
use crate::{
    adopt::Order,
    inspect::{
        failed_calls::FailedCall,
        fleet::Fleet,
        parents::{Parents, Search},
        question::Question,
        recording::Recording,
        report::Explanation,
        webhook_recording::WebhookRecording,
    },
};
use anyhow::{Context, Result, ensure};
use http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::json;
use std::time::Duration;
use windlass_core::api::request::escape;

impl Link {
    /// `verb` is `approve` or `rollback`. Returns what the host did, in words.
    pub async fn decide(&self, plugin: &str, verb: &str) -> Result<String> {
        self.send(Right::Act, &format!("/plugins/{}/{verb}", escape(plugin)), String::new()).await
    }

    pub async fn uninstall(&self, plugin: &str, timeout: Duration, drop_versions: bool) -> Result<()> {
        let query = format!("seconds={}&dropVersions={drop_versions}", timeout.as_secs());
        self.send(Right::Act, &format!("/plugins/{}/uninstall?{query}", escape(plugin)), String::new()).await.map(drop)
    }

    pub async fn adopt(&self, order: &Order) -> Result<String> {
        self.send(Right::Act, "/adopt", serde_json::to_string(order)?).await
    }

    /// An empty name stands for all plugins.
    pub async fn fleet(&self, plugin: &str) -> Result<Fleet> {
        let fleet: Fleet = self.read("/status", json!({"plugin": plugin}).to_string()).await?;
        let is_whole = fleet.replicas.iter().all(|replica| replica.error.is_none());
        ensure!(plugin.is_empty() || !is_whole || !fleet.plugins.is_empty(), "the host has no plugin named {plugin:?}");
        Ok(fleet)
    }

    pub async fn parents(&self, search: &Search) -> Result<Parents> {
        self.read("/parents", serde_json::to_string(search)?).await
    }

    pub async fn explain(&self, question: &Question) -> Result<Vec<Explanation>> {
        self.read(&format!("/explain?{}", query(question)), String::new()).await
    }

    pub async fn explain_webhooks(&self, question: &Question) -> Result<Vec<FailedCall>> {
        self.read(&format!("/explain/webhooks?{}", query(question)), String::new()).await
    }

    pub async fn record(&self, question: &Question) -> Result<Recording> {
        Recording::parse(&self.recording("/record", question).await?)
    }

    pub async fn record_webhook(&self, question: &Question) -> Result<WebhookRecording> {
        WebhookRecording::parse(&self.recording("/record/webhooks", question).await?)
    }

    async fn recording(&self, path: &str, question: &Question) -> Result<String> {
        let right = if question.secrets { Right::SeeSecrets } else { Right::Read };
        self.send(right, &format!("{path}?{}", query(question)), String::new()).await
    }

    async fn read<T: DeserializeOwned>(&self, path: &str, json: String) -> Result<T> {
        serde_json::from_str(&self.send(Right::Read, path, json).await?).context("cannot read the host's answer")
    }

    async fn send(&self, right: Right, path: &str, json: String) -> Result<String> {
        let (status, text) = self.post(right, path, json).await?;
        ensure!(status != StatusCode::NOT_FOUND || !text.is_empty(), "the host is too old for this command");
        ensure!(status.is_success(), "{}", text.trim_end());
        Ok(text)
    }
}

fn query(Question { kind, name, namespace, pass, secrets, .. }: &Question) -> String {
    let [kind, name, namespace] = [kind, name, namespace].map(|text| escape(text));
    format!("kind={kind}&name={name}&namespace={namespace}&pass={pass}&secrets={secrets}")
}
