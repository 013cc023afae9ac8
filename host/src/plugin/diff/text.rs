//! A diff for people. The summary comes last, where a long one leaves the terminal.

use super::{
    changes::{Change, Diff, Failed, Summary},
    preview::Preview,
};
use crate::show::{difference, line};
use anyhow::Result;
use console::style;
use std::fmt::Write;
use windlass_core::pass::write::Action;

impl Preview {
    /// Without the parent's status, and with no summary.
    pub fn into_text(mut self) -> Result<String> {
        self.changes.retain(|change| change.action != Action::Status);
        let failures = self.failure.into_iter().collect();
        Diff { changes: self.changes, failures, skipped_requests: self.skipped, ..Diff::default() }.details()
    }
}

impl Diff {
    fn details(&self) -> Result<String> {
        let mut text = String::new();
        for name in &self.crds {
            writeln!(text, "{}\n", style(format!("install CustomResourceDefinition {name}")).bold())?;
        }
        for Change { action, kind, key, parent, before, after, .. } in &self.changes {
            let heading = style(line(&format!("{action} {} {key}", kind.kind))).bold();
            writeln!(text, "{heading} {}", style(line(&format!("({parent})"))).dim())?;
            match difference(before, after)?.as_str() {
                "" => writeln!(text, "    (no visible change)\n")?,
                lines => writeln!(text, "{lines}")?,
            }
        }
        for Failed { parent, problem } in &self.failures {
            writeln!(text, "{} {}", style("fails").red().bold(), line(&format!("{parent}: {problem}")))?;
        }
        for request in &self.skipped_requests {
            writeln!(text, "{} {}", style("not sent").yellow().bold(), line(request))?;
        }
        for note in &self.notes {
            writeln!(text, "{}.", line(note))?;
        }
        Ok(text)
    }

    pub fn to_text(&self) -> Result<String> {
        let mut text = self.details()?;
        let Summary { parents, paused, creates, updates, recreates, deletes, statuses, failures } = self.summary;
        let paused = if paused > 0 { format!(" ({paused} paused)") } else { String::new() };
        let counts = [(creates, "create"), (updates, "update"), (recreates, "recreate"), (deletes, "delete")];
        let counts = counts.into_iter().chain([(statuses, "status write"), (failures, "failure")]);
        writeln!(
            text,
            "{}{paused}: {}",
            counted((parents, "parent")),
            counts.map(counted).collect::<Vec<_>>().join(", ")
        )?;
        for hold in &self.holds {
            writeln!(text, "{} {}", style("A host would hold this version:").red().bold(), line(&hold.to_string()))?;
        }
        Ok(text)
    }
}

fn counted((count, noun): (usize, &str)) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
