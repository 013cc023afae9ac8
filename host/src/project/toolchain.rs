//! Finds and runs a language's own tools.

use anyhow::{Context, Result, anyhow, ensure};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Release,
    Draft,
}

/// A command for `program` from `PATH`, to run in `dir`. `advice` says what to install if it is missing.
pub fn find(program: &str, advice: &str, dir: &Path) -> Result<Command> {
    let path = which::which(program).map_err(|_| anyhow!("`{program}` is not on PATH: {advice}"))?;
    Ok(command(&path, dir))
}

/// Its output goes to stderr, since stdout belongs to the command that asked for the build.
pub fn command(program: &Path, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).stdin(Stdio::null()).stdout(std::io::stderr()).stderr(Stdio::inherit());
    command
}

/// Returns what it printed if its stdout was piped. `step` names it in errors.
pub fn run(step: &str, command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {program}"))?;
    ensure!(output.status.success(), "{step} failed ({})", output.status);
    Ok(output.stdout)
}

/// Calls `install` unless `stamp` shows that it has succeeded for the same `inputs`, which it may update.
pub fn install_once(stamp: &Path, inputs: impl Fn() -> Vec<u8>, install: impl FnOnce() -> Result<()>) -> Result<()> {
    if fs::read(stamp).is_ok_and(|stamped| stamped == inputs()) {
        return Ok(());
    }
    install()?;
    super::assets::write(stamp, &inputs())
}

pub fn read_output(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("the build left no {}", path.display()))
}
