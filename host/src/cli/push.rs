use crate::{oci, paths, plugin::version::read_wasm, sandbox::Sandbox};
use anyhow::Context;
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "P.wasm")]
    plugin: PathBuf,
    /// REGISTRY/REPOSITORY[:TAG]; the login is that of `docker login` or `oras login`
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    transport: oci::Transport,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reference = oci::parse_reference(&args.reference)?;
    let wasm = read_wasm(&args.plugin)?;
    let loaded = Sandbox::new(&paths::cache_dir()?)?.load(wasm.clone()).await;
    loaded.with_context(|| format!("cannot load {}", args.plugin.display()))?;
    let title = args.plugin.file_name().unwrap_or_default().to_string_lossy();
    let pushed = oci::push::push(wasm, &title, &reference, &args.transport).await;
    let digest = pushed.with_context(|| format!("cannot push to {reference}"))?;
    println!("{}", reference.pinned(digest));
    Ok(ExitCode::SUCCESS)
}
