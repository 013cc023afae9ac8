use crate::{admin, adopt::Order};
use anyhow::{Context, Result};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The parent, such as myapp/web. With --crd, a CRD's name or kind
    #[arg(value_name = "KIND/NAME")]
    target: String,
    /// Needed only when several namespaces have such a parent
    #[arg(short, long, value_name = "NS", conflicts_with = "crd")]
    namespace: Option<String>,
    /// Show what would change, and which Pods would restart
    #[arg(long)]
    dry_run: bool,
    /// Take over a CRD that the plugin brings, and the old operator's finalizers
    #[arg(long)]
    crd: bool,
    /// The old operator's finalizers [default: those whose names contain the CRD's group]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', requires = "crd")]
    finalizers: Vec<String>,
    #[command(flatten)]
    host: admin::Address,
}

pub async fn run(Args { target, namespace, dry_run, crd, finalizers, host }: Args) -> Result<ExitCode> {
    let order = if crd {
        anyhow::ensure!(!target.contains('/'), "--crd takes a CRD's name or kind, such as myapps.example.com");
        Order::Crd { name: target, finalizers, dry_run }
    } else {
        let (kind, name) = target.split_once('/').context("name the parent as KIND/NAME, such as myapp/web")?;
        Order::Children { kind: kind.into(), name: name.into(), namespace: namespace.unwrap_or_default(), dry_run }
    };
    print!("{}", host.find().await?.adopt(&order).await?);
    Ok(ExitCode::SUCCESS)
}
