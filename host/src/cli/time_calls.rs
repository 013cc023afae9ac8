use crate::sandbox::{Http, Sandbox};
use anyhow::{Context, Result, ensure};
use futures::future::BoxFuture;
use std::{num::NonZeroU32, path::PathBuf, process::ExitCode, sync::Arc, time::Instant};
use windlass_core::spec::{
    call::{Call, Cluster},
    contract::{Answer, Ask, Outcome, Phase, Request},
};

#[derive(clap::Args)]
pub struct Args {
    plugin: PathBuf,
    controller: String,
    calls: NonZeroU32,
    /// The parent, as JSON
    parent: String,
}

struct EmptyCluster;

impl Cluster for EmptyCluster {
    fn ask<'a>(&'a self, _: &'a Ask) -> BoxFuture<'a, Answer> {
        Box::pin(async { Ok(Vec::new()) })
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let wasm = std::fs::read(&args.plugin).with_context(|| format!("cannot read {}", args.plugin.display()))?;
    let guest = Sandbox::new(&crate::paths::cache_dir()?)?.load(wasm.into()).await?;
    let (parent, config) = (args.parent.into(), "{}".into());
    let request = Request { controller: args.controller, phase: Phase::Active, parent, config, now_ms: 0 };
    // On a worker, as a pass would be.
    let timing = tokio::spawn(async move {
        let started = Instant::now();
        for _ in 0..args.calls.get() {
            let (request, limits, cluster) = (request.clone(), Default::default(), Arc::new(EmptyCluster));
            let call = Call { request, seed: rand::random(), limits, cluster, http: Http::Off };
            let outcome = guest.reconcile(call).await.result?.outcome;
            ensure!(outcome == Outcome::Done, "the guest answered {outcome:?}");
        }
        Ok(started.elapsed() / args.calls.get())
    });
    println!("{}", timing.await??.as_secs_f64() * 1e6);
    Ok(ExitCode::SUCCESS)
}
