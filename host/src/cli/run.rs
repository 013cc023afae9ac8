use crate::{
    admin,
    host::{ClusterOptions, Host},
    logging::{self, LogFormat},
};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// A folder of NAME.wasm files, each with an optional NAME.yaml; may be repeated
    #[arg(long, value_name = "DIR", required = true)]
    plugins: Vec<PathBuf>,
    /// Where to serve /healthz, /readyz, /metrics and commands
    #[arg(long, value_name = "ADDR", default_value = admin::DEFAULT_ADDR)]
    admin_addr: String,
    #[arg(long, value_enum, default_value_t)]
    log_format: LogFormat,
    /// Share the plugins with other replicas, by Leases in the state namespace
    #[arg(long)]
    leader_elect: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::init(args.log_format);
    let listener = admin::listen(&args.admin_addr).await?;
    let cluster = ClusterOptions { leader_elect: args.leader_elect, ..args.cluster };
    Host::connect(&cluster).await?.run_until(args.plugins, listener, std::future::pending()).await?;
    Ok(ExitCode::SUCCESS)
}
