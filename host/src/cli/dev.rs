use crate::dev_session::{self, Options};
use crate::logging::{self, LogFormat};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// How to write the log, on standard error
    #[arg(long, value_enum, default_value_t)]
    log_format: LogFormat,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::init(args.log_format);
    dev_session::run(args.options).await
}
