//! Builds for `windlass dev`, which give up the speed of a call for the time from a save to the first pass.

use super::{
    build::{compile, finish},
    language::Language,
    python,
    toolchain::Purpose,
};
use crate::sandbox::packed::Files;
use anyhow::Result;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Drafts {
    interpreter: Option<python::Interpreter>,
}

impl Drafts {
    /// As [`super::build`]. `sources` are the project's files.
    pub fn build(&mut self, dir: &Path, sources: &[PathBuf], out: &Path) -> Result<()> {
        let build = || compile(dir, Purpose::Draft);
        let (component, own_files) = match Language::of(dir)? {
            Language::Python => python::draft(&mut self.interpreter, dir, sources, build)?,
            _ => (build()?, Files::new()),
        };
        finish(dir, component, own_files, out)
    }
}
