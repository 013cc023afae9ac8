//! Rust: Cargo's `wasm32-wasip2` target gives a component directly.

use super::toolchain::{find, read_output, run};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::Stdio;

const TARGET: &str = "wasm32-wasip2";
const ADVICE: &str = "install Rust 1.95 or later with rustup, then run `rustup target add wasm32-wasip2`";

/// The part of Cargo's `compiler-artifact` message that says where the output went.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(dir: &Path) -> Result<Vec<u8>> {
    let mut cargo = find("cargo", ADVICE, dir)?;
    let mut rustc = find("rustc", ADVICE, dir)?;
    let libraries = run("rustc", rustc.args(["--print", "target-libdir", "--target", TARGET]).stdout(Stdio::piped()))?;
    ensure!(
        Path::new(str::from_utf8(&libraries)?.trim_end()).is_dir(),
        "Rust's {TARGET} target is not installed: run `rustup target add {TARGET}`"
    );

    cargo.args(["build", "--lib", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    // So that a project need not define the profile.
    cargo.args(["--profile", "guest", "--config", "profile.guest.inherits='release'"]);
    let messages = run("cargo build", cargo.stdout(Stdio::piped()))?;
    let component = (messages.split(|byte| *byte == b'\n'))
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path == dir.join("Cargo.toml"))
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .context("cargo built no .wasm file: Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")?;
    read_output(&component)
}
