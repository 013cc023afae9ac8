//! Wasmtime's settings.

use anyhow::Result;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Strategy};

const MEMORIES_PER_CALL: u32 = 2;
const TABLES_PER_CALL: u32 = 8;
const CORE_INSTANCES_PER_CALL: u32 = 128;

/// From this size, a component's instances give all their pages back after a call. Each slot that it had ever used would
/// otherwise keep some 14 MiB, to save a small part of a call that is long anyway.
pub const LARGE_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Compiler {
    Optimising,
    /// Several times as quick, and its code is about half as fast. It is only for what this machine has just built.
    Baseline,
}

impl Compiler {
    pub const QUICKEST: Self = if cfg!(target_arch = "x86_64") { Self::Baseline } else { Self::Optimising };
}

/// Everything that shapes compiled code, which the compiling process and the host must agree on.
fn config(compiler: Compiler) -> Config {
    let mut config = Config::new();
    config.strategy(if compiler == Compiler::Baseline { Strategy::Winch } else { Strategy::Cranelift });
    config.epoch_interruption(true);
    // Replay must give the same answer on another processor.
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    // Failures are explained by the guest's own message, so nothing reads these.
    config.wasm_backtrace_max_frames(None).generate_address_map(false).native_unwind_info(false);
    config
}

/// One with no instance pool.
pub fn plain(compiler: Compiler) -> Result<Engine> {
    Ok(Engine::new(&config(compiler))?)
}

/// The engine for most components, and the one for [large ones](LARGE_BYTES). They run the same machine code.
pub fn for_running(calls: u32) -> Result<[Engine; 2]> {
    let pooled = |pool| Engine::new(config(Compiler::Optimising).allocation_strategy(pool));
    let usual = pooled(keeping_pages(pool(calls))).or_else(|error| {
        // A pool reserves 2.5 TiB of address space, which `ulimit -v` and some ARM kernels refuse.
        tracing::warn!("cannot reserve the instance pool, so calls will be slower: {error:#}");
        plain(Compiler::Optimising)
    })?;
    let large = pooled(pool(calls)).unwrap_or_else(|_| usual.clone());
    Ok([usual, large])
}

fn pool(calls: u32) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(calls)
        .total_stacks(calls)
        .total_core_instances(calls * CORE_INSTANCES_PER_CALL)
        .max_core_instances_per_component(CORE_INSTANCES_PER_CALL)
        .total_memories(calls * MEMORIES_PER_CALL)
        .max_memories_per_component(MEMORIES_PER_CALL)
        .max_memories_per_module(MEMORIES_PER_CALL)
        .total_tables(calls * TABLES_PER_CALL)
        .max_tables_per_component(TABLES_PER_CALL)
        .max_tables_per_module(TABLES_PER_CALL)
        .table_elements(200_000)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(16 << 20)
        .max_unused_warm_slots(16);
    pool
}

fn keeping_pages(mut pool: PoolingAllocationConfig) -> PoolingAllocationConfig {
    // Resetting pages in place beats faulting them in again, but only if the kernel can say which are dirty.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(4 << 20).table_keep_resident(64 << 10);
    }
    pool
}
