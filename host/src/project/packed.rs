//! Packs a folder into a component.

use crate::sandbox::packed::{self, Files};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use std::path::Path;
use windlass_core::spec::limits::MAX_WASM_BYTES;

/// The folder of a project that `windlass build` packs.
pub const FOLDER: &str = "packed";

pub fn pack(component: &Bytes, folder: &Path) -> Result<Vec<u8>> {
    packed::pack(component, &read(folder)?)
}

pub fn read(folder: &Path) -> Result<Files> {
    walk(folder).with_context(|| format!("cannot pack {}", folder.display()))
}

fn walk(folder: &Path) -> Result<Files> {
    ensure!(folder.is_dir(), "it is not a folder");
    let (mut files, mut bytes) = (Files::new(), 0);
    // Such as .env and .git, which nobody means to publish.
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    for entry in walkdir::WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_visible) {
        let entry = entry?;
        if entry.file_type().is_file() {
            bytes += entry.metadata()?.len();
            ensure!(bytes <= MAX_WASM_BYTES, "it holds more than {} MiB", MAX_WASM_BYTES >> 20);
            let path = entry.path().strip_prefix(folder)?;
            let name = path.to_str().with_context(|| format!("the name {} is not UTF-8", path.display()))?;
            files.insert(name.into(), std::fs::read(entry.path()).with_context(|| format!("cannot read {name}"))?);
        }
    }
    Ok(files)
}
