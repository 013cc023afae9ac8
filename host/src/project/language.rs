//! The languages that have an SDK, and how to tell which one a project is in.

use anyhow::{Result, bail};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(name = "ts", alias = "typescript")]
    TypeScript,
    Python,
    Go,
}

impl Language {
    pub(super) const ALL: [Self; 4] = [Self::Rust, Self::Go, Self::Python, Self::TypeScript];

    /// The file that makes a folder a project in this language.
    pub(super) fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::TypeScript => "package.json",
            Self::Python => "plugin.py",
            Self::Go => "go.mod",
        }
    }

    pub(super) fn of(dir: &Path) -> Result<Self> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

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
