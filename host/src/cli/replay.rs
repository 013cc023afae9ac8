use crate::{
    inspect::{case, recording::Recording, replay::Replay},
    paths,
    plugin::version::read_wasm,
    sandbox::Sandbox,
    show::Format,
};
use anyhow::Context;
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// From `windlass explain --record`
    #[arg(value_name = "FILE")]
    recording: PathBuf,
    /// Run this build in place of the recorded one
    #[arg(long, value_name = "P.wasm")]
    plugin: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Run nothing, and write a new case for `windlass test`, such as tests/NAME.yaml
    #[arg(long, value_name = "FILE", conflicts_with_all = ["plugin", "output"])]
    to_case: Option<PathBuf>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let recording = Recording::read(&args.recording)?;
    if let Some(path) = &args.to_case {
        case::write(&recording, path)?;
        println!("Wrote {}. `windlass test DIR --update` writes the result to expect.", path.display());
        return Ok(ExitCode::SUCCESS);
    }
    let wasm = match &args.plugin {
        Some(path) => read_wasm(path)?,
        None => recording.component().await?,
    };
    let guest = Sandbox::new(&paths::cache_dir()?)?.load(wasm).await.context("cannot load the component")?;
    let replay = Replay::run(&recording, &guest).await?;
    args.output.print(&replay, Replay::to_text)?;
    Ok(ExitCode::from(u8::from(!replay.same)))
}
