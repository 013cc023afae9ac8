use crate::admin::{Address, console};
use anyhow::Context;
use std::{
    io::IsTerminal,
    net::Ipv4Addr,
    process::{Command, ExitCode, Stdio},
};
use tokio::net::TcpListener;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub struct Args {
    /// The port on this machine, or 0 for any. With the same port, a link works for everyone
    #[arg(long, default_value_t = 8700)]
    port: u16,
    /// Only print the address
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    host: Address,
}

pub async fn run(Args { port, no_browser, host }: Args) -> anyhow::Result<ExitCode> {
    let link = host.find().await?;
    // A user who may not read is told here, and not in the browser.
    link.fleet("").await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}; pass another --port"))?;
    let url = format!("http://{}/ui", listener.local_addr()?);
    println!("The console is at {url} until you press Ctrl-C.");
    if !no_browser && std::io::stdout().is_terminal() {
        // Without a browser, the address above will do.
        let _ = Command::new(OPENER).arg(&url).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
    console::relay(listener, host, link).await?;
    Ok(ExitCode::SUCCESS)
}
