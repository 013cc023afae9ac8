//! Passes a question on to the other replicas, so that any one of them can answer for all.

use super::access::{Caller, REPLICA_HEADER};
use crate::{
    replicas::{Contact, Seal, ShardTable},
    runtime::now_ms,
};
use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde::de::DeserializeOwned;
use std::{sync::Arc, time::Duration};

/// For what a replica can answer from memory.
pub const AT_ONCE: Duration = Duration::from_secs(3);
/// For what calls a guest or the API server.
pub const AT_LENGTH: Duration = Duration::from_secs(300);

pub struct Peers {
    table: Option<Arc<ShardTable>>,
    seal: Seal,
    http: reqwest::Client,
}

/// A request as it came.
pub struct Errand {
    pub caller: Caller,
    pub path: String,
    pub body: String,
}

impl Peers {
    pub fn new(table: Option<Arc<ShardTable>>, seal: Seal) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        Ok(Self { table, seal, http: http.connect_timeout(AT_ONCE).build()? })
    }

    /// `None` for a host that runs alone.
    pub fn own_name(&self) -> Option<String> {
        self.table.as_ref().map(|table| table.id())
    }

    /// Each of the others by name, with its answer. A replica that is asked by another speaks only for itself.
    pub async fn ask_all<T: DeserializeOwned>(&self, errand: &Errand, patience: Duration) -> Vec<(String, Result<T>)> {
        let table = self.table.as_ref().filter(|_| errand.caller != Caller::Replica);
        let ask = async |name: String| {
            let answer = self.ask(&name, errand, patience).await;
            (name, answer.and_then(|text| serde_json::from_str(&text).context("it runs another version")))
        };
        join_all(table.into_iter().flat_map(|table| table.contacts().into_keys()).map(ask)).await
    }

    pub async fn ask(&self, name: &str, Errand { path, body, .. }: &Errand, patience: Duration) -> Result<String> {
        let table = self.table.as_ref().context("this host runs alone")?;
        let Contact { address, .. } = table.contacts().remove(name).flatten().context("it runs an earlier version")?;
        let request = self.http.post(format!("http://{address}{path}")).timeout(patience).body(body.clone());
        let request =
            request.header(REPLICA_HEADER, format!("{} {}", table.id(), self.seal.sign(name, path, now_ms())));
        let response = request.header("content-type", "application/json").send().await;
        let response = response.ok().with_context(|| format!("no answer from {address}"))?;
        let (succeeded, text) = (response.status().is_success(), response.text().await?);
        ensure!(succeeded, "{}", text.trim_end());
        Ok(text)
    }
}
