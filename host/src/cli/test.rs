use crate::{
    offline::suite::{Success, Suite, cases_of},
    paths,
    plugin::{document, version::Offer},
    project,
    sandbox::Sandbox,
};
use anyhow::{Context, ensure};
use console::style;
use std::{io::Write, path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder; its cases are tests/*.yaml
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Accept the results as the expected ones
    #[arg(short, long)]
    update: bool,
    /// Run each case again under every single fault; it must end in the same objects, with no extra delete
    #[arg(long)]
    faults: bool,
    /// Test this component instead of building the project
    #[arg(long, value_name = "P.wasm")]
    plugin: Option<PathBuf>,
    /// Run only the cases whose name contains this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    case: String,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut cases = cases_of(&args.dir)?;
    cases.retain(|case| {
        case.file_stem().unwrap_or_default().to_string_lossy().contains(args.case.trim_end_matches(".yaml"))
    });
    ensure!(!cases.is_empty(), "no case has {:?} in its name", args.case);

    let scratch = tempfile::tempdir()?;
    let wasm = match args.plugin {
        Some(wasm) => wasm,
        None => {
            let wasm = scratch.path().join(project::file_name(&args.dir));
            project::build(&args.dir, &wasm)?;
            wasm
        }
    };
    let offer = Offer::read(&wasm, Some(&*args.dir.join(project::DOCUMENT)).filter(|path| path.exists()))?;
    let sandbox = Sandbox::new(&paths::cache_dir()?)?;
    sandbox.load(offer.wasm.clone()).await.with_context(|| format!("cannot load {}", wasm.display()))?;
    let mut suite = Suite::new(sandbox, offer, document::name_of(&wasm).ok());

    let (mut out, mut failed) = (std::io::stdout(), 0);
    for case in &cases {
        let name = case.strip_prefix(&args.dir).unwrap_or(case).display();
        let checked = async {
            let success = suite.check(case, args.update).await?;
            let faults = if args.faults { format!(" ({})", suite.check_faults(case).await?) } else { String::new() };
            anyhow::Ok((success, faults))
        };
        match checked.await {
            Ok((Success::Passed, faults)) => writeln!(out, "{}      {name}{faults}", style("ok").green())?,
            Ok((Success::Updated, faults)) => writeln!(out, "{} {name}{faults}", style("updated").yellow())?,
            Err(report) => {
                failed += 1;
                writeln!(out, "{}  {name}\n{}", style("FAILED").red(), colour(&format!("{report:#}")))?;
            }
        }
    }
    let round_trips = suite.check_round_trips(&cases).await.transpose();
    match &round_trips {
        None => {}
        Some(Ok(tried)) => writeln!(out, "{}      round trips ({tried})", style("ok").green())?,
        Some(Err(report)) => {
            failed += 1;
            writeln!(out, "{}  round trips\n{}", style("FAILED").red(), colour(&format!("{report:#}")))?;
        }
    }
    writeln!(out, "{} passed, {failed} failed", cases.len() + usize::from(round_trips.is_some()) - failed)?;
    Ok(u8::from(failed > 0).into())
}

/// Indents a report, and colours the diff in it if it has one.
fn colour(report: &str) -> String {
    let has_diff = report.contains("\n@@ ");
    let line = |line: &str| match line.chars().next() {
        Some('+') if has_diff => format!("    {}\n", style(line).green()),
        Some('-') if has_diff => format!("    {}\n", style(line).red()),
        _ => format!("    {line}\n"),
    };
    report.lines().map(line).collect()
}
