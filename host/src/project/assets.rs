//! The SDKs, the WIT and the templates that the binary carries.
//!
//! `host/assets/sdk` links to sources only, never to a folder where tools leave their output.

use super::language::Language;
use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

static SDKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets/sdk");
static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets/templates");
static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/wit/1.1.0");

/// Where a project keeps its copy of the SDK, relative to the project.
pub const SDK_FOLDER: &str = ".windlass/sdk";
pub const VENV: &str = ".windlass/venv";

/// Contents by relative path.
pub type Files = BTreeMap<PathBuf, &'static [u8]>;

fn folder_name(language: Language) -> &'static str {
    match language {
        Language::Rust => "rust",
        Language::TypeScript => "typescript",
        Language::Python => "python",
        Language::Go => "go",
    }
}

pub fn files_under(root: &'static Dir, folder: &str) -> Files {
    let mut files = Files::new();
    let mut pending: Vec<&DirEntry> = root.entries().iter().collect();
    while let Some(entry) = pending.pop() {
        pending.extend(entry.children());
        if let (Some(file), Ok(path)) = (entry.as_file(), entry.path().strip_prefix(folder)) {
            files.insert(real_name(path), file.contents());
        }
    }
    files
}

/// Some names are disguised: `cargo package` drops any folder that holds a `Cargo.toml`, and may drop dot files.
fn real_name(stored: &Path) -> PathBuf {
    match stored.extension() {
        Some(extension) if extension == "in" => stored.with_extension(""),
        None if stored == Path::new("gitignore") => ".gitignore".into(),
        _ => stored.to_owned(),
    }
}

pub fn template(language: Language) -> Files {
    files_under(&TEMPLATES, "common").into_iter().chain(files_under(&TEMPLATES, folder_name(language))).collect()
}

/// Writes the contract into a new folder under `scratch`.
pub fn unpack_wit(scratch: &Path) -> Result<PathBuf> {
    let folder = scratch.join("wit");
    unpack(&files_under(&WIT, ""), &folder)?;
    Ok(folder)
}

pub fn sdk(language: Language) -> Files {
    files_under(&SDKS, folder_name(language))
}

/// Makes the project's copy of the SDK this binary's.
pub fn unpack_sdk(language: Language, project: &Path) -> Result<()> {
    let (files, folder) = (sdk(language), project.join(SDK_FOLDER));
    // Left by another version of Windlass; Go would compile them.
    let entries = walkdir::WalkDir::new(&folder).into_iter().filter_entry(|entry| entry.file_name() != "node_modules");
    for entry in entries.flatten().filter(|entry| entry.file_type().is_file()) {
        if !files.contains_key(entry.path().strip_prefix(&folder)?) {
            fs::remove_file(entry.path()).with_context(|| format!("cannot remove {}", entry.path().display()))?;
        }
    }
    unpack(&files, &folder)
}

/// Until the file is dropped. Imports may run side by side, and share one build.
pub fn lock(folder: &Path) -> std::io::Result<std::fs::File> {
    std::fs::create_dir_all(folder)?;
    let file = std::fs::File::create(folder.join("lock"))?;
    file.lock().map(|()| file)
}

pub fn unpack(files: &Files, folder: &Path) -> Result<()> {
    files.iter().try_for_each(|(path, contents)| write(&folder.join(path), contents))
}

/// Leaves an identical file alone, because build tools and file watchers go by modification time.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == contents) {
        return Ok(());
    }
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, contents)).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sources_are_embedded() {
        let sources = ["rs", "ts", "mjs", "py", "typed", "go", "mod", "wit", "json", "toml", "md", "yaml", "txt"];
        for language in Language::ALL {
            for path in sdk(language).keys().chain(template(language).keys()) {
                let is_source = path.extension().is_none_or(|extension| sources.iter().any(|s| *s == extension));
                assert!(is_source && !path.iter().any(|part| part == "node_modules"), "{}", path.display());
            }
        }
    }

    #[test]
    fn every_python_module_has_its_link() {
        let modules = |folder: PathBuf| {
            let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            let modules = paths.filter(|path| path.extension().is_some_and(|extension| extension == "py"));
            modules.map(|path| path.canonicalize().unwrap()).collect::<std::collections::BTreeSet<_>>()
        };
        for package in ["sdk/python/windlass", "metacontroller/python/metacontroller"] {
            let linked = modules(Path::new(env!("CARGO_MANIFEST_DIR")).join("assets").join(package));
            assert_eq!(linked, modules(linked.first().unwrap().parent().unwrap().into()));
        }
    }

    #[test]
    fn unpacking_repairs_the_sdk_and_touches_nothing_that_is_right() {
        let project = tempfile::tempdir().unwrap();
        let folder = project.path().join(SDK_FOLDER);
        let modified = || fs::metadata(folder.join("go.mod")).unwrap().modified().unwrap();
        unpack_sdk(Language::Go, project.path()).unwrap();
        let long_ago = std::time::SystemTime::UNIX_EPOCH;
        fs::File::open(folder.join("go.mod")).unwrap().set_modified(long_ago).unwrap();
        fs::write(folder.join("stale.go"), "").unwrap();
        fs::write(folder.join("plugin.go"), "edited").unwrap();

        unpack_sdk(Language::Go, project.path()).unwrap();
        assert!(!folder.join("stale.go").exists());
        assert_ne!(fs::read(folder.join("plugin.go")).unwrap(), b"edited");
        assert_eq!(modified(), long_ago);
    }
}
