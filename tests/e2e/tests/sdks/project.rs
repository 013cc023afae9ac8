//! `windlass new` and `windlass build`, outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use windlass_e2e::*;

for_every_language!(a_new_project_builds_and_passes_its_tests, a_missing_toolchain_says_what_to_install);

fn new_project(language: &str) -> (TempDir, PathBuf) {
    let root = TempDir::with_prefix("windlass project é ").unwrap();
    let dir = root.path().join("my_hello");
    windlass().args(["new", "--lang", language]).arg(&dir).run().success();
    (root, dir)
}

/// Lets a Rust project reuse the dependencies that the repository has compiled.
fn share_the_build_cache(dir: &Path) {
    fs::copy(repository().join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    let workspace = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let profiles = &workspace[workspace.find("[profile.").unwrap()..];
    let target = repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
    fs::create_dir(dir.join(".cargo")).unwrap();
    fs::write(dir.join(".cargo/config.toml"), format!("build.target-dir = {}\n{profiles}", json!(target))).unwrap();
}

fn a_new_project_builds_and_passes_its_tests(language: &str) {
    let (root, dir) = new_project(language);
    if language == "rust" {
        share_the_build_cache(&dir);
    }
    // As in a fresh clone.
    assert!(fs::read_to_string(dir.join(".gitignore")).unwrap().contains("/.windlass"));
    fs::remove_dir_all(dir.join(".windlass")).unwrap();

    let built = windlass().args(["build", "my_hello", "-o", "out/hello.wasm"]).current_dir(root.path()).run();
    assert_eq!(built.success(), "");
    let (program, args): (PathBuf, &[&str]) = match language {
        "rust" => ("cargo".into(), &["test", "--lib"]),
        "ts" => ("npm".into(), &["test"]),
        "python" => (dir.join(".windlass/venv/bin/pytest"), &["-v"]),
        _ => ("go".into(), &["test", "-v", "."]),
    };
    let report = Command::new(program).args(args).current_dir(&dir).run().success();
    assert!(report.to_lowercase().replace(['_', ' '], "").contains("greetsbyname"), "{report}");

    let wasm = root.path().join("out/hello.wasm");
    assert!(windlass().arg("inspect").arg(&wasm).run().success().contains("greetings.my-hello.example.com"));
    let cases = windlass().arg("test").arg(&dir).arg("--plugin").arg(&wasm).run().success();
    assert!(cases.ends_with("1 passed, 0 failed\n"), "{cases}");
}

fn a_missing_toolchain_says_what_to_install(language: &str) {
    let (root, dir) = new_project(language);
    let out = root.path().join("hello.wasm");
    let error = windlass().arg("build").arg(&dir).arg("-o").arg(&out).env("PATH", root.path()).run().failure(2);
    let advice =
        [("rust", "install Rust"), ("ts", "install Node.js"), ("python", "install Python"), ("go", "install Go")];
    assert!(advice.iter().any(|(name, advice)| *name == language && error.contains(advice)), "{error}");
    assert!(!out.exists());
}

#[test]
fn a_failed_build_shows_the_compilers_error_and_keeps_the_old_component() {
    let (root, dir) = new_project("go");
    let out = root.path().join("hello.wasm");
    fs::write(&out, "old").unwrap();
    fs::write(dir.join("broken.go"), "package main\nvar x = nowhere\n").unwrap();
    let error = windlass().arg("build").arg(&dir).arg("-o").arg(&out).run().failure(2);
    assert!(error.contains("broken.go:2") && error.contains("go build failed"), "{error}");
    assert_eq!(fs::read(&out).unwrap(), b"old");
}
