//! A Helm chart as a plugin: the engine of `importers/helm`, with the chart packed into it.

mod document;
mod engine;
mod options;
mod pull;

pub use options::Options;

use crate::{
    paths,
    plugin::{
        self,
        version::{Offer, Version},
    },
    project::{self, assets, toolchain},
    sandbox::Sandbox,
};
use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use engine::Engine;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    path::{Path, PathBuf},
    process::Stdio,
};
use windlass_core::{
    k8s::{json::clip, kind::KindName},
    spec::{
        document::{Grants, PluginSpec},
        manifest::Manifest,
    },
};

const MAX_ERROR_BYTES: usize = 4096;

pub struct Imported {
    pub manifest: Manifest,
    pub document: PathBuf,
    /// All that the document now grants.
    pub grants: Grants,
    /// Where the chart's CRDs are, if it has any.
    pub crds: Option<PathBuf>,
    pub warnings: Vec<String>,
}

/// The importer's `Report`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Report {
    crds: String,
    definitions: Vec<Value>,
    cluster_scoped: Vec<KindName>,
    namespaces: Vec<String>,
    makes_keys: bool,
    makes_tokens: bool,
    warnings: Vec<String>,
}

/// Writes nothing unless the plugin loads.
pub async fn import(options: &Options, output: &Path) -> Result<Imported> {
    let is_wasm = output.extension().is_some_and(|extension| extension == "wasm");
    ensure!(is_wasm && !output.is_dir(), "the output must be a file whose name ends in .wasm");
    let name = plugin::document::name_of(output)?;
    let document = document::Document::beside(output)?;

    let (cache, scratch) = (paths::cache_dir()?, tempfile::tempdir().context("cannot create a temporary folder")?);
    let failed = || format!("cannot import {}", options.chart);
    let chart = pull::locate(options, &scratch.path().join("pulled")).await.with_context(failed)?;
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

/// Has the importer read the chart, and write the files to pack.
fn survey(engine: &Engine, options: &Options, chart: &Path, packed: &Path) -> Result<Report> {
    std::fs::create_dir(packed)?;
    let mut yielded = std::collections::BTreeMap::<_, Vec<_>>::new();
    options.yielded.iter().for_each(|(kind, pointer)| yielded.entry(kind).or_default().push(pointer));
    let request = json!({
        "chart": chart.to_string_lossy(), "values": options.values,
        "parent": KindName::new(&options.api_version, &options.kind), "plural": options.plural,
        "children": options.children, "lookups": options.lookups, "namespaces": options.namespaces, "yielded": yielded,
        "engine": engine.id, "packed": packed.to_string_lossy(),
    });
    let mut importer = toolchain::command(&engine.importer(), Path::new("."));
    let answer = toolchain::run("the importer", importer.arg(request.to_string()).stdout(Stdio::piped()))?;
    let answer: Result<Report, String> =
        serde_json::from_slice(&answer).context("cannot read the importer's answer")?;
    let printable = |text: &str| text.lines().map(crate::show::line).collect::<Vec<_>>().join("\n");
    answer.map_err(|error| anyhow!(printable(&clip(&error, MAX_ERROR_BYTES))))
}
