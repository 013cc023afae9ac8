//! Plugin projects: writing a new one, and building one into a component.

mod assets;
mod go;
mod python;
mod rust;
mod scaffold;
mod toolchain;
mod typescript;

use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::path::Path;

pub use scaffold::create;

/// A project's Plugin document, relative to the project.
pub const DOCUMENT: &str = "plugin.yaml";

/// Where a project keeps its copy of the SDK, relative to the project.
const SDK_FOLDER: &str = ".windlass/sdk";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(name = "ts", alias = "typescript")]
    TypeScript,
    Python,
    Go,
}

impl Language {
    const ALL: [Self; 4] = [Self::Rust, Self::Go, Self::Python, Self::TypeScript];

    /// The file that makes a folder a project in this language.
    fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::TypeScript => "package.json",
            Self::Python => "plugin.py",
            Self::Go => "go.mod",
        }
    }

    fn of(dir: &Path) -> Result<Self> {
        let found: Vec<_> = Self::ALL.into_iter().filter(|language| dir.join(language.marker()).is_file()).collect();
        match found[..] {
            [language] => Ok(language),
            [] => bail!(
                "{} is not a plugin project: it has none of {}. `windlass new` writes one",
                dir.display(),
                Self::ALL.map(Self::marker).join(", ")
            ),
            [one, other, ..] => {
                bail!("{} has both {} and {}, so its language is unclear", dir.display(), one.marker(), other.marker())
            }
        }
    }
}

/// What to call a project's component when nobody has said: after its folder, as `create` names the plugin.
pub fn file_name(dir: &Path) -> String {
    let name = dir.canonicalize().ok().and_then(|dir| scaffold::plugin_name(&dir).ok());
    format!("{}.wasm", name.as_deref().unwrap_or("plugin"))
}

/// Builds the project in `dir` into the component `out`, which appears whole or not at all.
/// It blocks, and the toolchain's output goes to stderr.
pub fn build(dir: &Path, out: &Path) -> Result<()> {
    let dir = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
    let language = Language::of(&dir)?;
    ensure!(!out.is_dir(), "{} is a folder; name the file to write, such as plugin.wasm", out.display());
    if uses_bundled_sdk(&dir, language)? {
        assets::unpack_sdk(language, &dir)?;
    }
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let component = match language {
        Language::Rust => rust::build(&dir),
        Language::TypeScript => typescript::build(&dir, scratch.path()),
        Language::Python => python::build(&dir, scratch.path()),
        Language::Go => go::build(&dir, scratch.path()),
    }?;
    publish(&component, out).with_context(|| format!("cannot write {}", out.display()))
}

/// A project may instead point its package manager at an SDK elsewhere.
fn uses_bundled_sdk(dir: &Path, language: Language) -> Result<bool> {
    let marker = dir.join(language.marker());
    let read = || fs::read_to_string(&marker).with_context(|| format!("cannot read {}", marker.display()));
    Ok(language == Language::Python || read()?.contains(SDK_FOLDER))
}

/// A running host may be watching `out`, and must not see half a file.
fn publish(component: &[u8], out: &Path) -> Result<()> {
    let out = std::path::absolute(out)?;
    let folder = out.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let create = |path: &Path| fs::File::create_new(path);
    let mut partial = tempfile::Builder::new().make_in(folder, create)?;
    std::io::Write::write_all(&mut partial, component)?;
    partial.persist(&out)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_needs_exactly_one_language() {
        let dir = tempfile::tempdir().unwrap();
        let error = || Language::of(dir.path()).unwrap_err().to_string();
        assert!(error().contains("none of Cargo.toml, go.mod, plugin.py, package.json"));
        fs::write(dir.path().join("go.mod"), "").unwrap();
        assert_eq!(Language::of(dir.path()).unwrap(), Language::Go);
        fs::write(dir.path().join("package.json"), "").unwrap();
        assert!(error().contains("both go.mod and package.json"));
    }
}
