//! The same tests for every SDK, and `windlass new` and `windlass build`.

use std::path::PathBuf;
use windlass_e2e::*;

/// Runs each function, which takes a language, as one test for each language.
macro_rules! for_every_language {
    ($($test:ident),+ $(,)?) => {
        for_every_language!(@ rust: $($test)+);
        for_every_language!(@ ts: $($test)+);
        for_every_language!(@ python: $($test)+);
        for_every_language!(@ go: $($test)+);
    };
    (@ $language:ident: $($test:ident)+) => {
        mod $language {
            $(#[test]
            fn $test() {
                super::$test(stringify!($language));
            })+
        }
    };
}

mod conformance;
mod echo_server;
mod myapp;
mod project;

const LANGUAGES: [&str; 4] = ["rust", "ts", "python", "go"];

/// `myapp` or `conformance`, as written in this language.
fn guest_in(language: &str, name: &str) -> PathBuf {
    if language == "rust" {
        return guest(name);
    }
    let target = repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
    let path = target.join(format!("guests/{name}-{language}.wasm"));
    assert!(path.is_file(), "{} is missing: run `make sdk-guests`", path.display());
    // Compiled ahead, since the first time can take longer than a test waits for a host.
    windlass().arg("inspect").arg(&path).run().success();
    path
}
