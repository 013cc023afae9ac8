//! The same tests for every SDK, and `windlass new` and `windlass build`.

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

mod additions;
mod conformance;
mod echo_server;
mod go_snapshot;
mod myapp;
mod project;
mod webhooks;

const LANGUAGES: [&str; 4] = ["rust", "ts", "python", "go"];
