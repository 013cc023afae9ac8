mod metacontroller;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Source {
    /// A CompositeController or DecoratorController, with its hook
    Metacontroller(metacontroller::Args),
}

pub async fn run(source: Source) -> anyhow::Result<ExitCode> {
    match source {
        Source::Metacontroller(args) => metacontroller::run(args).await,
    }
}
