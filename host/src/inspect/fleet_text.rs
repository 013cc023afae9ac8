//! The fleet for people.

use super::fleet::{Cause, Fleet, PluginReport};
use crate::show::line;
use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, style};
use serde_json::json;
use std::fmt::Write;
use windlass_core::{
    k8s::json,
    lifecycle::{state::Progress, status::Migration},
    pass::standing::Condition,
};

impl Fleet {
    pub fn to_text(&self, when_empty: &str) -> Result<String> {
        let mut rows = vec![["PLUGIN", "VERSION", "STATE", "PARENTS"].map(String::from)];
        rows.extend(self.plugins.iter().map(PluginReport::row));
        let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0) + 2;
        let mut text = String::new();
        for [name, version, state, parents] in rows.iter().filter(|_| !self.plugins.is_empty()) {
            let cells = [name, version, state].into_iter().enumerate();
            text.extend(cells.map(|(column, cell)| pad_str(cell, width(column), Alignment::Left, None)));
            writeln!(text, "{parents}")?;
        }
        if self.plugins.is_empty() {
            writeln!(text, "{when_empty}")?;
        }
        for plugin in self.plugins.iter().filter(|plugin| plugin.status.error.is_some() || !plugin.causes.is_empty()) {
            plugin.write_trouble(&mut text)?;
        }
        for (name, error) in self.replicas.iter().filter_map(|one| Some((&one.name, one.error.as_ref()?))) {
            let silence = format!("The replica {name} does not answer, so its parents are not counted: {error}");
            writeln!(text, "\n{}", style(line(&silence)).red())?;
        }
        for doubt in &self.doubts {
            writeln!(text, "\n{}", style(line(&format!("{doubt}. So this may be out of date."))).red())?;
        }
        Ok(text)
    }
}

fn coloured(state: Condition, count: usize) -> String {
    let text = style(format!("{count} {state}"));
    match state {
        Condition::Stalled | Condition::Failing => text.red(),
        Condition::Ready => text.green(),
        _ => text.yellow(),
    }
    .to_string()
}

impl PluginReport {
    fn row(&self) -> [String; 4] {
        let status = &self.status;
        let upgrade = status.upgrade.as_ref().map(|stage| match stage {
            Progress::Shadow => "checking a new version".into(),
            Progress::Rollout { admitted, parents } => format!("rolling out ({admitted} of {parents})"),
        });
        let migration = status.migration.as_ref();
        let states = [
            Some(json::text(&json!(status.state)).into()),
            status.hold.as_ref().map(|hold| format!("{} held ({})", json::clip(&hold.version, 40), hold.reason)),
            self.throttled.then(|| "throttled".into()),
            upgrade,
            migration.map(|Migration { migrated, objects, .. }| format!("migrating ({migrated} of {objects})")),
        ];
        let parents = Vec::from_iter(self.parents.iter().map(|(state, count)| coloured(*state, *count)));
        [
            line(&status.name),
            line(&json::clip(status.version.as_deref().unwrap_or("-"), 40)),
            line(&Vec::from_iter(states.into_iter().flatten()).join(", ")),
            if parents.is_empty() { "none".into() } else { parents.join(", ") },
        ]
    }

    fn write_trouble(&self, text: &mut String) -> Result<()> {
        writeln!(text, "\n{}", style(line(&self.status.name)).bold())?;
        for part in self.status.error.iter().flat_map(|error| error.lines()) {
            writeln!(text, "  {}", line(part))?;
        }
        for Cause { state, reason, count, message, parents } in &self.causes {
            let mut names = Vec::from_iter(parents.iter().map(|one| format!("{} {}", one.kind.kind, one.key)));
            names.extend((*count > parents.len()).then(|| format!("{} more", count - parents.len())));
            let message = if message.is_empty() { String::new() } else { format!(": {}", json::clip(message, 240)) };
            let cause = format!("{reason} ({}){message}", names.join(", "));
            writeln!(text, "  {}  {}", coloured(*state, *count), line(&cause))?;
        }
        Ok(())
    }
}
