//! Everything that one instance can reach, whichever version of the contract it speaks.

use super::{
    ambient::Noted,
    certificates, failure,
    http::{Http, Session},
    journal::{Journal, Stream},
    packed::Files,
    scheduler::TICKS_PER_SLICE,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use wasmtime::{
    Engine, ResourceLimiter, Store,
    component::{HasSelf, Linker},
};
use wasmtime_wasi::{ResourceTable, WasiCtx, WasiCtxView, WasiView, p2::bindings::random::insecure_seed};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
use windlass_core::spec::{
    call::Cluster,
    contract::{Ask, Problem},
    limits::{self, Limits, MAX_RESPONSE_BYTES},
};

const MAX_ASKS: usize = 20_000;
const MAX_ASKED_BYTES: usize = 256 << 20;
const MAX_HANDLES: usize = 4096;
const MAX_HEADER_BYTES: usize = 32 << 10;
/// Per request. The host cannot be interrupted while it makes them.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub struct Inputs {
    pub now_ms: u64,
    pub seed: [u8; 32],
    pub limits: Limits,
    pub cluster: Option<Arc<dyn Cluster>>,
    pub http: Http,
}

pub struct State {
    pub journal: Journal,
    cluster: Option<Arc<dyn Cluster>>,
    files: Arc<Files>,
    now_ms: u64,
    /// Apart from what the guest draws.
    keys: ChaCha20Rng,
    hash_seed: Noted<u128>,
    asks: usize,
    asked_bytes: usize,
    memory: MemoryBudget,
    table: ResourceTable,
    wasi: WasiCtx,
    wasi_http: WasiHttpCtx,
    http: Session,
}

impl State {
    pub fn add_wasi_to_linker(linker: &mut Linker<Self>) -> wasmtime::Result<()> {
        wasmtime_wasi::p2::add_to_linker_async(linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
        insecure_seed::add_to_linker::<_, HasSelf<_>>(linker.allow_shadowing(true), |state| &mut state.hash_seed)
    }

    pub fn store(engine: &Engine, inputs: Inputs, files: Arc<Files>, journal: Journal) -> Store<Self> {
        let mut random = ChaCha20Rng::from_seed(inputs.seed);
        let mut keys = random.clone();
        keys.set_stream(1);
        let hash_seed = Noted(random.random(), journal.clone());
        let wasi = WasiCtx::builder()
            // Libraries such as Go's klog, which k8s.io/api brings in, read the program's name as they start.
            .arg("plugin")
            .wall_clock(Noted(Duration::from_millis(inputs.now_ms), journal.clone()))
            .monotonic_clock(Noted(Instant::now(), journal.clone()))
            .insecure_random(Noted(ChaCha20Rng::from_rng(&mut random), journal.clone()))
            .secure_random(Noted(random, journal.clone()))
            .max_random_size(MAX_RANDOM_BYTES)
            .stdout(journal.output(Stream::Stdout))
            .stderr(journal.output(Stream::Stderr))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let mut wasi_http = WasiHttpCtx::new();
        wasi_http.set_field_size_limit(MAX_HEADER_BYTES);
        let state = Self {
            http: Session::new(inputs.http, inputs.cluster.clone(), inputs.limits.timeout, journal.clone()),
            journal,
            cluster: inputs.cluster,
            files,
            now_ms: inputs.now_ms,
            keys,
            hash_seed,
            asks: 0,
            asked_bytes: 0,
            memory: MemoryBudget { limit: inputs.limits.memory, used: 0 },
            table,
            wasi,
            wasi_http,
        };
        let mut store = Store::new(engine, state);
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(MAX_RESPONSE_BYTES);
        store.set_max_component_handles(4 * MAX_HANDLES);
        store.set_epoch_deadline(TICKS_PER_SLICE);
        store.epoch_deadline_async_yield_and_update(TICKS_PER_SLICE);
        store
    }

    /// The outer error ends the call; the inner one is the guest's to handle.
    pub async fn ask(&mut self, ask: Ask) -> wasmtime::Result<Result<Vec<String>, Problem>> {
        let Some(cluster) = &self.cluster else {
            return Ok(Err(Problem::new("NotGranted", "describe and convert cannot read the cluster")));
        };
        self.asks += 1;
        if self.asks > MAX_ASKS {
            return Err(limits::exceeded(format!("the guest made more than {MAX_ASKS} reads")).into());
        }
        let answer = cluster.ask(&ask).await;
        let asked = match &ask {
            Ask::Children { api_version, kind } => api_version.len() + kind.len(),
            Ask::Read { query } => query.len(),
            Ask::Kinds { api_version } => api_version.len(),
            Ask::RejectedWrites | Ask::ServerVersion => 0,
        };
        let answered = match &answer {
            Ok(objects) => objects.iter().map(|object| object.len()).sum(),
            Err(problem) => problem.message.len(),
        };
        self.count_read(asked + answered)?;
        let copy = match &answer {
            Ok(objects) => Ok(objects.iter().map(|object| String::from(&**object)).collect()),
            Err(problem) => Err(problem.clone()),
        };
        self.journal.asked(ask, answer);
        Ok(copy)
    }

    fn count_read(&mut self, bytes: usize) -> wasmtime::Result<()> {
        self.asked_bytes += bytes;
        if self.asked_bytes > MAX_ASKED_BYTES {
            return Err(limits::exceeded(format!("the guest read more than {} MiB", MAX_ASKED_BYTES >> 20)).into());
        }
        Ok(())
    }

    pub fn packed_paths(&mut self) -> wasmtime::Result<Vec<String>> {
        self.count_read(self.files.keys().map(String::len).sum())?;
        Ok(self.files.keys().cloned().collect())
    }

    pub fn packed_file(&mut self, path: &str) -> wasmtime::Result<Option<Vec<u8>>> {
        self.count_read(self.files.get(path).map_or(0, Vec::len))?;
        Ok(self.files.get(path).cloned())
    }

    pub fn renew_certificate(&mut self, request: &str) -> Result<String, Problem> {
        // Its seed is no secret.
        self.cluster
            .as_ref()
            .ok_or_else(|| Problem::new("NotGranted", "describe and convert cannot make certificates"))?;
        self.journal.note_unrepeatable();
        let renewed = certificates::renew(request, self.now_ms, &mut self.keys);
        renewed.map_err(|error| Problem::new("CertificateInvalid", format!("{error:#}")))
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.http, table: &mut self.table, ctx: &mut self.wasi_http }
    }
}

/// One budget for all memories and tables, where Wasmtime's own limiter counts each apart.
struct MemoryBudget {
    limit: u64,
    used: u64,
}

impl MemoryBudget {
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.limit { Err(failure::out_of_memory(self.limit).into()) } else { Ok(true) }
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }
}
