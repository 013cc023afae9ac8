//! `approve` and `rollback`.

use crate::{admin, show};
use std::process::ExitCode;
use windlass_core::k8s::key::is_dns_label;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// The running host
    #[arg(long, value_name = "ADDR", default_value = admin::DEFAULT_ADDR)]
    admin_addr: String,
}

pub async fn run(Args { name, admin_addr }: Args, verb: &str) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(is_dns_label(&name), "{name:?} is not a plugin's name");
    let answer = admin::Client { addr: &admin_addr }.decide(&name, verb).await?;
    println!("{}", show::line(&answer));
    Ok(ExitCode::SUCCESS)
}
