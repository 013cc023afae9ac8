//! One file per command: flags in, output out.

mod adopt;
mod approval;
mod build;
mod compile_guest;
mod completions;
mod control_plane;
mod dev;
mod diff;
mod explain;
mod import;
mod inspect;
mod new;
mod pack;
mod push;
mod render;
mod replay;
mod run;
mod status;
mod steer;
mod test;
mod time_calls;
mod tool;
mod ui;
mod uninstall;

use crate::steer::Verb;
use clap::{CommandFactory, Parser};
use std::{num::NonZero, process::ExitCode};

/// A Kubernetes controller host for sandboxed WebAssembly reconcilers.
#[derive(Parser)]
#[command(name = "windlass", version)]
enum Command {
    /// Run plugins against a cluster
    Run(Box<run::Args>),
    /// Run plugins on a throw-away local cluster
    Dev(dev::Args),
    /// Show the plugins, their parents, and what is wrong
    Status(status::Args),
    /// Open the console in a browser
    Ui(ui::Args),
    /// Stop reconciling some parents
    Pause(steer::Args),
    /// Reconcile paused parents again
    Resume(steer::Args),
    /// Give some parents a pass now
    Rerun(steer::Args),
    /// Show a plugin's kinds, CRDs, digest and the access it asks for
    Inspect(inspect::Args),
    /// Show what a version would change in the cluster; exit 0 for nothing, 1 for something
    Diff(diff::Args),
    /// Let a held version roll out
    Approve(approval::Args),
    /// Return a plugin to its previous version
    Rollback(approval::Args),
    /// Show why a parent ran, what was read and written, and what it waits for
    Explain(explain::Args),
    /// Run a recorded pass again with no cluster; exit 1 if the response differs
    Replay(replay::Args),
    /// Hand a parent the existing objects that its plugin returns, or a plugin an existing CRD
    Adopt(adopt::Args),
    /// Release a plugin's finalizers and children, and stop it
    Uninstall(uninstall::Args),
    /// Write a new plugin project
    New(new::Args),
    /// Build a plugin project into a .wasm component
    Build(build::Args),
    /// Make a plugin of what was written for another tool
    #[command(subcommand)]
    Import(import::Source),
    /// Pack a folder of read-only files into a component
    Pack(pack::Args),
    /// Publish a plugin to an OCI registry, and print its pinned reference
    Push(push::Args),
    /// Print the children that a plugin wants for the parents in some files, with no cluster; exit 1 if it fails
    Render(render::Args),
    /// Run a plugin project's cases on a simulated cluster; exit 1 if one fails
    Test(test::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Compile the component on standard input for the cache
    #[command(hide = true)]
    CompileGuest(compile_guest::Args),
    /// Run a throw-away control plane until standard input closes
    #[command(hide = true)]
    ControlPlane(control_plane::Args),
    /// Print the paths of pinned tools, fetching them if need be
    #[command(hide = true)]
    Tool(tool::Args),
    /// Print the microseconds that a reconcile takes in a fresh instance, for the benchmarks
    #[command(hide = true)]
    TimeCalls(time_calls::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(*args).await,
            Self::Dev(args) => dev::run(args).await,
            Self::Status(args) => status::run(args).await,
            Self::Ui(args) => ui::run(args).await,
            Self::Pause(args) => steer::run(args, Verb::Pause).await,
            Self::Resume(args) => steer::run(args, Verb::Resume).await,
            Self::Rerun(args) => steer::run(args, Verb::Rerun).await,
            Self::Inspect(args) => inspect::run(args).await,
            Self::Diff(args) => diff::run(args).await,
            Self::Approve(args) => approval::run(args, "approve").await,
            Self::Rollback(args) => approval::run(args, "rollback").await,
            Self::Explain(args) => explain::run(args).await,
            Self::Replay(args) => replay::run(args).await,
            Self::Adopt(args) => adopt::run(args).await,
            Self::Uninstall(args) => uninstall::run(args).await,
            Self::New(args) => new::run(args),
            Self::Build(args) => build::run(args),
            Self::Import(source) => import::run(source).await,
            Self::Pack(args) => pack::run(args),
            Self::Push(args) => push::run(args).await,
            Self::Render(args) => render::run(args).await,
            Self::Test(args) => test::run(args).await,
            Self::Completions(args) => completions::run(args, Self::command()),
            Self::CompileGuest(args) => compile_guest::run(args),
            Self::ControlPlane(args) => control_plane::run(args).await,
            Self::TimeCalls(args) => time_calls::run(args).await,
            Self::Tool(args) => tool::run(args).await,
        }
    }
}

/// Exit code 1 is left to commands that report a difference; errors are 2.
pub fn main() -> ExitCode {
    let mut args = Vec::from_iter(std::env::args_os());
    if let Some(program) = args.first_mut().filter(|path| std::path::Path::new(path).ends_with("kubectl-windlass")) {
        *program = "kubectl windlass".into();
    }
    let command = Command::parse_from(args);
    // Fails only when a provider is already installed.
    let _ = crate::tls::provider().install_default();
    crate::runtime::raise_open_file_limit();
    let threads = if let Command::Run(args) = &command { args.threads } else { NonZero::<usize>::MIN };
    let result = crate::runtime::start(threads).map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(command.run());
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
