//! Reads a Plugin document from a file.

use crate::yaml;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};
use windlass_core::{
    access::buckets,
    k8s::{json, key::is_dns_label},
    spec::document::PluginSpec,
};

pub const API_VERSION: &str = "windlass.dev/v1alpha1";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    api_version: String,
    kind: String,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    spec: PluginSpec,
}

/// A plugin's name comes from its file's, so that the operator chooses it and the code cannot.
pub fn name_of(wasm: &Path) -> Result<String> {
    let name = wasm.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-").to_lowercase();
    ensure!(is_dns_label(&name), "{name:?} cannot name a plugin: use letters, digits and '-' in the file's name");
    Ok(name)
}

/// Where a component's document is, or would be.
pub fn beside(wasm: &Path) -> PathBuf {
    let short = wasm.with_extension("yml");
    if short.exists() { short } else { wasm.with_extension("yaml") }
}

/// The document beside a component. With none, the plugin has no config and no grants.
pub fn read_beside(wasm: &Path) -> Result<PluginSpec> {
    let path = beside(wasm);
    if path.exists() { read(&path) } else { Ok(PluginSpec::default()) }
}

pub fn read(path: &Path) -> Result<PluginSpec> {
    let read = || {
        ensure!(path.metadata()?.len() <= MAX_BYTES, "it is larger than 1 MiB");
        parse(&yaml::decode(&std::fs::read(path)?)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse(text: &str) -> Result<PluginSpec> {
    let mut documents: Vec<Value> = yaml::documents(text)?;
    documents.retain(|document| !document.is_null());
    match documents.len() {
        // Most likely half written, and to take it as "no config" could change every child.
        0 => bail!("it is empty; a plugin with no config and no grants needs no file"),
        1 => from_value(documents.remove(0)),
        count => bail!("it has {count} documents, and must have one Plugin"),
    }
}

pub fn from_value(mut document: Value) -> Result<PluginSpec> {
    ensure!(document.is_object(), "it is not a Plugin document");
    let config = json::remove(&mut document, "/spec/config").filter(|config| !config.is_null());
    json::drop_nulls(&mut document);
    config.and_then(|config| json::put(&mut document, "/spec/config", config));
    let document: Document = serde_path_to_error::deserialize(document)?;
    let Document { api_version, kind, .. } = &document;
    ensure!(
        api_version == API_VERSION && kind == "Plugin",
        "it is a {kind:?} of {api_version:?}, and must be a Plugin of {API_VERSION}"
    );
    ensure!(document.metadata.is_null() || document.metadata.is_object(), "its metadata is not a mapping");
    check(&document.spec)?;
    Ok(document.spec)
}

pub fn check(spec: &PluginSpec) -> Result<()> {
    for namespace in spec.grants.namespaces.iter().filter(|namespace| *namespace != "*") {
        ensure!(is_dns_label(namespace), "grants.namespaces: {namespace:?} is neither a namespace nor \"*\"");
    }
    ensure!((1..=buckets::COUNT).contains(&spec.shard_count()), "shards must be 1 to {}", buckets::COUNT);
    if let Some(account) = &spec.service_account {
        let valid = is_dns_label(&account.namespace) && account.name.split('.').all(is_dns_label);
        ensure!(valid, "serviceAccount needs a valid namespace and name");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "apiVersion: windlass.dev/v1alpha1\nkind: Plugin\nspec:\n  config: {region: x}\n  grants:\n";

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse(CLEAN).unwrap();
        assert_eq!(clean.config["region"], "x");
        for text in [CLEAN.replace('\n', "\r\n"), format!("\u{feff}{CLEAN}"), format!("---\n# note\n---\n{CLEAN}---\n")]
        {
            assert_eq!(parse(&text).unwrap(), clean);
        }
    }

    #[test]
    fn an_unknown_key_is_named() {
        let error = parse(&CLEAN.replace("grants:", "grant: {}")).unwrap_err().to_string();
        assert!(error.contains("unknown field `grant`"), "{error}");
    }
}
