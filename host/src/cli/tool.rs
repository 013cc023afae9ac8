use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Such as kubectl, kube-apiserver or helm
    #[arg(required = true)]
    names: Vec<String>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    for path in futures::future::try_join_all(args.names.iter().map(|name| crate::dev::tools::locate(name))).await? {
        println!("{}", path.display());
    }
    Ok(ExitCode::SUCCESS)
}
