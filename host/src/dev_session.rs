//! `windlass dev`: a control plane, a simulated Node and the host, until Ctrl-C or the end of a command.

use crate::{
    admin,
    dev::{
        control_plane::{self, ControlPlane},
        node,
        rebuild::Rebuilder,
        tools,
    },
    host,
    services::{ClusterOptions, Services},
};
use anyhow::{Context, Result, ensure};
use futures::future::OptionFuture;
use std::{
    ffi::OsString,
    net::SocketAddr,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Options {
    /// A plugin project to build and run, and to build again whenever one of its files is saved
    #[arg(value_name = "PROJECT")]
    project: Option<PathBuf>,
    /// A folder of NAME.wasm files, each with an optional NAME.yaml; may be repeated
    #[arg(long, value_name = "DIR")]
    plugins: Vec<PathBuf>,
    /// The plugin that stands in for the kubelet [default: plugins/control-plane/node-sim.wasm beside this program]
    #[arg(long, value_name = "FILE")]
    node_sim: Option<PathBuf>,
    /// The built-in controllers to run, such as `*,-deployment,-replicaset`
    #[arg(long, value_name = "LIST", default_value = "*", allow_hyphen_values = true)]
    controllers: String,
    /// Where to serve /healthz, /readyz, /metrics and commands
    #[arg(long, value_name = "ADDR", default_value = admin::DEFAULT_ADDR)]
    admin_addr: String,
    /// Run this with kubectl set up for the cluster, then stop and exit with its code
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub async fn run(mut options: Options) -> Result<ExitCode> {
    for folder in &options.plugins {
        ensure!(folder.is_dir(), "the plugin folder {} does not exist", folder.display());
    }
    let simulator = node::find_plugin(options.node_sim.as_deref())?;
    let listener = admin::listen(&options.admin_addr).await?;

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let start = async {
        let rebuilder = OptionFuture::from(options.project.as_deref().map(Rebuilder::start)).await.transpose()?;
        eprintln!("Starting a throw-away control plane");
        let plane = ControlPlane::start(control_plane::Options { scheduler: true, ..Default::default() });
        anyhow::Ok((rebuilder, tokio::try_join!(plane, tools::locate("kubectl"))?))
    };
    let (mut rebuilder, (mut plane, kubectl)) = tokio::select! {
        started = start => started?,
        _ = terminate.recv() => return Ok(INTERRUPTED.into()),
        _ = interrupt.recv() => return Ok(INTERRUPTED.into()),
    };
    options.plugins.extend(rebuilder.as_ref().map(|rebuilder| rebuilder.folder().to_owned()));
    let result = tokio::select! {
        result = host_on(&mut plane, &options, simulator.as_deref(), &kubectl, listener) => result,
        Some(never) = OptionFuture::from(rebuilder.as_mut().map(Rebuilder::follow)) => match never {},
    };
    plane.stop().await;
    result
}

async fn host_on(
    plane: &mut ControlPlane,
    options: &Options,
    simulator: Option<&Path>,
    kubectl: &Path,
    listener: TcpListener,
) -> Result<ExitCode> {
    let services = Services::connect(&ClusterOptions::for_local_cluster(plane.kubeconfig())).await?;
    let mut folders = options.plugins.clone();
    if let Some(simulator) = simulator {
        folders.push(node::install(simulator, &options.plugins, plane).await?);
    }
    let bin = plane.dir().join("bin");
    std::fs::create_dir(&bin)?;
    std::os::unix::fs::symlink(kubectl, bin.join("kubectl"))?;

    let admin_addr = listener.local_addr()?;
    let mut outcome = Ok(if options.command.is_empty() { ExitCode::SUCCESS } else { INTERRUPTED.into() });
    let use_it = async {
        eprintln!("Loading the plugins, and compiling any that are new");
        wait_until_ready(admin_addr).await?;
        // Only now, since its garbage collector is slow to notice CRDs that come after it.
        plane.start_controllers(&options.controllers).await?;
        announce(plane, &bin, simulator.is_some(), admin_addr);
        match &options.command[..] {
            [program, args @ ..] => run_command(program, args, plane, &bin, admin_addr).await,
            [] => {
                eprintln!("Ctrl-C stops the cluster and discards it.\n");
                std::future::pending().await
            }
        }
    };
    host::run_until(services, folders, None, listener, async { outcome = use_it.await }).await?;
    outcome
}

async fn wait_until_ready(admin_addr: SocketAddr) -> Result<()> {
    let (client, url) = (reqwest::Client::builder().no_proxy().build()?, format!("http://{admin_addr}/readyz"));
    while !client.get(&url).send().await?.status().is_success() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

fn announce(plane: &ControlPlane, bin: &Path, simulated: bool, admin_addr: SocketAddr) {
    eprintln!("\nThe cluster is ready. To use it from another shell:\n");
    eprintln!("  export KUBECONFIG='{}' PATH='{}':\"$PATH\"\n", plane.kubeconfig().display(), bin.display());
    eprintln!("The console is at http://{admin_addr}/ui\n");
    eprintln!("{}\n", if simulated { node::PRESENT } else { node::ABSENT });
}

async fn run_command(
    program: &OsString,
    args: &[OsString],
    plane: &ControlPlane,
    bin: &Path,
    admin_addr: SocketAddr,
) -> Result<ExitCode> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let status = tokio::process::Command::new(program)
        .args(args)
        .env("KUBECONFIG", plane.kubeconfig())
        .env("WINDLASS_ADMIN_ADDR", admin_addr.to_string())
        .env("KUBECACHEDIR", plane.dir().join("kubectl-cache"))
        .env("PATH", std::env::join_paths([bin.to_owned()].into_iter().chain(std::env::split_paths(&path)))?)
        .kill_on_drop(true)
        .status()
        .await
        .with_context(|| format!("cannot run {}", program.display()))?;
    // As a shell reports it.
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX).into())
}
