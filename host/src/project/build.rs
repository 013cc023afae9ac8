//! Builds a project into a component, with its language's toolchain.

use super::{
    assets::{self, SDK_FOLDER},
    go,
    language::Language,
    packed, python, rust, scaffold,
    toolchain::Purpose,
    typescript,
};
use crate::sandbox::{self, packed::Files};
use anyhow::{Context, Result, ensure};
use std::{fs, path::Path};

/// What to call a project's component when nobody has said: after its folder, as `create` names the plugin.
pub fn file_name(dir: &Path) -> String {
    let name = dir.canonicalize().ok().and_then(|dir| scaffold::plugin_name(&dir).ok());
    format!("{}.wasm", name.as_deref().unwrap_or("plugin"))
}

/// Builds the project in `dir` into the component `out`, which appears whole or not at all.
/// It blocks, and the toolchain's output goes to stderr.
pub fn build(dir: &Path, out: &Path) -> Result<()> {
    ensure!(!out.is_dir(), "{} is a folder; name the file to write, such as plugin.wasm", out.display());
    finish(dir, compile(dir, Purpose::Release)?, Files::new(), out)
}

pub(super) fn compile(dir: &Path, purpose: Purpose) -> Result<Vec<u8>> {
    let dir = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
    let language = Language::of(&dir)?;
    if uses_bundled_sdk(&dir, language)? {
        assets::unpack_sdk(language, &dir)?;
    }
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    match language {
        Language::Rust => rust::build(&dir),
        Language::TypeScript => typescript::build(&dir, scratch.path()),
        Language::Python => python::build(&dir, scratch.path()),
        Language::Go => go::build(&dir, scratch.path(), purpose),
    }
}

/// Packs the project's folder of files beside these, and writes the component.
pub(super) fn finish(dir: &Path, component: Vec<u8>, mut files: Files, out: &Path) -> Result<()> {
    let folder = dir.join(packed::FOLDER);
    if folder.is_dir() {
        files.extend(packed::read(&folder)?);
    }
    publish(&if files.is_empty() { component } else { sandbox::packed::pack(&component.into(), &files)? }, out)
}

/// A project may instead point its package manager at an SDK elsewhere.
fn uses_bundled_sdk(dir: &Path, language: Language) -> Result<bool> {
    let marker = dir.join(language.marker());
    let read = || fs::read_to_string(&marker).with_context(|| format!("cannot read {}", marker.display()));
    Ok(language == Language::Python || read()?.contains(SDK_FOLDER))
}

/// A running host may be watching `out`, and must not see half a file.
pub fn publish(component: &[u8], out: &Path) -> Result<()> {
    write_whole(component, out).with_context(|| format!("cannot write {}", out.display()))
}

fn write_whole(component: &[u8], out: &Path) -> Result<()> {
    let out = std::path::absolute(out)?;
    let folder = out.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let create = |path: &Path| fs::File::create_new(path);
    let mut partial = tempfile::Builder::new().make_in(folder, create)?;
    std::io::Write::write_all(&mut partial, component)?;
    partial.persist(&out)?;
    Ok(())
}
