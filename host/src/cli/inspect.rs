use crate::{
    paths,
    plugin::{
        document, roles,
        summary::Summary,
        version::{Offer, Version},
    },
    sandbox::Sandbox,
};
use anyhow::Context;
use serde_json::json;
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
    /// Print instead the RBAC objects that a host from the Helm chart needs to run it
    #[arg(long)]
    rbac: bool,
    #[command(flatten, next_help_heading = "With --rbac")]
    release: roles::Release,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let offer = Offer::read(&args.plugin, args.document.as_deref())?;
    let sandbox = Sandbox::new(&paths::cache_dir()?)?;
    let version =
        Version::inspect(&sandbox, offer).await.with_context(|| format!("cannot load {}", args.plugin.display()))?;
    let summary = Summary::new(&version);
    let roles = || document::name_of(&args.plugin).map(|name| roles::for_plugin(&name, &version, &args.release));
    let text = match args.output {
        Output::Json if args.rbac => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": roles()?})),
        _ if args.rbac => serde_saphyr::to_string_multiple(&roles()?)?,
        Output::Text => summary.to_text(&document::name_of(&args.plugin).unwrap_or_else(|_| "NAME".into()))?,
        Output::Json => format!("{}\n", serde_json::to_string_pretty(&summary)?),
        Output::Yaml => serde_saphyr::to_string(&summary)?,
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
