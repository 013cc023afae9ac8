//! Random histories of changes, hand edits, admission rewrites and restarts, judged by the API server alone.
//!
//! `DRIFT_SEEDS=FROM..TO` chooses the seeds, without `TO`. A seed has the same history alone as among others, and
//! any three in a row cover every kind.

mod admission;
mod child;
mod edits;
mod history;
mod kinds;
mod oracle;
mod path;
mod random;
mod runner;
mod shape;

use std::collections::BTreeSet;
use std::ops::Range;

const SEEDS_AT_ONCE: usize = 10;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DRIFT_SEEDS") else { return 0..3 };
    let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("DRIFT_SEEDS is FROM..TO, such as 7..8 for seed 7")
}

#[test]
fn after_any_history_a_child_equals_a_fresh_create_or_is_reported() {
    let cluster = runner::cluster();
    let seeds: Vec<_> = seeds().collect();
    let mut failed = BTreeSet::new();
    for batch in seeds.chunks(SEEDS_AT_ONCE) {
        for failure in runner::run(&cluster, batch) {
            println!("{}\n", failure.report);
            failed.extend(failure.seeds);
        }
        println!("seeds {} to {} are done", batch[0], batch[batch.len() - 1]);
    }
    assert!(failed.is_empty(), "{} of {} seeds failed: {failed:?}", failed.len(), seeds.len());
}
