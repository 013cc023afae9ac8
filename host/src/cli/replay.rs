use crate::{
    inspect::{
        case,
        recording::{self, Recording},
        replay::Replay,
        webhook_recording::{WebhookRecording, WebhookReplay},
    },
    paths,
    plugin::version::read_wasm,
    sandbox::{Guest, Sandbox},
    show::Format,
};
use anyhow::{Context, Result, ensure};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// From `windlass explain --record`
    #[arg(value_name = "FILE")]
    recording: PathBuf,
    /// Run this build in place of the recorded one
    #[arg(long, value_name = "P.wasm")]
    plugin: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Run nothing, and write a new case for `windlass test`, such as tests/NAME.yaml
    #[arg(long, value_name = "FILE", conflicts_with_all = ["plugin", "output"])]
    to_case: Option<PathBuf>,
}

enum Recorded {
    Pass(Box<Recording>),
    Webhook(Box<WebhookRecording>),
}

impl Args {
    async fn guest(&self, recorded: impl Future<Output = Result<bytes::Bytes>>) -> Result<Guest> {
        let wasm = match &self.plugin {
            Some(path) => read_wasm(path)?,
            None => recorded.await?,
        };
        Sandbox::new(&paths::cache_dir()?)?.load(wasm).await.context("cannot load the component")
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let parse = |text: &str| match WebhookRecording::is_in(text) {
        true => Ok(Recorded::Webhook(WebhookRecording::parse(text)?.into())),
        false => Ok(Recorded::Pass(Recording::parse(text)?.into())),
    };
    let recording = match recording::read(&args.recording, parse)? {
        Recorded::Pass(recording) => recording,
        Recorded::Webhook(recording) => {
            ensure!(args.to_case.is_none(), "--to-case takes the recording of a pass, and this is a webhook's");
            let replay = recording.replay(&args.guest(recording.component()).await?).await?;
            args.output.print(&replay, WebhookReplay::to_text)?;
            return Ok(ExitCode::from(u8::from(!replay.same)));
        }
    };
    if let Some(path) = &args.to_case {
        case::write(&recording, path)?;
        println!("Wrote {}. `windlass test DIR --update` writes the result to expect.", path.display());
        eprintln!("note: it has only what the guest was shown, so it may write children that the pass left alone");
        return Ok(ExitCode::SUCCESS);
    }
    let replay = Replay::run(&recording, &args.guest(recording.component()).await?).await?;
    args.output.print(&replay, Replay::to_text)?;
    Ok(ExitCode::from(u8::from(!replay.same)))
}
