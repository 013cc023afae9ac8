//! Go: the compiler gives a WASI preview 1 module, which is wrapped into a component here.

mod markers;
mod packages;
mod snapshot;

use super::assets;
use super::toolchain::{Purpose, find, read_output, run};
use crate::sandbox::DRAFT_MARK;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

pub fn build(dir: &Path, scratch: &Path, purpose: Purpose) -> Result<Vec<u8>> {
    let module = compile(dir, scratch)?;
    if purpose == Purpose::Draft {
        return Ok([&wrap(module, scratch)?, DRAFT_MARK].concat());
    }
    let snapshot = snapshot::take(&module)
        .inspect_err(|why| eprintln!("note: the init functions will run in every call, since {why:#}"));
    wrap(snapshot.unwrap_or(module), scratch)
}

/// A module whose `init` functions run in every call.
pub fn compile(dir: &Path, scratch: &Path) -> Result<Vec<u8>> {
    let module = scratch.join("module.wasm");
    let packages = packages::list(cross_compiler(dir)?)?;
    let mut go = cross_compiler(dir)?;
    // The SDK links to the runtime's allocator and random generator.
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -checklinkname=0", "-o"]);
    go.arg(&module);
    if packages.iter().any(|package| package.mentions("LoadLocation")) {
        go.arg(time_zone_tags(dir)?);
    }
    let files = snapshot::overlay(&packages).chain(markers::overlay(&packages, || compiler(dir))?);
    go.arg("-overlay").arg(write_overlay(files, scratch)?);
    run("go build", go.arg("."))?;
    read_output(&module)
}

/// The file for `go build -overlay`, by which nothing is written into the project.
fn write_overlay(files: impl Iterator<Item = (PathBuf, String)>, scratch: &Path) -> Result<PathBuf> {
    let (mut replaced, overlay) = (serde_json::Map::new(), scratch.join("overlay.json"));
    for (number, (path, source)) in files.enumerate() {
        let stand_in = scratch.join(format!("{number}.go"));
        assets::write(&stand_in, source.as_bytes())?;
        replaced.insert(path.display().to_string(), stand_in.display().to_string().into());
    }
    assets::write(&overlay, serde_json::json!({"Replace": replaced}).to_string().as_bytes())?;
    Ok(overlay)
}

pub fn wrap(module: Vec<u8>, scratch: &Path) -> Result<Vec<u8>> {
    componentize(module, &assets::unpack_wit(scratch)?)
        .context("the Go program is not a plugin: package main must call windlass.Register from an init function")
}

pub fn compiler(dir: &Path) -> Result<Command> {
    let mut go = find("go", "install Go 1.26 or later", dir)?;
    go.env_remove("GOOS").env_remove("GOARCH").env("CGO_ENABLED", "0");
    Ok(go)
}

fn cross_compiler(dir: &Path) -> Result<Command> {
    let mut go = compiler(dir)?;
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
    Ok(go)
}

/// A guest has no files to load zones from. Unlike an import of `time/tzdata`, the tag takes effect before any
/// package's `init`. The flag replaces the tags in `GOFLAGS`, so they are repeated.
fn time_zone_tags(dir: &Path) -> Result<String> {
    let mut go = cross_compiler(dir)?;
    go.args(["list", "-f", "{{range context.BuildTags}}{{.}},{{end}}", "time"]).stdout(Stdio::piped());
    Ok(format!("-tags={}timetzdata", String::from_utf8(run("go list", &mut go)?)?.trim()))
}

/// The component imports only what the module uses, so one world serves plugins with and without HTTP.
fn componentize(mut module: Vec<u8>, wit: &Path) -> Result<Vec<u8>> {
    let mut resolve = wit_parser::Resolve::default();
    let (package, _) = resolve.push_dir(wit)?;
    let world = resolve.select_world(&[package], Some("webhook-plugin"))?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default().module(&module)?.adapter(ADAPTER_NAME, ADAPTER)?.encode()
}
