use crate::{admin::Address, show::Format};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// [default: all]
    plugin: Option<String>,
    /// Show only the plugins in trouble, and exit with 1 if there are any
    #[arg(long)]
    unhealthy: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    host: Address,
}

pub async fn run(Args { plugin, unhealthy, output, host }: Args) -> anyhow::Result<ExitCode> {
    let mut fleet = host.find().await?.fleet(plugin.as_deref().unwrap_or_default()).await?;
    let when_empty = match fleet.is_healthy() {
        true if fleet.plugins.is_empty() => "The host has no plugins.",
        true if plugin.is_some() => "The plugin and its parents are healthy.",
        true => "All plugins and parents are healthy.",
        false => "No plugin is known to be in trouble.",
    };
    fleet.plugins.retain(|plugin| !unhealthy || !plugin.healthy);
    output.print(&fleet, |fleet| fleet.to_text(when_empty))?;
    Ok(ExitCode::from(u8::from(unhealthy && !fleet.is_healthy())))
}
