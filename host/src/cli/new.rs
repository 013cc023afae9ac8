use crate::project::{self, Language};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The language to write the plugin in
    #[arg(long)]
    lang: Language,
    /// A new or empty folder; the plugin is named after it
    dir: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    project::create(args.lang, &args.dir)?;
    eprintln!("Created {}. Run `windlass test .` there to build and test it.", args.dir.display());
    Ok(ExitCode::SUCCESS)
}
