use crate::{
    admin,
    plugin::Plugins,
    services::{ClusterOptions, Services},
};
use std::{process::ExitCode, time::Duration};

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// The running host
    #[arg(long, value_name = "ADDR", default_value = admin::DEFAULT_ADDR)]
    admin_addr: String,
    /// Work on the cluster directly, without calling the plugin. Only for when no host is running it
    #[arg(long)]
    no_host: bool,
    /// How long to wait for every parent to be released
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
    /// Stop serving the versions that need the plugin's conversion, though objects exist
    #[arg(long)]
    drop_versions: bool,
    #[command(flatten, next_help_heading = "With --no-host")]
    cluster: ClusterOptions,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.no_host {
        Plugins::new(Services::connect(&args.cluster).await?)
            .uninstall(&args.name, args.timeout, args.drop_versions)
            .await?;
    } else {
        admin::Client { addr: &args.admin_addr }.uninstall(&args.name, args.timeout, args.drop_versions).await?;
    }
    println!("{} is uninstalled. Its CRDs, parents and remaining children are still in the cluster.", args.name);
    Ok(ExitCode::SUCCESS)
}
