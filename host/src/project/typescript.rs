//! TypeScript: npm installs, and the SDK's own script bundles the plugin into QuickJS.

use super::toolchain::{find, install_once, read_output, run};
use anyhow::{Result, ensure};
use std::fs;
use std::path::Path;

const ADVICE: &str = "install Node.js 20 or later, which comes with npm";
const SDK: &str = "node_modules/windlass-sdk";

pub fn build(dir: &Path, scratch: &Path) -> Result<Vec<u8>> {
    let mut node = find("node", ADVICE, dir)?;
    let manifests = ["package.json", "package-lock.json", &format!("{SDK}/package.json")];
    let inputs = || manifests.iter().flat_map(|file| fs::read(dir.join(file)).unwrap_or_default()).collect();
    install_once(&dir.join("node_modules/.windlass-installed"), inputs, || {
        run("npm install", find("npm", ADVICE, dir)?.args(["install", "--no-audit", "--no-fund"])).map(drop)
    })?;

    let script = dir.join(SDK).join("build.mjs");
    ensure!(
        script.is_file(),
        "package.json needs the dependency \"windlass-sdk\": \"file:{}\"",
        super::assets::SDK_FOLDER
    );
    let component = scratch.join("plugin.wasm");
    run("the TypeScript build", node.arg(script).arg(super::assets::unpack_wit(scratch)?).arg(&component))?;
    read_output(&component)
}
