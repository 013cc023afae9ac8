mod helm;
mod metacontroller;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Source {
    /// A CompositeController or DecoratorController, with its hook
    Metacontroller(metacontroller::Args),
    /// A Helm chart: each object of a new kind is a release, and its spec is the values
    Helm(Box<helm::Args>),
}

pub async fn run(source: Source) -> anyhow::Result<ExitCode> {
    match source {
        Source::Metacontroller(args) => metacontroller::run(args).await,
        Source::Helm(args) => helm::run(*args).await,
    }
}
