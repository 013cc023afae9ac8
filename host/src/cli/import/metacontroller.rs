use crate::{
    api::connect::Connection,
    offline::input,
    project::import::metacontroller::{self, Order, Resource},
};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders with the controllers, and with the CRDs of their resources. `-` is standard input
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// The hook's Python or JavaScript file [default: call the controller's webhook]
    #[arg(long, value_name = "FILE")]
    hook: Option<PathBuf>,
    /// Only the controller of this name [default: all in the files]
    #[arg(long, value_name = "NAME")]
    controller: Option<String>,
    /// What the customize hook asks for, such as v1/secrets, besides what its source shows
    #[arg(long, value_name = "APIVERSION/RESOURCE,...", value_delimiter = ',')]
    related: Vec<Resource>,
    /// A variable in the hook's environment. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable, requires = "hook")]
    env: Vec<(String, String)>,
    /// The component to write; its Plugin document goes beside it
    #[arg(short, long, value_name = "P.wasm")]
    output: PathBuf,
    #[command(flatten, next_help_heading = "For a custom resource whose CRD is not in the files")]
    connection: Connection,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { filename, hook, controller, related, env, output, connection } = args;
    let mut documents = vec![];
    for path in &filename {
        documents.extend(input::read(path, false)?.into_iter().map(|document| document.value));
    }
    let order = Order { documents, hook, controller, related, env, output, connection };
    let activity = crate::progress::Activity::start("Importing the controller");
    let imported = metacontroller::import(&order).await?;
    drop(activity);
    imported.notes.iter().for_each(|note| eprintln!("note: {note}"));
    println!("Wrote {}, and {} with these grants:", order.output.display(), imported.document.display());
    imported.grants.iter().for_each(|grant| println!("  {grant}"));
    Ok(ExitCode::SUCCESS)
}
