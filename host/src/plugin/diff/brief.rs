//! A held version's diff as the console shows it: all is counted, and a few parents are shown.

use super::changes::{Change, Diff, Failed, Summary};
use crate::show::difference_lines;
use serde::Serialize;

const MAX_CHANGES: usize = 200;
const MAX_LINES: usize = 200;

#[derive(Serialize)]
pub struct Brief {
    summary: Summary,
    crds: Vec<String>,
    /// Those that destroy an object come first.
    changes: Vec<Shown>,
    failures: Vec<Failed>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Shown {
    what: String,
    parent: String,
    destroys: bool,
    diff: Vec<String>,
}

impl From<Diff> for Brief {
    fn from(Diff { summary, crds, mut changes, failures, notes, .. }: Diff) -> Self {
        changes.sort_by_key(|change| !change.destroys());
        let show = |change: &Change| {
            let mut diff = difference_lines(&change.before, &change.after).unwrap_or_default();
            diff.truncate(MAX_LINES);
            let what = format!("{} {} {}", change.action, change.kind.kind, change.key);
            Shown { what, parent: change.parent.clone(), destroys: change.destroys(), diff }
        };
        Self { summary, crds, changes: changes.iter().take(MAX_CHANGES).map(show).collect(), failures, notes }
    }
}
