//! `approve` and `rollback`.

use crate::{admin, show};
use std::process::ExitCode;
use windlass_core::k8s::key::is_dns_label;

#[derive(clap::Args)]
pub struct Args {
    /// The plugin
    name: String,
    #[command(flatten)]
    host: admin::Address,
}

pub async fn run(Args { name, host }: Args, verb: &str) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(is_dns_label(&name), "{name:?} is not a plugin's name");
    let answer = host.find().await?.decide(&name, verb).await?;
    println!("{}", show::line(&answer));
    Ok(ExitCode::SUCCESS)
}
