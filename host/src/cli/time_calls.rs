use crate::{dev::timing::time_calls, sandbox::Sandbox};
use anyhow::{Context, Result};
use std::{num::NonZeroU32, path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    plugin: PathBuf,
    controller: String,
    calls: NonZeroU32,
    /// The parent, as JSON
    parent: String,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let wasm = std::fs::read(&args.plugin).with_context(|| format!("cannot read {}", args.plugin.display()))?;
    let guest = Sandbox::new(&crate::paths::cache_dir()?)?.load(wasm.into()).await?;
    let mean = time_calls(guest, args.controller, &args.parent, args.calls).await?;
    println!("{}", mean.as_secs_f64() * 1e6);
    Ok(ExitCode::SUCCESS)
}
