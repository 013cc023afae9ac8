use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The component to write; a host names the plugin after this file
    #[arg(short, long, value_name = "P.wasm")]
    output: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::project::build(&args.dir, &args.output)?;
    eprintln!("Built {}", args.output.display());
    Ok(ExitCode::SUCCESS)
}
