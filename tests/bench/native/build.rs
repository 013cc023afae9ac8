//! Makes the plugin's source fit for `include!`, which is the only way to reach its private function.

use std::{env, fs, path::Path};

const SOURCE: &str = "../../../plugins/myapp/src/lib.rs";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let source = fs::read_to_string(SOURCE)?.replace("//!", "//").replace("#[cfg(test)]", "#[cfg(any())]");
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("set by Cargo")).join("myapp.rs"), source)
}
