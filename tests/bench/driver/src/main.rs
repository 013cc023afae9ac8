//! Measures Windlass beside its peers on one real control plane. `make bench` builds everything and runs this.

mod chart;
mod contender;
mod measures;
mod report;
mod results;
mod usage;
mod workload;

use clap::Parser;
use contender::Contender;
use measures::{Bench, Measure};
use results::Results;
use std::path::PathBuf;
use std::time::Instant;

#[derive(Parser)]
pub struct Options {
    /// What to measure; by default, everything
    #[arg(value_enum)]
    measures: Vec<Measure>,
    /// Each round runs every contender once, in rotating order
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Multiplies every count and duration, such as 0.02 for a quick trial
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Leave out the other contenders
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Contender>,
    /// Where results.json, results.md and the charts go. A measure replaces only its own earlier results
    #[arg(long, default_value = "target/bench/results")]
    out: PathBuf,
    /// A MyApp plugin for `call` to time, as LANGUAGE=PATH
    #[arg(long)]
    guest: Vec<String>,
    /// Another chart whose render `charts` is to time
    #[arg(long)]
    chart: Vec<PathBuf>,
    /// An earlier build of the host, for `fanout` to compare with
    #[arg(long)]
    earlier: Option<PathBuf>,
    /// Measure nothing, and draw the report again
    #[arg(long, conflicts_with = "measures")]
    report: bool,
}

fn main() -> std::io::Result<()> {
    let options = Options::parse();
    let mut results = Results::load(&options.out)?;
    let measures = match &options.measures[..] {
        [] if !options.report => <Measure as clap::ValueEnum>::value_variants(),
        chosen => chosen,
    };
    let bench = Bench::new(&options);
    for &measure in measures {
        let started = Instant::now();
        results.replace(measure.run(&bench));
        results.save(&options.out)?;
        eprintln!("{measure:?} took {:.0?}", started.elapsed());
    }
    let report = report::markdown(&results);
    std::fs::write(options.out.join("results.md"), &report)?;
    chart::draw_all(&results, &options.out).map_err(|error| std::io::Error::other(error.to_string()))?;
    println!("{report}\nWritten to {}", options.out.display());
    Ok(())
}
