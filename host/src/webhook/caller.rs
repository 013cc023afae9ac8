//! Makes the calls of one version's webhooks, and remembers the last.

use crate::sandbox::{Guest, HookCall};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use std::sync::Arc;
use windlass_core::{
    pass::redact::Redactor,
    spec::{call::Cluster, contract::Problem, limits::Limits, transcript::Transcript, webhooks::Export},
    webhook::Exports,
};

/// An object must convert alike on every replica, at any time.
const CONVERSION_NOW_MS: u64 = 1_000_000_000_000;

pub struct Made {
    pub call: HookCall,
    pub transcript: Transcript,
    pub result: Result<String, Problem>,
}

pub struct Caller<'a> {
    guest: &'a Guest,
    config: &'a Map<String, Value>,
    limits: Limits,
    now_ms: u64,
    seed: [u8; 32],
    pub last: Mutex<Option<Made>>,
    /// Knows the Secrets that any of the calls has read.
    pub redactor: Mutex<Redactor>,
}

impl<'a> Caller<'a> {
    pub fn new(guest: &'a Guest, config: &'a Map<String, Value>, limits: Limits, now_ms: u64, seed: [u8; 32]) -> Self {
        Self { guest, config, limits, now_ms, seed, last: Mutex::default(), redactor: Mutex::default() }
    }
}

impl Exports for Caller<'_> {
    fn call(
        &self,
        export: Export,
        mut request: Value,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> BoxFuture<'_, Result<String, Problem>> {
        let (now_ms, seed) =
            if export == Export::Convert { (CONVERSION_NOW_MS, [0; 32]) } else { (self.now_ms, self.seed) };
        (request["config"], request["nowMs"]) = (self.config.clone().into(), now_ms.into());
        let call = HookCall { export, request: request.to_string().into(), now_ms, seed, limits: self.limits.clone() };
        Box::pin(async move {
            let (result, transcript) = self.guest.webhook(&call, cluster).await;
            self.redactor.lock().learn_given(&[], &transcript);
            *self.last.lock() = Some(Made { call, transcript, result: result.clone() });
            result
        })
    }
}
