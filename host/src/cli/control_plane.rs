use crate::dev::control_plane::{ControlPlane, Options};
use anyhow::{Result, bail};
use std::process::ExitCode;
use tokio::io::{AsyncBufReadExt, BufReader};

#[derive(clap::Args)]
#[command(after_help = "Prints one line of JSON when it is ready, and again after each line of input: \
    stop-etcd, start-etcd, stop-apiserver, start-apiserver, stop-controllers or start-controllers LIST.")]
pub struct Args {
    #[command(flatten)]
    options: Options,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut plane = ControlPlane::start(args.options).await?;
    let result = tokio::select! {
        result = obey(&mut plane) => result,
        result = tokio::signal::ctrl_c() => result.map_err(Into::into),
    };
    plane.stop().await;
    result.map(|()| ExitCode::SUCCESS)
}

async fn obey(plane: &mut ControlPlane) -> Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        println!("{}", plane.describe());
        let Some(line) = lines.next_line().await? else { return Ok(()) };
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["stop-etcd"] => plane.stop_etcd().await,
            ["start-etcd"] => plane.start_etcd().await?,
            ["stop-apiserver"] => plane.stop_api_server().await,
            ["start-apiserver"] => plane.start_api_server().await?,
            ["stop-controllers"] => plane.stop_controllers().await,
            ["start-controllers", controllers] => plane.start_controllers(controllers).await?,
            _ => bail!("unknown command {line:?}"),
        }
    }
}
