//! Python: componentize-py, in a virtual environment of the project's own.

mod draft;

pub use draft::{Interpreter, draft};

use super::assets::{self, SDK_FOLDER, VENV};
use super::toolchain::{command, find, install_once, read_output, run};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

const ADVICE: &str = "install Python 3.11 or later with its venv module (python3-venv on Debian and Ubuntu)";
const COMPONENTIZE: &str = "componentize-py==0.25.1";
/// For `zoneinfo`. The SDK puts it only in plugins that could use it.
const TIME_ZONES: &str = "tzdata==2026.6";

pub fn build(dir: &Path, scratch: &Path) -> Result<Vec<u8>> {
    let venv = dir.join(VENV);
    install(dir, &venv)?;

    let (wit, component) = (assets::unpack_wit(scratch)?, scratch.join("plugin.wasm"));
    let mut componentize = command(&venv.join("bin/componentize-py"), dir);
    componentize.env("VIRTUAL_ENV", &venv).args(["--quiet", "--world", "webhook-plugin", "--wit-path"]).arg(&wit);
    componentize.args(["componentize", "windlass._guest", "-p", SDK_FOLDER, "-p", ".", "-o"]).arg(&component);
    run("componentize-py", &mut componentize)?;
    read_output(&component)
}

fn install(dir: &Path, venv: &Path) -> Result<()> {
    let requirements = dir.join("requirements.txt");
    // A virtual environment stops working when it is moved, so its place is an input too.
    let place = venv.as_os_str().as_encoded_bytes();
    let tools = [COMPONENTIZE, TIME_ZONES].concat();
    let inputs = || [place, tools.as_bytes(), &fs::read(&requirements).unwrap_or_default()].concat();
    install_once(&venv.join("windlass-installed"), inputs, || {
        let mut python = find("python3", ADVICE, dir)?;
        run("python3 -m venv", python.args(["-m", "venv", "--clear"]).arg(venv)).context(ADVICE)?;
        let pip = || {
            let mut pip = command(&venv.join("bin/python"), dir);
            pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", COMPONENTIZE]);
            pip
        };
        run("pip install", pip().arg(TIME_ZONES))?;
        // Apart, so that the project may ask for another version of the time zones.
        if requirements.exists() {
            run("pip install", pip().arg("--requirement").arg(&requirements))?;
        }
        Ok(())
    })
}
