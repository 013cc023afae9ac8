//! Where the things under test are.

use crate::Run;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the checkout.
pub fn repository() -> PathBuf {
    // Cargo sets this at run time too, which stays right when a build cache is shared between checkouts.
    let manifest = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    let root = Path::new(&manifest).ancestors().find(|dir| dir.join("host/Cargo.toml").is_file());
    root.expect("the tests run inside the checkout").to_owned()
}

pub(crate) fn target_dir() -> PathBuf {
    repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Where `make deploy-tools` unpacks Debian's packages.
pub fn debian_dir() -> PathBuf {
    target_dir().join("debian")
}

/// `$WINDLASS_BIN`, or the debug build.
#[track_caller]
pub fn windlass_bin() -> PathBuf {
    let chosen = std::env::var_os("WINDLASS_BIN").filter(|path| !path.is_empty());
    let path = chosen.map_or_else(|| target_dir().join("debug/windlass"), |path| repository().join(path));
    assert!(path.is_file(), "{} is missing: run `make host` or set WINDLASS_BIN", path.display());
    path
}

/// The built `.wasm` of the crate in `plugins/NAME` or `tests/guests/NAME`.
#[track_caller]
pub fn guest(name: &str) -> PathBuf {
    let path = target_dir().join("wasm32-wasip2/guest").join(format!("{}.wasm", name.replace('-', "_")));
    assert!(path.is_file(), "{} is missing: run `make guests`", path.display());
    path
}

/// `myapp` or `conformance`, as written in this language.
#[track_caller]
pub fn guest_in(language: &str, name: &str) -> PathBuf {
    if language == "rust" {
        return guest(name);
    }
    let path = target_dir().join(format!("guests/{name}-{language}.wasm"));
    assert!(path.is_file(), "{} is missing: run `make sdk-guests`", path.display());
    // Compiled ahead, since the first time can take longer than a test waits for a host.
    crate::windlass().arg("inspect").arg(&path).run().success();
    path
}

/// The MyApp operator that is written with controller-runtime.
#[track_caller]
pub fn old_operator() -> PathBuf {
    let path = target_dir().join("bench/controller-runtime");
    assert!(path.is_file(), "{} is missing: run `make old-operator`", path.display());
    path
}

/// A program that `make deploy-tools` unpacked, or else one from `PATH`.
pub fn debian_tool(name: &str) -> Command {
    let unpacked = debian_dir().join("usr/bin").join(name);
    Command::new(if unpacked.is_file() { unpacked } else { name.into() })
}

/// The Plugin document that goes with [`guest`], if it has one.
pub(crate) fn guest_document(name: &str) -> Option<PathBuf> {
    let candidates = ["plugins", "tests/guests"].map(|dir| repository().join(dir).join(name).join("plugin.yaml"));
    candidates.into_iter().find(|path| path.is_file())
}
