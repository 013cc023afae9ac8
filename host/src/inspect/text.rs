//! An explanation for people. The present comes last, where a long one leaves the terminal.

use super::report::{Entry, Explanation, Node, PassReport};
use crate::show::line;
use anyhow::Result;
use console::{StyledObject, style};
use std::fmt::Write;

fn coloured(state: &str) -> StyledObject<&str> {
    match state {
        "Ready" | "Healthy" => style(state).green(),
        "Stalled" | "Failed" => style(state).red(),
        _ => style(state).yellow(),
    }
}

impl Explanation {
    pub fn to_text(&self) -> Result<String> {
        let Self { parent, plugin, controller, .. } = self;
        let mut text = String::new();
        for pass in &self.passes {
            pass.write(&mut text)?;
        }
        writeln!(text, "{} (plugin {plugin}, controller {controller})", style(line(parent)).bold())?;
        write_tree(&mut text, &self.children, "")?;
        match &self.waits_for {
            _ if !self.exists => writeln!(text, "It no longer exists.")?,
            Some(problem) => writeln!(text, "Waits for: {}", line(&problem.to_string()))?,
            None => writeln!(text, "Waits for nothing.")?,
        }
        Ok(text)
    }
}

impl PassReport {
    fn write(&self, text: &mut String) -> Result<()> {
        let title = self.number.map_or("Dry run".into(), |number| format!("Pass {number}"));
        writeln!(text, "{} at {}: {}", style(title).bold(), self.at, coloured(&self.result))?;
        let entry = |Entry { what, why, .. }: &Entry| format!("{what}: {why}");
        let called = self.digest.iter().zip(self.phase).zip(self.guest_seconds).map(|((digest, phase), seconds)| {
            format!("{digest:.19} in phase {}, for {:.1} ms", format!("{phase:?}").to_lowercase(), seconds * 1000.0)
        });
        let rows: [(&str, Vec<String>); 8] = [
            ("trigger", vec![self.trigger.clone()]),
            ("called", called.collect()),
            ("read", self.read.clone()),
            ("logged", self.logs.iter().map(|log| format!("{:?}: {}", log.level, log.message)).collect()),
            ("wrote", self.written.iter().map(entry).collect()),
            ("skipped", self.skipped.iter().map(entry).collect()),
            ("because", self.problem.iter().map(ToString::to_string).collect()),
            ("next", self.next.iter().cloned().collect()),
        ];
        for (label, values) in rows {
            for value in values {
                writeln!(text, "  {} {}", style(format!("{label:8}")).dim(), line(&value))?;
            }
        }
        Ok(writeln!(text)?)
    }
}

fn write_tree(text: &mut String, nodes: &[Node], indent: &str) -> Result<()> {
    for (index, node) in nodes.iter().enumerate() {
        let (branch, below) = if index + 1 == nodes.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let why = node.why.as_ref().map(|why| format!(": {}", line(why))).unwrap_or_default();
        writeln!(text, "{indent}{branch} {}  {}{why}", line(&node.object), coloured(&node.health))?;
        write_tree(text, &node.children, &format!("{indent}{below}"))?;
    }
    Ok(())
}
