//! The WIT boundary. Public only so that [`export!`](crate::export) can reach it.

use crate::context::Host;
use crate::plugin::{self, Call, Setup};
use crate::query::Lookup;
use crate::webhook::calls;
use crate::{Error, Outcome, Phase, Problem, Response, Result, Update, Verb, to_json};
use bindings::windlass::plugin::{cluster, log as host_log};
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use bindings::exports::windlass::plugin::reconciler::Guest;
pub use bindings::windlass::plugin::model;
pub use webhook_bindings::exports::windlass::plugin1_1_0::webhooks::Guest as Webhooks;

#[allow(unsafe_code, missing_docs, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit/1.0.0",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_component",
    });
}

#[allow(unsafe_code, missing_docs, reason = "generated")]
pub mod webhook_bindings {
    wit_bindgen::generate!({
        path: "wit/1.1.0",
        world: "webhook-exports",
        with: { "windlass:plugin/model@1.0.0": crate::guest::model },
        pub_export_macro: true,
        export_macro_name: "export_webhooks",
    });
}

/// Makes the crate a plugin, named and versioned by its `Cargo.toml`.
///
/// The argument is a `fn() -> Plugin<C>`. Where the controllers or their kinds depend on the config, it is a
/// `fn(&C) -> Result<Plugin<C>>`; give that config defaults, so that the plugin can be inspected without one.
#[macro_export]
macro_rules! export {
    ($setup:path) => {
        // A native build has no exports, but still checks the types.
        #[allow(dead_code, unsafe_code)]
        const _: () = {
            use $crate::guest::model as __model;

            struct WindlassComponent;

            // See `Context::now`.
            #[cfg(target_arch = "wasm32")]
            #[unsafe(link_section = "windlass:reads-clock-through-wasi")]
            static WINDLASS_CLOCK: [u8; 1] = [1];

            impl $crate::guest::Guest for WindlassComponent {
                fn describe(config: String) -> ::std::result::Result<String, __model::Problem> {
                    let package = [env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_DESCRIPTION")];
                    $crate::guest::describe($setup, package, &config)
                }

                fn reconcile(request: __model::Request) -> __model::Response {
                    $crate::guest::reconcile($setup, &request)
                }
            }

            impl $crate::guest::Webhooks for WindlassComponent {
                fn validate(request: String) -> ::std::result::Result<String, __model::Problem> {
                    $crate::guest::validate($setup, &request)
                }

                fn default(request: String) -> ::std::result::Result<String, __model::Problem> {
                    $crate::guest::default($setup, &request)
                }

                fn convert(request: String) -> ::std::result::Result<String, __model::Problem> {
                    $crate::guest::convert($setup, &request)
                }
            }

            #[cfg(target_arch = "wasm32")]
    $crate::guest::bindings::export_component!(WindlassComponent with_types_in $crate::guest::bindings);
            #[cfg(target_arch = "wasm32")]
    $crate::guest::webhook_bindings::export_webhooks!(WindlassComponent with_types_in $crate::guest::webhook_bindings);
        };
    };
}

pub fn describe<C: JsonSchema, S>(
    setup: impl Setup<C, S>,
    package: [&str; 3],
    config: &str,
) -> Result<String, model::Problem> {
    start_logging();
    let mut manifest = plugin::describe(setup, config).map_err(failure)?;
    for (key, value) in ["name", "version", "description"].into_iter().zip(package) {
        if !value.is_empty() {
            manifest[key] = value.into();
        }
    }
    Ok(manifest.to_string())
}

pub fn reconcile<C: DeserializeOwned, S>(setup: impl Setup<C, S>, request: &model::Request) -> model::Response {
    start_logging();
    let now = i64::try_from(request.now_ms).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
    let call = Call {
        controller: &request.controller,
        phase: match request.phase {
            model::Phase::Active => Phase::Active,
            model::Phase::Deleting => Phase::Deleting,
            model::Phase::Detached => Phase::Detached,
            model::Phase::Uninstalling => Phase::Uninstalling,
        },
        parent: &request.parent,
        config: &request.config,
        now: now.unwrap_or(Timestamp::MAX),
        host: Box::new(Imports),
    };
    response(plugin::reconcile(setup, call).unwrap_or_else(Response::from))
}

pub fn validate<C: DeserializeOwned, S>(setup: impl Setup<C, S>, request: &str) -> Result<String, model::Problem> {
    start_logging();
    calls::validate(setup, request, Box::new(Imports)).map_err(failure)
}

pub fn default<C: DeserializeOwned, S>(setup: impl Setup<C, S>, request: &str) -> Result<String, model::Problem> {
    start_logging();
    calls::default(setup, request, Box::new(Imports)).map_err(failure)
}

pub fn convert<C, S>(setup: impl Setup<C, S>, request: &str) -> Result<String, model::Problem> {
    start_logging();
    calls::convert(setup, request).map_err(failure)
}

fn failure(error: Error) -> model::Problem {
    problem(error.outcome.problem().cloned().unwrap_or_else(|| Problem::new("InvalidConfig", "")))
}

fn response(response: Response) -> model::Response {
    let child = |child: crate::Child| model::Child {
        object: child.object,
        update: match child.update {
            Update::Apply => model::Update::Apply,
            Update::Recreate => model::Update::Recreate,
            Update::CreateOnly => model::Update::CreateOnly,
            Update::Merge => model::Update::Merge,
            Update::Keep => model::Update::Keep,
        },
        wave: child.wave,
        retain: child.retain,
        yielded: child.yielded,
        options: child.options.as_ref().map(to_json),
    };
    let write = |write: crate::Write| model::ObjectWrite {
        target: write.target,
        verb: match write.verb {
            Verb::Apply => model::Verb::Apply,
            Verb::Merge => model::Verb::Merge,
            Verb::Create => model::Verb::Create,
            Verb::Delete => model::Verb::Delete,
        },
        subresource: write.subresource,
        body: write.body,
    };
    let event = |crate::Event { warning, reason, message }| model::Event { warning, reason, message };
    // Rounded up, so that a pass that waits for a deadline does not wake just before it.
    let milliseconds = |delay: std::time::Duration| delay.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u32::MAX);
    model::Response {
        outcome: match response.outcome {
            Outcome::Done => model::Outcome::Done,
            Outcome::Waiting(why) => model::Outcome::Waiting(problem(why)),
            Outcome::Retry(why) => model::Outcome::Retry(problem(why)),
            Outcome::Stalled(why) => model::Outcome::Stalled(problem(why)),
        },
        children: response.children.map(|children| children.into_iter().map(child).collect()),
        status: response.status,
        writes: response.writes.into_iter().map(write).collect(),
        events: response.events.into_iter().map(event).collect(),
        requeue_after_ms: response.requeue_after.map(milliseconds),
        options: None,
    }
}

fn problem(Problem { reason, message }: Problem) -> model::Problem {
    model::Problem { reason, message }
}

struct Imports;

impl Host for Imports {
    fn children(&self, api_version: &str, kind: &str) -> Result<Vec<String>> {
        cluster::children(api_version, kind).map_err(|problem| Error::retry(problem.reason, problem.message))
    }

    fn read(&self, lookup: &Lookup) -> Result<Vec<String>> {
        cluster::read(&to_json(lookup)).map_err(|problem| Error::retry(problem.reason, problem.message))
    }

    fn rejected_writes(&self) -> Vec<String> {
        cluster::rejected_writes()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("the host provides wasi:random");
    }
}

impl log::Log for Imports {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let level = match record.level() {
            log::Level::Error => host_log::Level::Error,
            log::Level::Warn => host_log::Level::Warn,
            log::Level::Info => host_log::Level::Info,
            log::Level::Debug | log::Level::Trace => host_log::Level::Debug,
        };
        host_log::emit(level, &record.args().to_string());
    }

    fn flush(&self) {}
}

fn start_logging() {
    if log::set_logger(&Imports).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
}
