use crate::{plugin::version::read_wasm, project};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "P.wasm")]
    plugin: PathBuf,
    /// Its files take the place of any that the component has
    dir: PathBuf,
    /// The component to write
    #[arg(short, long, value_name = "OUT.wasm")]
    output: PathBuf,
}

pub fn run(Args { plugin, dir, output }: Args) -> anyhow::Result<ExitCode> {
    project::publish(&project::pack(&read_wasm(&plugin)?, &dir)?, &output)?;
    eprintln!("Packed {}", output.display());
    Ok(ExitCode::SUCCESS)
}
