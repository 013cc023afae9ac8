use crate::{
    admin,
    inspect::{failed_calls, question::Question, recording, report::Explanation},
    show::{self, Format},
};
use anyhow::{Context, Result};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// The parent, such as myapp/web
    #[arg(value_name = "KIND/NAME")]
    parent: String,
    /// Needed only when several namespaces have such a parent
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Show the object's webhook calls that failed or refused it, in place of its passes
    #[arg(long)]
    webhooks: bool,
    /// Save a pass for `windlass replay`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// The pass or call to save [default: the last]
    #[arg(long, value_name = "NUMBER", requires = "record")]
    pass: Option<u64>,
    /// Put Secret data in the recording
    #[arg(long, requires = "record")]
    with_secrets: bool,
    #[command(flatten)]
    host: admin::Address,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (kind, name) = args.parent.split_once('/').context("name the parent as KIND/NAME, such as myapp/web")?;
    let question = Question {
        kind: kind.into(),
        name: name.into(),
        namespace: args.namespace.unwrap_or_default(),
        pass: args.pass.unwrap_or(0),
        secrets: args.with_secrets,
        ..Question::default()
    };
    let host = args.host.find().await?;
    if args.webhooks {
        args.output.print(&host.explain_webhooks(&question).await?, |calls| Ok(failed_calls::to_text(calls)))?;
    } else {
        let as_text =
            |all: &Vec<Explanation>| Ok(all.iter().map(Explanation::to_text).collect::<Result<Vec<_>>>()?.join("\n"));
        args.output.print(&host.explain(&question).await?, as_text)?;
    }
    if let Some(path) = &args.record {
        let withheld = if args.webhooks {
            let call = host.record_webhook(&question).await?;
            recording::write(path, &call).map(|()| call.withheld)?
        } else {
            let pass = host.record(&question).await?;
            recording::write(path, &pass).map(|()| pass.withheld)?
        };
        eprintln!("Recorded in {}, with the plugin's config and all that the guest read.", path.display());
        withheld.iter().for_each(|what| eprintln!("Left out: {}.", show::line(what)));
    }
    Ok(ExitCode::SUCCESS)
}
