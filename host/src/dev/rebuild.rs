//! Builds a project into a plugin folder, and again whenever one of its files is saved.

use crate::{plugin::document, project};
use anyhow::Result;
use parking_lot::Mutex;
use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};
use tempfile::TempDir;

const POLL: Duration = Duration::from_millis(100);

type Listing = Vec<(PathBuf, u64, SystemTime)>;

pub struct Rebuilder {
    project: PathBuf,
    folder: TempDir,
    built: Listing,
    drafts: Arc<Mutex<project::Drafts>>,
}

impl Rebuilder {
    /// Fails if the first build does.
    pub async fn start(project: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut rebuilder =
            Self { project: std::path::absolute(project)?, folder, built: vec![], drafts: Arc::default() };
        // The host follows the link, so the document needs no build and may appear later.
        std::os::unix::fs::symlink(rebuilder.project.join(project::DOCUMENT), document::beside(&rebuilder.wasm()))?;
        rebuilder.build().await?;
        Ok(rebuilder)
    }

    /// The plugin folder for the host to follow.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub async fn follow(&mut self) -> Infallible {
        let mut previous = self.built.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let current = sources(&self.project);
            // Unchanged since the last look, so that a save of several files is built once.
            if current != self.built && current == previous {
                match self.build().await {
                    Ok(()) => eprintln!("Rebuilt {}", self.project.display()),
                    Err(error) => eprintln!("error: {error:#}; the last good build keeps running"),
                }
            }
            previous = current;
        }
    }

    fn wasm(&self) -> PathBuf {
        self.folder().join(project::file_name(&self.project))
    }

    async fn build(&mut self) -> Result<()> {
        // Listed first, so that a save during the build starts another.
        self.built = sources(&self.project);
        let (project, wasm, drafts) = (self.project.clone(), self.wasm(), self.drafts.clone());
        let sources = Vec::from_iter(self.built.iter().map(|(path, ..)| path.clone()));
        tokio::task::spawn_blocking(move || drafts.lock().build(&project, &sources, &wasm)).await?
    }
}

/// Leaves out what builds, editors and a redirected log write, or each build would start the next.
fn sources(project: &Path) -> Listing {
    let matters = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_output = name.starts_with(['.', '#'])
            || ["~", ".wasm", ".log", ".out", ".expected.yaml"].iter().any(|end| name.ends_with(end))
            || ["node_modules", "__pycache__"].contains(&&*name)
            || (entry.depth() == 1 && ["target", project::DOCUMENT].contains(&&*name))
            || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|marker| entry.path().join(marker).exists());
        entry.depth() == 0 || !is_output
    };
    let stamp = |entry: walkdir::DirEntry| {
        let file = entry.path().metadata().ok().filter(|file| file.is_file())?;
        Some((entry.into_path(), file.len(), file.modified().ok()?))
    };
    walkdir::WalkDir::new(project)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(matters)
        .flatten()
        .filter_map(stamp)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sources_are_watched() {
        let project = tempfile::tempdir().unwrap();
        let outputs = ["target/a", "src/.lib.rs.swp", "a.wasm", "node_modules/a/b.js", "env/pyvenv.cfg", "env/a.py"];
        for file in outputs.into_iter().chain(["src/target/mod.rs", "crd.json"]) {
            let path = project.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let watched: Vec<_> = sources(project.path()).into_iter().map(|(path, ..)| path).collect();
        assert_eq!(watched, ["crd.json", "src/target/mod.rs"].map(|file| project.path().join(file)));
    }
}
