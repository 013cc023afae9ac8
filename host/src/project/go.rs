//! Go: the compiler gives a WASI preview 1 module, which is wrapped into a component here.

use super::assets;
use super::toolchain::{find, read_output, run};
use anyhow::{Context, Result};
use std::path::Path;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

pub fn build(dir: &Path, scratch: &Path) -> Result<Vec<u8>> {
    let module = scratch.join("module.wasm");
    let mut go = find("go", "install Go 1.26 or later", dir)?;
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    // The SDK's allocator links to runtime.sbrk.
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -checklinkname=0", "-o"]);
    run("go build", go.arg(&module).arg("."))?;
    componentize(read_output(&module)?, &assets::unpack_wit(scratch)?)
        .context("the Go program is not a plugin: package main must call windlass.Register from an init function")
}

/// The component imports only what the module uses, so one world serves plugins with and without HTTP.
fn componentize(mut module: Vec<u8>, wit: &Path) -> Result<Vec<u8>> {
    let mut resolve = wit_parser::Resolve::default();
    let (package, _) = resolve.push_dir(wit)?;
    let world = resolve.select_world(&[package], Some("http-plugin"))?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default().module(&module)?.adapter(ADAPTER_NAME, ADAPTER)?.encode()
}
