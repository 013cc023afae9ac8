//! The packages that a Go program is made of, outside the standard library.

use crate::project::toolchain::run;
use anyhow::{Context, Result};
use serde::Deserialize;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub const SDK: &str = "windlass.dev/windlass";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Module {
    /// It is the project's own.
    pub main: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Package {
    pub name: String,
    pub module: Module,
    pub import_path: String,
    pub dir: PathBuf,
    pub imports: Vec<String>,
    go_files: Vec<String>,
    standard: bool,
}

impl Package {
    pub fn mentions(&self, text: &str) -> bool {
        let mut sources = self.go_files.iter().filter_map(|file| fs::read(self.dir.join(file)).ok());
        sources.any(|source| memchr::memmem::find(&source, text.as_bytes()).is_some())
    }
}

/// A broken package is listed too, and left for the compiler to explain.
pub fn list(mut go: Command) -> Result<Vec<Package>> {
    go.args([
        "list",
        "-e",
        "-deps",
        "-buildvcs=false",
        "-json=Name,Module,ImportPath,Dir,Imports,GoFiles,Standard",
        ".",
    ]);
    let listing = run("go list", go.stdout(Stdio::piped()))?;
    let packages: Result<Vec<Package>, _> = serde_json::Deserializer::from_slice(&listing).into_iter().collect();
    Ok(packages.context("cannot read what go list printed")?.into_iter().filter(|package| !package.standard).collect())
}
