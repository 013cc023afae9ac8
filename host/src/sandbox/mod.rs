//! Runs guests: a fresh instance for each call, with no files, environment or sockets, and limits on the rest.

mod ambient;
pub mod certificates;
mod cgroup;
mod compile;
mod compiler;
mod engine;
mod failure;
mod http;
mod journal;
pub mod packed;
mod scheduler;
mod sections;
mod state;
#[cfg(test)]
mod tests;
mod v1;

pub use self::http::{ChildNetwork, Http, Outbound, Secrets};
pub use compile::{digest, evict};
pub use compiler::{OutOfMemory, compile_stdin};
pub use engine::{Compiler, plain as engine};
pub use sections::DRAFT_MARK;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use compile::CompileCache;
use futures::future::BoxFuture;
use journal::Journal;
use parking_lot::Mutex;
use scheduler::{Habit, Scheduler, Usage};
use state::{Inputs, State};
use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Weak},
    time::Instant,
};
use tokio::sync::Semaphore;
use wasmtime::{Engine, Store, component::Linker};
use windlass_core::spec::{
    call::{self, Call, Called, Cluster, HttpMode},
    contract::Problem,
    limits::{self, Limits},
    transcript::Transcript,
    webhooks::Export,
};

const MAX_CALLS: u32 = 256;
/// So that one plugin whose calls hang leaves instances for the others.
const MAX_CALLS_PER_GUEST: usize = 64;
/// Webhooks have instances of their own, so that no pass can keep them waiting.
const MAX_WEBHOOK_CALLS: u32 = 64;
const MAX_WEBHOOK_CALLS_PER_GUEST: usize = 8;
/// `describe` has no `now-ms`; a fixed clock keeps the manifest a function of the config.
const DESCRIBE_NOW_MS: u64 = 1_000_000_000_000;

pub struct Sandbox {
    linker: Linker<State>,
    large_linker: Linker<State>,
    /// Without it, a draft is compiled like any other component.
    draft_linker: Option<Linker<State>>,
    cache: CompileCache,
    /// By the digest of the code alone, so that plugins that differ in their packed files share it.
    linked: Mutex<HashMap<String, Weak<v1::Linked>>>,
    passes: Arc<Lane>,
    webhooks: Arc<Lane>,
}

/// The instances and threads for one sort of call.
struct Lane {
    scheduler: Scheduler,
    slots: Arc<Semaphore>,
}

impl Lane {
    fn open(engines: &[Engine], calls: u32, niceness: i32) -> Result<Arc<Self>> {
        let scheduler = Scheduler::start(engines, niceness).context("cannot start the sandbox's threads")?;
        Ok(Arc::new(Self { scheduler, slots: Semaphore::new(calls as usize).into() }))
    }

    fn share(self: &Arc<Self>, calls: usize) -> Arc<Share> {
        Arc::new(Share { lane: self.clone(), habit: Habit::default(), slots: Semaphore::new(calls) })
    }
}

/// One guest's part of a lane.
struct Share {
    lane: Arc<Lane>,
    habit: Habit,
    slots: Semaphore,
}

/// One call of `validate`, `default` or `convert`.
#[derive(Clone)]
pub struct HookCall {
    pub export: Export,
    pub request: Arc<str>,
    pub now_ms: u64,
    pub seed: [u8; 32],
    pub limits: Limits,
}

/// A compiled and linked plugin.
#[derive(Clone)]
pub struct Guest {
    digest: Arc<str>,
    plugin: Arc<v1::Linked>,
    files: Arc<packed::Files>,
    shows_its_use_of_time: bool,
    passes: Arc<Share>,
    webhooks: Arc<Share>,
}

impl Sandbox {
    /// Compiled guests are kept in `compiled` under `cache_dir`.
    pub fn new(cache_dir: &Path) -> Result<Arc<Self>> {
        Self::open(cache_dir, false)
    }

    pub fn open(cache_dir: &Path, takes_drafts: bool) -> Result<Arc<Self>> {
        let mut engines = Vec::from(engine::for_running(MAX_CALLS + MAX_WEBHOOK_CALLS)?);
        engines.extend(takes_drafts.then(|| engine::plain(Compiler::QUICKEST)).transpose()?);
        let linker = |engine: &Engine| {
            let mut linker = Linker::new(engine);
            State::add_wasi_to_linker(&mut linker)?;
            v1::add_to_linker(&mut linker)?;
            anyhow::Ok(linker)
        };
        Ok(Arc::new(Self {
            linker: linker(&engines[0])?,
            large_linker: linker(&engines[1])?,
            draft_linker: engines.get(2).map(linker).transpose()?,
            cache: CompileCache::open(&cache_dir.join("compiled"))?,
            linked: Mutex::default(),
            passes: Lane::open(&engines, MAX_CALLS, scheduler::NICENESS)?,
            webhooks: Lane::open(&engines, MAX_WEBHOOK_CALLS, 0)?,
        }))
    }

    pub async fn load(&self, wasm: Bytes) -> Result<Guest> {
        compile::check_header(&wasm)?;
        let split = move || {
            let (code, files) = packed::split(&wasm)?;
            let whole = digest(&wasm);
            let code_digest = if files.is_empty() { whole.clone() } else { digest(&code) };
            anyhow::Ok((sections::shows_its_use_of_time(&code), code_digest, code, whole, files))
        };
        let (shows_its_use_of_time, code_digest, code, digest, files) = tokio::task::spawn_blocking(split).await??;
        let known = self.linked.lock().get(&code_digest).and_then(Weak::upgrade);
        let plugin = match known {
            Some(plugin) => plugin,
            None => Arc::new(self.link(code, &code_digest).await?),
        };
        let mut linked = self.linked.lock();
        linked.retain(|_, plugin| plugin.strong_count() > 0);
        Ok(Guest {
            digest: digest.into(),
            plugin: linked.entry(code_digest).or_insert(Arc::downgrade(&plugin)).upgrade().unwrap_or(plugin),
            files: files.into(),
            shows_its_use_of_time,
            passes: self.passes.share(MAX_CALLS_PER_GUEST),
            webhooks: self.webhooks.share(MAX_WEBHOOK_CALLS_PER_GUEST),
        })
    }

    async fn link(&self, code: Bytes, digest: &str) -> Result<v1::Linked> {
        let (linker, compiler) = match &self.draft_linker {
            Some(linker) if code.ends_with(DRAFT_MARK) => (linker, Compiler::QUICKEST),
            _ if code.len() < engine::LARGE_BYTES => (&self.linker, Compiler::Optimising),
            _ => (&self.large_linker, Compiler::Optimising),
        };
        let component = self.cache.load(linker.engine(), compiler, code, digest).await?;
        let kind = component.component_type();
        let exports: Vec<_> = kind.exports(linker.engine()).map(|(name, _)| name).collect();
        if !exports.iter().any(|name| name.starts_with(v1::EXPORT_PREFIX)) {
            let found = if exports.is_empty() { "nothing".to_owned() } else { exports.join(", ") };
            let found = journal::clip(&found, 512);
            bail!(
                "not a plugin for this host: it exports {found}, not windlass:plugin/reconciler@{}",
                v1::FIRST_VERSION
            );
        }
        v1::Linked::new(linker, &component).map_err(anyhow::Error::from).with_context(|| {
            format!(
                "the component does not fit the windlass:plugin@{} world, the newest that this host has",
                v1::VERSION
            )
        })
    }
}

impl Guest {
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn files(&self) -> &packed::Files {
        &self.files
    }

    /// The version of the contract that serves this guest.
    pub fn contract(&self) -> &'static str {
        self.plugin.contract
    }

    /// The manifest, as JSON text.
    pub async fn describe(&self, config: &str, limits: &Limits) -> Result<String, Problem> {
        let inputs =
            Inputs { now_ms: DESCRIBE_NOW_MS, seed: [0; 32], limits: limits.clone(), cluster: None, http: Http::Off };
        let (plugin, config) = (self.plugin.clone(), config.to_owned());
        self.run(&self.passes, inputs, move |store| async move { plugin.describe(store, &config).await }).await.result?
    }

    pub async fn reconcile(&self, call: Call<Http>) -> Called {
        let Call { request, seed, limits, cluster, http } = call;
        let inputs = Inputs { now_ms: request.now_ms, seed, limits, cluster: Some(cluster), http };
        let plugin = self.plugin.clone();
        let called =
            self.run(&self.passes, inputs, move |store| async move { plugin.reconcile(store, request).await }).await;
        let result = called.result.and_then(|response| limits::check_counts(&response).map(|()| response));
        Called { result, ..called }
    }

    pub fn exports_webhooks(&self) -> bool {
        self.plugin.exports_webhooks()
    }

    pub async fn webhook(
        &self,
        call: &HookCall,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> (Result<String, Problem>, Transcript) {
        let (plugin, HookCall { export, request, now_ms, seed, limits }) = (self.plugin.clone(), call.clone());
        let inputs = Inputs { now_ms, seed, limits, cluster, http: Http::Off };
        let call = move |store| async move { plugin.webhook(store, export, &request).await };
        let Called { result, transcript, .. } = self.run(&self.webhooks, inputs, call).await;
        (result.flatten(), transcript)
    }

    async fn run<T, F>(
        &self,
        Share { lane, habit, slots }: &Share,
        inputs: Inputs,
        call: impl FnOnce(Store<State>) -> F,
    ) -> Called<T>
    where
        T: Send + 'static,
        F: Future<Output = wasmtime::Result<T>> + Send + 'static,
    {
        // Neither semaphore is ever closed.
        let _share = slots.acquire().await;
        let slot = lane.slots.clone().acquire_owned().await;

        let started = Instant::now();
        let timeout = inputs.limits.timeout;
        let (journal, usage) = (Journal::default(), Usage::default());
        let call = call(State::store(self.plugin.engine(), inputs, self.files.clone(), journal.clone()));
        // A timed-out call may be dropped on another thread a moment later. Its slot must outlive its instance.
        let call = async move {
            let _slot = slot;
            call.await
        };
        let ended = tokio::time::timeout(timeout, lane.scheduler.run(habit, &usage, call)).await;
        let is_repeatable = self.shows_its_use_of_time && journal.is_repeatable();
        let (transcript, last_words) = journal.finish();
        let result = match ended {
            Ok(Some(result)) => result.map_err(|error| failure::explain(&error, &last_words)),
            Ok(None) => Err(failure::trapped("the host failed while it served the guest")),
            Err(_) => Err(failure::timed_out(timeout)),
        };
        Called { result, transcript, elapsed: started.elapsed(), busy: usage.get(), is_repeatable, is_reused: false }
    }
}

/// A guest with the origins that it may call, if there are any.
pub struct Connected(pub Guest, pub Option<Arc<Outbound>>);

impl call::Component for Connected {
    fn digest(&self) -> &str {
        self.0.digest()
    }

    fn reconcile(&self, Call { request, seed, limits, cluster, http }: Call) -> BoxFuture<'_, Called> {
        let http = match (http, self.1.clone()) {
            (HttpMode::Recorded(exchanges), _) => Http::Recorded(exchanges),
            (_, None) => Http::Off,
            (HttpMode::Live, Some(outbound)) => Http::Live(outbound),
            (HttpMode::ReadOnly, Some(outbound)) => Http::ReadOnly(outbound),
        };
        Box::pin(self.0.reconcile(Call { request, seed, limits, cluster, http }))
    }
}
