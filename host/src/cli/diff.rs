use crate::{
    plugin::{
        diff::Diff,
        document,
        version::{Offer, Version},
    },
    progress::Activity,
    services::{ClusterOptions, Services},
    show::Format,
};
use anyhow::{Context, ensure};
use std::{path::PathBuf, process::ExitCode};
use windlass_core::k8s::key::is_dns_label;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "P.wasm")]
    plugin: PathBuf,
    /// The Plugin document [default: P.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    document: Option<PathBuf>,
    /// The plugin's name in the cluster [default: P]
    #[arg(long)]
    name: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let name = args.name.map_or_else(|| document::name_of(&args.plugin), Ok)?;
    ensure!(is_dns_label(&name), "{name:?} is not a plugin's name");
    let offer = Offer::read(&args.plugin, args.document.as_deref())?;
    let services = Services::connect(&args.cluster).await?;
    let bar = Activity::counting("Loading");
    let version = Version::load(&services.sandbox, offer).await;
    let version = version.with_context(|| format!("cannot load {}", args.plugin.display()))?;
    let diff = Diff::run(&services, &name, version.into(), &bar, usize::MAX).await?;
    drop(bar);
    args.output.print(&diff, Diff::to_text)?;
    Ok(ExitCode::from(u8::from(!diff.is_empty())))
}
