//! Text for a terminal.

use anyhow::Result;
use console::style;
use serde_json::Value;
use similar::TextDiff;
use std::{io::Write as _, time::Duration};

const GAP: &str = "  ...";

/// One line that cannot move the cursor, whatever a guest or an object put in it.
pub fn line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().collect() } else { String::from(c) }).collect()
}

/// A unified diff of two values as YAML. Null stands for nothing at all.
pub fn difference_lines(before: &Value, after: &Value) -> Result<Vec<String>> {
    let yaml = |value: &Value| if value.is_null() { Ok(String::new()) } else { serde_saphyr::to_string(value) };
    let (before, after) = (yaml(before)?, yaml(after)?);
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&before, &after);
    let mut lines = vec![];
    for (index, hunk) in diff.grouped_ops(3).iter().enumerate() {
        lines.extend((index > 0).then(|| GAP.into()));
        let changes = hunk.iter().flat_map(|op| diff.iter_changes(op));
        lines.extend(changes.map(|change| format!("{} {}", change.tag(), line(change.value().trim_end_matches('\n')))));
    }
    Ok(lines)
}

/// The same, indented and coloured.
pub fn difference(before: &Value, after: &Value) -> Result<String> {
    let coloured = |line: &String| match line.as_bytes() {
        [b'-', ..] => format!("  {}\n", style(line).red()),
        [b'+', ..] => format!("  {}\n", style(line).green()),
        _ if line == GAP => format!("  {}\n", style(line).dim()),
        _ => format!("  {line}\n"),
    };
    Ok(difference_lines(before, after)?.iter().map(coloured).collect())
}

pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        // A pager that was closed early must not change the exit code.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Format {
    pub fn print<T: serde::Serialize>(self, report: &T, as_text: impl FnOnce(&T) -> Result<String>) -> Result<()> {
        print(&match self {
            Self::Text => as_text(report)?,
            Self::Json => format!("{}\n", serde_json::to_string_pretty(report)?),
        })
    }
}

/// A query string can hold a credential.
pub fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(path, _)| path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(super::line("a\u{1b}[2J\n\"é\""), "a\\u{1b}[2J\\n\"é\"");
    }
}
