//! Runs a Go module's `init` functions once, and makes the memory that they leave the start of every call.

use super::packages::{Package, SDK};
use crate::sandbox::{self, Compiler};
use anyhow::{Context, Result, ensure};
use std::{path::PathBuf, time::Duration};
use wasm_encoder::{DataSection, RawSection};
use wasmparser::{Parser, Payload};
use wasmtime::{
    Caller, Engine, Extern, Instance, Linker, Module, Store, StoreLimits, StoreLimitsBuilder, Val, bail, format_err,
};
use wasmtime_wizer::{InstanceState, SnapshotVal, ValType, Wizer};
use windlass_core::spec::limits::{Limits, MAX_WASM_BYTES};

/// The SDK's export that readies the runtime for a snapshot.
const PREPARE: &str = "windlass-prepare-snapshot";
const WASI: &str = "wasi_snapshot_preview1";
/// The SDK asks for its resolution once the libraries have started.
const OWN_INIT_CLOCK: u32 = 101;
const BAD_DESCRIPTOR: i32 = 8;
const PROGRAM_NAME: &[u8] = b"plugin\0";
/// The runtime and libraries keep a few timestamps. A generator that was seeded from the clock takes 5 KiB.
const MAX_CLOCK_BYTES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(30);

/// Files that make each of the project's own packages start after the SDK, and so be told from a library.
pub fn overlay(packages: &[Package]) -> impl Iterator<Item = (PathBuf, String)> {
    let uses_sdk = packages.iter().any(|package| package.import_path == SDK && !package.module.main);
    let own = packages.iter().filter(move |package| uses_sdk && package.module.main && !package.name.is_empty());
    own.filter(|package| package.imports.iter().all(|path| path != SDK)).map(|package| {
        (package.dir.join("windlass_overlay.go"), format!("package {}\nimport _ {SDK:?}\n", package.name))
    })
}

/// Fails, saying why, if calls would be able to tell.
pub fn take(module: &[u8]) -> Result<Vec<u8>> {
    let mut wizer = Wizer::new();
    wizer.init_func(PREPARE);
    let (context, instrumented) = wizer.instrument(module)?;
    let engine = sandbox::engine(Compiler::QUICKEST)?;
    let (module, clock) = (Module::new(&engine, instrumented)?, engine.clone());
    std::thread::spawn(move || {
        std::thread::sleep(PATIENCE);
        clock.increment_epoch();
    });
    let [first, second] = [1_000_000_000, 1_234_567_891].map(|now| Started::at(&engine, &module, now));
    let (mut first, mut second) = (first?, second?);
    let (ours, theirs) = (first.memory("memory"), second.memory("memory"));
    let differing = ours.iter().zip(theirs).filter(|(a, b)| a != b).count() + ours.len().abs_diff(theirs.len());
    ensure!(differing <= MAX_CLOCK_BYTES, "a library seeds a random generator from the time");
    let snapshot = without_empty_segments(&futures::executor::block_on(wizer.snapshot(&context, &mut first))?)?;
    ensure!(snapshot.len() as u64 <= MAX_WASM_BYTES / 2, "they leave too much in memory");
    Ok(snapshot)
}

/// Wizer keeps the places of the old data segments. Go never refers to one, and may have used all that a module can have.
fn without_empty_segments(module: &[u8]) -> Result<Vec<u8>> {
    let mut rewritten = wasm_encoder::Module::new();
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::DataSection(segments) => {
                let mut kept = DataSection::new();
                for segment in segments {
                    let segment = segment?;
                    if !segment.data.is_empty() {
                        kept.raw(&module[segment.range]);
                    }
                }
                rewritten.section(&kept);
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    rewritten.section(&RawSection { id, data: &module[range] });
                }
            }
        }
    }
    Ok(rewritten.finish())
}

struct World {
    unix_seconds: u64,
    /// It stays behind the clock of any call, which starts near zero.
    nanoseconds: u64,
    is_seeded: bool,
    is_in_own_init: bool,
    limits: StoreLimits,
}

struct Started(Store<World>, Instance);

impl Started {
    fn at(engine: &Engine, module: &Module, unix_seconds: u64) -> Result<Self> {
        let limits = StoreLimitsBuilder::new().memory_size(Limits::default().memory as usize).build();
        let mut store =
            Store::new(engine, World { unix_seconds, nanoseconds: 0, is_seeded: false, is_in_own_init: false, limits });
        store.limiter(|world| &mut world.limits);
        store.set_epoch_deadline(1);
        let instance = linker(engine, module)?.instantiate(&mut store, module)?;
        for step in ["_initialize", PREPARE] {
            let function = instance.get_typed_func::<(), ()>(&mut store, step).ok().context("the SDK is too old")?;
            function.call(&mut store, ()).map_err(|error| anyhow::anyhow!("{}", error.root_cause()))?;
            store.data_mut().is_in_own_init = false;
        }
        Ok(Self(store, instance))
    }

    fn memory(&mut self, name: &str) -> &[u8] {
        self.1.get_memory(&mut self.0, name).map_or(&[], |memory| memory.data(&self.0))
    }
}

type Guest<'a> = Caller<'a, World>;

fn write(guest: &mut Guest, pieces: &[(u32, &[u8])]) -> wasmtime::Result<i32> {
    let memory = guest.get_export("memory").and_then(Extern::into_memory).ok_or_else(|| format_err!("no memory"))?;
    pieces.iter().try_for_each(|(at, bytes)| memory.write(&mut *guest, *at as usize, bytes))?;
    Ok(0)
}

/// What the sandbox would answer, for the few imports that leave no trace outside the module.
fn linker(engine: &Engine, module: &Module) -> wasmtime::Result<Linker<World>> {
    let mut linker = Linker::new(engine);
    linker.allow_shadowing(true);
    for import in module.imports() {
        let (Some(signature), name) = (import.ty().func().cloned(), import.name().to_owned()) else { continue };
        linker.func_new(import.module(), import.name(), signature, move |_, _, _| match &*name {
            "fd_write" | "emit" => bail!("they print or log"),
            "poll_oneoff" => bail!("they panic, sleep or set a timer"),
            name => bail!("they call `{name}`"),
        })?;
    }
    linker.func_wrap(WASI, "args_sizes_get", |mut guest: Guest, count: u32, bytes: u32| {
        write(&mut guest, &[(count, &1u32.to_le_bytes()), (bytes, &(PROGRAM_NAME.len() as u32).to_le_bytes())])
    })?;
    linker.func_wrap(WASI, "args_get", |mut guest: Guest, list: u32, text: u32| {
        write(&mut guest, &[(list, &text.to_le_bytes()), (text, PROGRAM_NAME)])
    })?;
    linker.func_wrap(WASI, "environ_sizes_get", |mut guest: Guest, count: u32, bytes: u32| {
        write(&mut guest, &[(count, &[0; 4]), (bytes, &[0; 4])])
    })?;
    linker.func_wrap(WASI, "clock_time_get", |mut guest: Guest, clock: u32, _: u64, time: u32| {
        let world = guest.data_mut();
        if clock == 0 && world.is_in_own_init {
            bail!("they read the time, as logging and time.LoadLocation also do");
        }
        world.nanoseconds += 1;
        let now = if clock == 0 { world.unix_seconds * 1_000_000_000 } else { world.nanoseconds };
        write(&mut guest, &[(time, &now.to_le_bytes())])
    })?;
    linker.func_wrap(WASI, "clock_res_get", |mut guest: Guest, clock: u32, _: u32| {
        guest.data_mut().is_in_own_init = clock == OWN_INIT_CLOCK;
        0
    })?;
    // The first draw is the runtime's own seed, which each call replaces.
    linker.func_wrap(WASI, "random_get", |mut guest: Guest, at: u32, length: u32| {
        if std::mem::replace(&mut guest.data_mut().is_seeded, true) || length != 32 {
            bail!("they draw random bytes");
        }
        write(&mut guest, &[(at, &[1; 32])])
    })?;
    linker.func_wrap(WASI, "sched_yield", || 0)?;
    for name in ["fd_prestat_get", "fd_fdstat_get"] {
        linker.func_wrap(WASI, name, |_: u32, _: u32| BAD_DESCRIPTOR)?;
    }
    Ok(linker)
}

impl InstanceState for Started {
    async fn global_get(&mut self, name: &str, _: ValType) -> SnapshotVal {
        match self.1.get_global(&mut self.0, name).map(|global| global.get(&mut self.0)) {
            Some(Val::I32(value)) => SnapshotVal::I32(value),
            Some(Val::I64(value)) => SnapshotVal::I64(value),
            _ => unreachable!("Go's globals are integers"),
        }
    }

    async fn memory_contents(&mut self, name: &str, contents: impl FnOnce(&[u8]) + Send) {
        contents(self.memory(name));
    }
}
