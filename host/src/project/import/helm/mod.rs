//! A Helm chart as a plugin: the engine of `importers/helm`, with the chart packed into it.

mod document;
mod engine;
mod options;
mod pull;
mod survey;

pub use options::Options;

use crate::{
    paths,
    plugin::{
        self,
        version::{Offer, Version},
    },
    project::{self, assets},
    sandbox::Sandbox,
};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use engine::Engine;
use std::path::{Path, PathBuf};
use survey::survey;
use windlass_core::spec::{
    document::{Grants, PluginSpec},
    manifest::Manifest,
};

pub struct Imported {
    pub manifest: Manifest,
    pub document: PathBuf,
    /// All that the document now grants.
    pub grants: Grants,
    /// Where the chart's CRDs are, if it has any.
    pub crds: Option<PathBuf>,
    pub warnings: Vec<String>,
}

/// Writes nothing unless the plugin loads. `pinned_helm` is awaited only to pull a chart with no `helm` on `PATH`.
pub async fn import(
    options: &Options,
    output: &Path,
    pinned_helm: impl Future<Output = Result<PathBuf>>,
) -> Result<Imported> {
    let is_wasm = output.extension().is_some_and(|extension| extension == "wasm");
    ensure!(is_wasm && !output.is_dir(), "the output must be a file whose name ends in .wasm");
    let name = plugin::document::name_of(output)?;
    let document = document::Document::beside(output)?;

    let (cache, scratch) = (paths::cache_dir()?, tempfile::tempdir().context("cannot create a temporary folder")?);
    let failed = || format!("cannot import {}", options.chart);
    let chart = pull::locate(options, &scratch.path().join("pulled"), pinned_helm).await.with_context(failed)?;
    let (engine, packed) = (Engine::cached(&cache)?, scratch.path().join("packed"));
    let report = survey(&engine, options, &chart, &packed).with_context(failed)?;
    let wasm = Bytes::from(project::pack(&engine.component()?, &packed)?);

    let offer =
        Offer { wasm: wasm.clone(), spec: PluginSpec { limits: document::limits(&report), ..Default::default() } };
    let version = Version::load(&*Sandbox::new(&cache)?, offer).await.with_context(failed)?;
    let grants = document.write(&name, &version, &report)?;
    let crds = (!report.crds.is_empty()).then(|| output.with_extension("crds.yaml"));
    crds.iter().try_for_each(|path| assets::write(path, report.crds.as_bytes()))?;
    // Last, since a host that watches the folder needs the grants to start it.
    project::publish(&wasm, output)?;
    Ok(Imported { manifest: version.manifest, document: document.path, grants, crds, warnings: report.warnings })
}
