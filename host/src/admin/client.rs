//! Sends commands to a running host.

use super::local::COMMAND_HEADER;
use crate::{
    adopt::Order,
    inspect::{
        failed_calls::FailedCall, question::Question, recording::Recording, report::Explanation,
        webhook_recording::WebhookRecording,
    },
};
use anyhow::{Context, Result, ensure};
use std::time::Duration;
use windlass_core::api::request::escape;

pub struct Client<'a> {
    pub addr: &'a str,
}

impl Client<'_> {
    /// `verb` is `approve` or `rollback`. Returns what the host did, in words.
    pub async fn decide(&self, plugin: &str, verb: &str) -> Result<String> {
        self.post(&format!("/plugins/{}/{verb}", escape(plugin))).await
    }

    pub async fn uninstall(&self, plugin: &str, timeout: Duration, drop_versions: bool) -> Result<()> {
        let query = format!("seconds={}&dropVersions={drop_versions}", timeout.as_secs());
        self.post(&format!("/plugins/{}/uninstall?{query}", escape(plugin))).await.map(drop)
    }

    pub async fn adopt(&self, order: &Order) -> Result<String> {
        self.send("/adopt", serde_json::to_string(order)?).await
    }

    pub async fn explain(&self, question: &Question) -> Result<Vec<Explanation>> {
        let answer = self.post(&format!("/explain?{}", query(question))).await?;
        serde_json::from_str(&answer).context("cannot read the host's answer")
    }

    pub async fn record(&self, question: &Question) -> Result<Recording> {
        Recording::parse(&self.post(&format!("/record?{}", query(question))).await?)
    }

    pub async fn explain_webhooks(&self, question: &Question) -> Result<Vec<FailedCall>> {
        let answer = self.post(&format!("/explain/webhooks?{}", query(question))).await?;
        serde_json::from_str(&answer).context("cannot read the host's answer")
    }

    pub async fn record_webhook(&self, question: &Question) -> Result<WebhookRecording> {
        WebhookRecording::parse(&self.post(&format!("/record/webhooks?{}", query(question))).await?)
    }

    async fn post(&self, path: &str) -> Result<String> {
        self.send(path, String::new()).await
    }

    async fn send(&self, path: &str, json: String) -> Result<String> {
        let addr = self.addr;
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()?
            .post(format!("http://{addr}{path}"))
            .header(COMMAND_HEADER, "1")
            .header("content-type", "application/json")
            .body(json);
        let response = match request.send().await {
            Err(error) if !error.is_connect() && !error.is_builder() => {
                return Err(error).context(format!("the host at {addr} went away before it answered; run this again"));
            }
            sent => sent.with_context(|| format!("no Windlass host answers at {addr}; pass --admin-addr"))?,
        };
        let succeeded = response.status().is_success();
        let text = response.text().await?;
        ensure!(succeeded, "{}", text.trim_end());
        Ok(text)
    }
}

fn query(Question { kind, name, namespace, pass, secrets }: &Question) -> String {
    let [kind, name, namespace] = [kind, name, namespace].map(|text| escape(text));
    format!("kind={kind}&name={name}&namespace={namespace}&pass={pass}&secrets={secrets}")
}
