use crate::{
    offline::{case::Case, render::render},
    paths,
    plugin::{
        document,
        version::{Offer, Version},
    },
    sandbox::Sandbox,
    yaml,
};
use anyhow::Context;
use std::{io::Write, path::PathBuf, process::ExitCode};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Yaml,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "P.wasm")]
    plugin: PathBuf,
    /// Parents, their children and related objects: files, folders, or - for standard input
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// Read the folders inside a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NS", default_value = "default")]
    namespace: String,
    /// JSON is a v1 List
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Output,
    /// The Plugin document, unless the input has one [default: P.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    document: Option<PathBuf>,
    /// The plugin's name in the cluster that the input was dumped from [default: P]
    #[arg(long)]
    name: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut offer = Offer::read(&args.plugin, args.document.as_deref())?;
    let mut case = Case::read(&args.filename, args.recursive)?;
    offer.spec = case.plugin_spec(&offer.spec);
    if let Some(name) = args.name {
        case.name_plugin(name);
    }
    let sandbox = Sandbox::new(&paths::cache_dir()?)?;
    let version =
        Version::load(&sandbox, offer).await.with_context(|| format!("cannot load {}", args.plugin.display()))?;
    let rendering =
        render(&version.into(), &case, document::name_of(&args.plugin).ok().as_deref(), &args.namespace).await?;

    rendering.notes.iter().for_each(|note| eprintln!("{note}"));
    let text = match args.output {
        Output::Yaml => yaml::print(&rendering.children)?,
        Output::Json => {
            format!("{:#}\n", serde_json::json!({"apiVersion": "v1", "kind": "List", "items": rendering.children}))
        }
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        // As after `| head`.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(u8::from(rendering.troubled).into()),
    }
}
