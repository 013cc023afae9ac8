//! A held version's diff as the console shows it: all is counted, and a few parents are shown.

use super::{
    Diff,
    changes::{Change, Failed, Summary},
};
use crate::{plugin::Plugins, show::difference_lines};
use anyhow::{Context, Result};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use indicatif::ProgressBar;
use serde::Serialize;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use windlass_core::lifecycle::version::PluginVersion;

const PARENTS_SHOWN: usize = 20;
const MAX_CHANGES: usize = 200;
const MAX_LINES: usize = 200;
/// It runs the version on every parent, which no number of viewers may cause often.
const KEPT_FOR: Duration = Duration::from_secs(300);
const PATIENCE: Duration = Duration::from_millis(400);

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

pub struct Prepared {
    release: String,
    since: Instant,
    brief: Shared<BoxFuture<'static, Result<Arc<Brief>, String>>>,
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

impl Plugins {
    /// `None` while it is being worked out.
    pub async fn held_diff(&self, name: &str) -> Result<Option<Arc<Brief>>> {
        let slot = self.slot(name).filter(|slot| slot.status().hold.is_some());
        let slot = slot.with_context(|| format!("no version of {name} is held"))?;
        let version = slot.offered.lock().clone().context("the held version has not loaded")?;
        let brief = {
            let (mut prepared, release) = (slot.held_diff.lock(), version.release_id());
            prepared.take_if(|last| {
                let has_ended = last.brief.peek().map(Result::is_ok);
                last.release != release || has_ended.is_some_and(|is_good| !is_good || last.since.elapsed() > KEPT_FOR)
            });
            let start = || {
                let (services, name) = (self.services.clone(), name.to_owned());
                let run =
                    async move { Diff::run(&services, &name, version, &ProgressBar::hidden(), PARENTS_SHOWN).await };
                let brief = tokio::spawn(run).map(|diff| match diff.map_err(anyhow::Error::from).flatten() {
                    Ok(diff) => Ok(Arc::new(diff.into())),
                    Err(error) => Err(format!("{error:#}")),
                });
                Prepared { release, since: Instant::now(), brief: brief.boxed().shared() }
            };
            prepared.get_or_insert_with(start).brief.clone()
        };
        tokio::time::timeout(PATIENCE, brief).await.ok().transpose().map_err(anyhow::Error::msg)
    }
}
