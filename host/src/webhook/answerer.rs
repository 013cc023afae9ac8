//! One version of a plugin, ready to be asked.

use super::caller::Caller;
use crate::{runtime::now_ms, sandbox::Guest};
use serde_json::{Map, Value};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use windlass_core::{
    access::controller::ResolvedController,
    k8s::kind::KindName,
    spec::{limits::Limits, manifest::Manifest},
};

/// Somebody is waiting for each call.
const TIME_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Answerer {
    pub release: String,
    pub guest: Guest,
    pub config: Map<String, Value>,
    pub limits: Limits,
    pub manifest: Manifest,
    /// For each hooked kind, what its webhook may read. Unset while the version may only convert.
    pub readers: Option<BTreeMap<KindName, Arc<ResolvedController>>>,
}

impl Answerer {
    pub(super) fn caller(&self) -> Caller<'_> {
        let limits = Limits { timeout: self.limits.timeout.min(TIME_LIMIT), ..self.limits };
        Caller::new(&self.guest, &self.config, limits, now_ms(), rand::random())
    }
}
