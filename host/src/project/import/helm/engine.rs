//! Builds `importers/helm` once for each user: the component that all charts share, and the program that reads a chart.

use crate::project::{Language, assets, go, toolchain};
use anyhow::{Context, Result};
use bytes::Bytes;
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};
use std::{
    fs,
    path::{Path, PathBuf},
};

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets/importers/helm");

/// As in the repository, since `go.mod` finds the SDK by its place.
const MODULE: &str = "importers/helm";
const SDK: &str = "guest-sdk/go";

const COMPONENT: &str = "engine.wasm";
const IMPORTER: &str = "importer";

pub struct Engine {
    /// Of its sources.
    pub id: String,
    folder: PathBuf,
}

impl Engine {
    pub fn cached(cache: &Path) -> Result<Self> {
        let sources = sources();
        let mut hash = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
        for (path, contents) in &sources {
            hash.update(path.as_os_str().as_encoded_bytes());
            hash.update(Sha256::digest(contents));
        }
        let (id, engines) = (hex::encode(&hash.finalize()[..8]), std::path::absolute(cache)?.join("helm"));
        let engine = Self { folder: engines.join(&id), id };
        fs::create_dir_all(&engine.folder).with_context(|| format!("cannot create {}", engine.folder.display()))?;
        let _lock = assets::lock(&engines)?;
        if !engine.folder.join(COMPONENT).exists() || !engine.importer().exists() {
            eprintln!("Building Helm's engine. This takes a few minutes, once.");
            engine.build(&sources).context("cannot build Helm's engine")?;
        }
        Ok(engine)
    }

    pub fn component(&self) -> Result<Bytes> {
        toolchain::read_output(&self.folder.join(COMPONENT)).map(Into::into)
    }

    pub fn importer(&self) -> PathBuf {
        self.folder.join(IMPORTER)
    }

    fn build(&self, sources: &assets::Files) -> Result<()> {
        let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
        assets::unpack(sources, scratch.path())?;
        let module = scratch.path().join(MODULE);
        let mut go = go::compiler(&module)?;
        go.args(["build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o"]).arg(self.importer()).arg("./importer");
        toolchain::run("go build", &mut go)?;
        // No snapshot, since its libraries seed random generators as they start.
        let engine = go::wrap(go::compile(&module.join("engine"), scratch.path())?, scratch.path())?;
        crate::project::publish(&engine, &self.folder.join(COMPONENT))
    }
}

fn sources() -> assets::Files {
    let within = |folder: &'static str, files: assets::Files| {
        files.into_iter().map(move |(path, contents)| (Path::new(folder).join(path), contents))
    };
    let all = within(MODULE, assets::files_under(&SOURCES, "")).chain(within(SDK, assets::sdk(Language::Go)));
    all.filter(|(path, _)| !path.to_string_lossy().ends_with("_test.go")).collect()
}
