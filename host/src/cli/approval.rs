//! `approve` and `rollback`.

use crate::{admin, api, show};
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
    let answer = admin::command(&admin_addr, &format!("/plugins/{}/{verb}", api::escape(&name))).await?;
    println!("{}", show::line(&answer));
    Ok(ExitCode::SUCCESS)
}
