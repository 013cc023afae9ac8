use crate::{
    admin, host,
    logging::{self, LogFormat},
    plugin::resource,
    services::{ClusterOptions, Services},
    traces::Traces,
    webhook,
};
use std::{num::NonZero, path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// A folder of NAME.wasm files, each with an optional NAME.yaml; may be repeated
    #[arg(long, value_name = "DIR", required_unless_present = "plugin_resources")]
    plugins: Vec<PathBuf>,
    /// Where to serve /healthz, /readyz, /metrics and commands
    #[arg(long, value_name = "ADDR", default_value = admin::DEFAULT_ADDR)]
    admin_addr: String,
    /// How to write the log, on standard error
    #[arg(long, value_enum, default_value_t)]
    log_format: LogFormat,
    /// Share the plugins with other replicas, by Leases in the state namespace
    #[arg(long)]
    leader_elect: bool,
    /// Send a trace of each pass to this OTLP/HTTP collector, such as http://localhost:4318
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<url::Url>,
    /// Threads for watches, requests and short passes. Long calls and large responses have threads of their own
    #[arg(long, value_name = "N", default_value = "1")]
    pub threads: NonZero<usize>,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten, next_help_heading = "Webhooks")]
    webhooks: webhook::Options,
    #[command(flatten, next_help_heading = "Plugin resources")]
    resources: resource::Options,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let traces = args.otlp_endpoint.as_ref().map(Traces::start).transpose()?;
    logging::init_with_traces(args.log_format, traces.as_ref());
    let resources = args.resources.open()?;
    let listener = admin::listen(&args.admin_addr).await?;
    let cluster = ClusterOptions { leader_elect: args.leader_elect, webhooks: args.webhooks, ..args.cluster };
    host::run_until(Services::connect(&cluster).await?, args.plugins, resources, listener, std::future::pending())
        .await?;
    Ok(ExitCode::SUCCESS)
}
