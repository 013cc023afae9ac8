//! Runs the importer, which reads a chart and writes the files to pack.

use super::{engine::Engine, options::Options};
use crate::project::toolchain;
use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{path::Path, process::Stdio};
use windlass_core::k8s::{json::clip, kind::KindName};

const MAX_ERROR_BYTES: usize = 4096;

/// The importer's `Report`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub crds: String,
    pub definitions: Vec<Value>,
    pub cluster_scoped: Vec<KindName>,
    pub namespaces: Vec<String>,
    pub makes_keys: bool,
    pub makes_tokens: bool,
    pub warnings: Vec<String>,
}

/// `packed` is a new folder.
pub fn survey(engine: &Engine, options: &Options, chart: &Path, packed: &Path) -> Result<Report> {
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
