//! Where Windlass keeps what it can fetch or build again.

use anyhow::{Context, Result};
use std::path::PathBuf;

/// `WINDLASS_CACHE_DIR`, or `windlass` in the user's cache folder.
pub fn cache_dir() -> Result<PathBuf> {
    std::env::var_os("WINDLASS_CACHE_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("windlass")))
        .context("no cache folder is known for this user; set WINDLASS_CACHE_DIR")
}
