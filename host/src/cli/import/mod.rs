mod helm;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Source {
    /// A Helm chart: each object of a new kind is a release, and its spec is the values
    Helm(Box<helm::Args>),
}

pub async fn run(source: Source) -> anyhow::Result<ExitCode> {
    match source {
        Source::Helm(args) => helm::run(*args).await,
    }
}
