use crate::{
    paths,
    plugin::{
        document,
        summary::Summary,
        version::{Offer, Version},
    },
    sandbox::Sandbox,
};
use anyhow::Context;
use std::{io::Write, path::PathBuf, process::ExitCode};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "P.wasm")]
    plugin: PathBuf,
    /// The Plugin document with its config [default: P.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    document: Option<PathBuf>,
    /// JSON and YAML include the whole manifest
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let offer = Offer::read(&args.plugin, args.document.as_deref())?;
    let sandbox = Sandbox::new(&paths::cache_dir()?)?;
    let version =
        Version::load(&sandbox, offer).await.with_context(|| format!("cannot load {}", args.plugin.display()))?;
    let summary = Summary::new(&version);
    let text = match args.output {
        Output::Text => summary.to_text(&document::name_of(&args.plugin).unwrap_or_else(|_| "NAME".into()))?,
        Output::Json => format!("{}\n", serde_json::to_string_pretty(&summary)?),
        Output::Yaml => serde_saphyr::to_string(&summary)?,
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
