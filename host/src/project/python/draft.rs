//! After an edit, the last component serves again with the new sources packed into it, so nothing is compiled.

use crate::{
    project::{
        assets::{SDK_FOLDER, VENV},
        packed,
        toolchain::command,
    },
    sandbox::packed::Files,
};
use anyhow::Result;
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

/// Where the SDK's `_draft.py` looks. No packed file of the project's own starts with a dot.
const FOLDER: &str = ".draft";
/// Every call reads them all.
const MAX_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 1000;

/// A component, and what it was built to carry.
pub struct Interpreter {
    component: Vec<u8>,
    imports: BTreeSet<String>,
    requirements: Option<Vec<u8>>,
}

/// Returns the component and the files to pack into it. It calls `build` only if `last` lacks a library.
pub fn draft(
    last: &mut Option<Interpreter>,
    dir: &Path,
    sources: &[PathBuf],
    build: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<(Vec<u8>, Files)> {
    let sources: Vec<_> = sources.iter().filter_map(|path| path.strip_prefix(dir).ok()?.to_str()).collect();
    let sources: Vec<_> = sources.into_iter().filter(|path| !Path::new(path).starts_with(packed::FOLDER)).collect();
    let requirements = fs::read(dir.join("requirements.txt")).ok();
    if let Some(last) = last.as_ref().filter(|last| last.requirements == requirements)
        && let Some(files) = read(dir, &sources)
        && imports(dir, &sources).is_some_and(|imports| imports.is_subset(&last.imports))
    {
        return Ok((last.component.clone(), files));
    }
    let component = build()?;
    *last = imports(dir, &sources).map(|imports| Interpreter { component: component.clone(), imports, requirements });
    Ok((component, Files::new()))
}

fn read(dir: &Path, sources: &[&str]) -> Option<Files> {
    let bytes: Option<u64> = sources.iter().map(|path| Some(dir.join(path).metadata().ok()?.len())).sum();
    (bytes? <= MAX_BYTES && sources.len() <= MAX_FILES).then_some(())?;
    sources.iter().map(|path| Some((format!("{FOLDER}/{path}"), fs::read(dir.join(path)).ok()?))).collect()
}

/// The libraries that the plugin's code names. `None` if it does not parse, which a whole build will explain.
fn imports(dir: &Path, sources: &[&str]) -> Option<BTreeSet<String>> {
    let mut python = command(&dir.join(VENV).join("bin/python"), dir);
    python.args(["-I", "-S"]).arg(Path::new(SDK_FOLDER).join("windlass/_libraries.py"));
    python.args(sources.iter().filter(|path| path.ends_with(".py"))).stdout(Stdio::piped()).stderr(Stdio::null());
    let output = python.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).lines().map(Into::into).collect())
}
