//! The guest for a hook's language. It is built once and kept in the cache folder; the hook is packed into it.

use super::hook::Source;
use crate::{
    paths,
    project::{self, Language, assets, toolchain},
    sandbox::packed::Files,
};
use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};
use std::{fs, path::Path, process::Stdio};

static GUESTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets/metacontroller");

/// The component, and the hook's files to pack into it. Webhooks are called by the smaller guest.
pub fn build(source: Option<&Source>) -> Result<(Vec<u8>, Files)> {
    let language = source.map_or(Language::TypeScript, |source| source.language);
    let sources = assets::files_under(&GUESTS, if language == Language::Python { "python" } else { "typescript" });
    let sdk = assets::sdk(language);
    let key = digest(sources.values().chain(sdk.values()).copied().chain([env!("CARGO_PKG_VERSION").as_bytes()]));
    let folder = paths::cache_dir()?.join("import").join(format!("metacontroller-{key}"));
    let _lock = assets::lock(&folder).with_context(|| format!("cannot use {}", folder.display()))?;
    assets::unpack(&sources, &folder)?;

    let mut additions = vec![];
    if let Some(source) = source.filter(|source| source.language == Language::Python) {
        let standard = fs::read_to_string(folder.join("metacontroller/standard_library.py"))?;
        let libraries = libraries(source, &standard);
        let requirements =
            if libraries.is_empty() { None } else { fs::read(source.folder.join("requirements.txt")).ok() };
        additions.push(("metacontroller/libraries.py", libraries.into_bytes()));
        additions.push(("requirements.txt", requirements.unwrap_or_default()));
    }
    let built = folder.join(format!("{}.wasm", digest(additions.iter().map(|(_, contents)| &**contents))));
    if !built.is_file() {
        eprintln!("Building the guest; later imports use it again");
        additions.iter().try_for_each(|(path, contents)| assets::write(&folder.join(path), contents))?;
        project::build(&folder, &built)?;
    }
    let files = match source {
        None => Files::new(),
        Some(source) if language == Language::TypeScript => [("hook.js".into(), bundle(source, &folder)?)].into(),
        Some(source) => {
            source.files.iter().map(|(path, contents)| (format!("hook/{path}"), contents.clone())).collect()
        }
    };
    Ok((toolchain::read_output(&built)?, files))
}

fn digest<'a>(parts: impl Iterator<Item = &'a [u8]>) -> String {
    let hasher = parts.fold(Sha256::new(), |hasher, part| hasher.chain_update(Sha256::digest(part)));
    hex::encode(&hasher.finalize()[..8])
}

/// Code that makes the SDK carry what the hook imports beyond `standard`. Empty for most hooks, so they share a guest.
pub(super) fn libraries(source: &Source, standard: &str) -> String {
    let is_standard = |module: &str| standard.lines().any(|line| line.strip_prefix("import ") == Some(module));
    let mut names = vec![];
    for (module, members) in source.imports.iter().filter(|(module, _)| !is_standard(module)) {
        names.push(module.clone());
        names.extend(members.iter().map(|member| format!("{module}.{member}")));
    }
    if names.is_empty() {
        return String::new();
    }
    let statements: String = names.iter().map(|name| format!("    import_module({name:?})\n")).collect();
    format!("from importlib import import_module\n\n\ndef carried():\n{statements}")
}

fn bundle(source: &Source, project: &Path) -> Result<Vec<u8>> {
    let mut node = toolchain::find("node", "install Node.js 20 or later", project)?;
    let files = [source.name()].into_iter().chain(source.routes.clone()).map(|file| source.folder.join(file));
    node.arg("bundle-hook.mjs").args(files).stdout(Stdio::piped());
    toolchain::run("bundling", &mut node).context(super::hook::DOES_NOT_START)
}
