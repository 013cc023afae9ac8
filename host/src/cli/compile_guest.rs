use crate::sandbox::{Compiler, compile_stdin};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Compile quickly, to slower code
    #[arg(long)]
    baseline: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    compile_stdin(if args.baseline { Compiler::Baseline } else { Compiler::Optimising })?;
    Ok(ExitCode::SUCCESS)
}
