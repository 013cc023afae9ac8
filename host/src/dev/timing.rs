//! Times a reconcile in a fresh instance, for the benchmarks.

use crate::sandbox::{Guest, Http};
use anyhow::{Result, ensure};
use futures::future::BoxFuture;
use std::{
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};
use windlass_core::spec::{
    call::{Call, Cluster},
    contract::{Answer, Ask, Outcome, Phase, Request},
};

struct EmptyCluster;

impl Cluster for EmptyCluster {
    fn ask<'a>(&'a self, _: &'a Ask) -> BoxFuture<'a, Answer> {
        Box::pin(async { Ok(Vec::new()) })
    }
}

/// The mean over this many calls, with a parent given as JSON and an empty cluster.
pub async fn time_calls(guest: Guest, controller: String, parent: &str, calls: NonZeroU32) -> Result<Duration> {
    let request = Request { controller, phase: Phase::Active, parent: parent.into(), config: "{}".into(), now_ms: 0 };
    // On a worker, as a pass would be.
    let timing = tokio::spawn(async move {
        let started = Instant::now();
        for _ in 0..calls.get() {
            let (request, limits, cluster) = (request.clone(), Default::default(), Arc::new(EmptyCluster));
            let call = Call { request, seed: rand::random(), limits, cluster, http: Http::Off };
            let outcome = guest.reconcile(call).await.result?.outcome;
            ensure!(outcome == Outcome::Done, "the guest answered {outcome:?}");
        }
        Ok(started.elapsed() / calls.get())
    });
    timing.await?
}
