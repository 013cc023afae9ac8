//! A project's cases: runs each step by step, and compares the result with the expected one.

use super::{
    case::Case,
    faults::FaultSweep,
    input, round_trips,
    settle::Run,
    stage::{Stage, diff},
};
use crate::{
    plugin::version::{Offer, Version},
    sandbox::Sandbox,
    yaml,
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

const EXPECTED: &str = "expected.yaml";
pub fn cases_of(project: &Path) -> Result<Vec<PathBuf>> {
    let folder = project.join("tests");
    let mut cases = if folder.is_dir() { input::files_in(&folder, true)? } else { vec![] };
    cases.retain(|case| !case.to_string_lossy().ends_with(&format!(".{EXPECTED}")));
    ensure!(!cases.is_empty(), "there are no cases: put a parent object in {}", folder.join("NAME.yaml").display());
    Ok(cases)
}

pub enum Success {
    Passed,
    Updated,
}

pub struct Suite {
    sandbox: Arc<Sandbox>,
    offer: Offer,
    plugin: Option<String>,
    /// Most cases share a config, and so a manifest.
    loaded: Option<Arc<Version>>,
}

impl Suite {
    pub fn new(sandbox: Arc<Sandbox>, offer: Offer, plugin: Option<String>) -> Self {
        Self { sandbox, offer, plugin, loaded: None }
    }

    async fn load(&mut self, case: &Case) -> Result<(&Arc<Version>, Option<&str>)> {
        let spec = case.plugin_spec(&self.offer.spec);
        let version = match self.loaded.take().filter(|version| version.spec == spec) {
            Some(version) => version,
            None => Version::load(&self.sandbox, Offer { spec, ..self.offer.clone() }).await?.into(),
        };
        Ok((self.loaded.insert(version), self.plugin.as_deref()))
    }

    /// Says what was tried, for a plugin that converts anything. The cases' objects are examples to start from.
    pub async fn check_round_trips(&mut self, files: &[PathBuf]) -> Result<Option<String>> {
        // A case that cannot be read or loaded has failed already.
        let cases = Vec::from_iter(files.iter().filter_map(|file| Case::read(&[file], false).ok()));
        for case in &cases {
            if let Ok((version, _)) = self.load(case).await
                && !version.manifest.conversions.is_empty()
            {
                return round_trips::check(version, &cases).await.map(Some);
            }
        }
        Ok(None)
    }

    /// Says what was tried. The error is the report of a failed case.
    pub async fn check_faults(&mut self, file: &Path) -> Result<String> {
        let case = Case::read(&[file], false)?;
        let (version, plugin) = self.load(&case).await?;
        FaultSweep { version, case: &case, plugin }.run().await
    }

    /// The error is the report of a failed case. With `update`, a different result replaces the expected one.
    pub async fn check(&mut self, file: &Path, update: bool) -> Result<Success> {
        let case = Case::read(&[file], false)?;
        let (version, plugin) = self.load(&case).await?;
        let (mut run, mut stages) = (Run::start(version, &case, plugin).await?, vec![]);
        for stage in 0..=case.settings.steps.len() {
            stages.push(run.stage(stage).await?);
        }
        let actual = yaml::print(&stages)?;
        let path = file.with_extension(EXPECTED);
        match read_expected(&path).with_context(|| format!("cannot read {}", path.display())) {
            Ok(Some(expected)) if expected == actual => Ok(Success::Passed),
            _ if update => {
                std::fs::write(&path, actual).with_context(|| format!("cannot write {}", path.display()))?;
                Ok(Success::Updated)
            }
            Ok(Some(expected)) => bail!(
                "{}If the change is right, accept it with --update",
                diff([&path.to_string_lossy(), "actual"], &expected, &actual)
            ),
            Ok(None) => {
                bail!("{actual}There is no {}. If this result is right, accept it with --update", path.display())
            }
            Err(error) => Err(error),
        }
    }
}

/// Printed afresh, so that comments, layout and line ends make no difference.
fn read_expected(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(yaml::print(&yaml::documents::<Stage>(&yaml::decode(&bytes?)?)?)?)),
    }
}
