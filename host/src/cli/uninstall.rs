use crate::{
    admin,
    plugin::Plugins,
    progress::Activity,
    services::{ClusterOptions, Services},
};
use std::{process::ExitCode, time::Duration};

#[derive(clap::Args)]
pub struct Args {
    /// The plugin
    name: String,
    /// The host's admin address [default: 127.0.0.1:8080 if a host answers there, else through the cluster]
    #[arg(long, value_name = "ADDR", env = "WINDLASS_ADMIN_ADDR")]
    admin_addr: Option<String>,
    /// Work on the cluster directly, without calling the plugin. Only for when no host is running it
    #[arg(long)]
    no_host: bool,
    /// How long to wait for every parent to be released
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
    /// Stop serving the versions that need the plugin's conversion, though objects exist
    #[arg(long)]
    drop_versions: bool,
    #[command(flatten, next_help_heading = "The cluster")]
    cluster: ClusterOptions,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let activity = Activity::start(format!("Releasing the parents of {}", crate::show::line(&args.name)));
    if args.no_host {
        Plugins::new(Services::connect(&args.cluster).await?)
            .uninstall(&args.name, args.timeout, args.drop_versions)
            .await?;
    } else {
        let ClusterOptions { connection, state_namespace, .. } = args.cluster;
        let host = admin::Address { admin_addr: args.admin_addr, connection, state_namespace }.find().await?;
        host.uninstall(&args.name, args.timeout, args.drop_versions).await?;
    }
    drop(activity);
    println!("{} is uninstalled. Its CRDs, parents and remaining children are still in the cluster.", args.name);
    Ok(ExitCode::SUCCESS)
}
