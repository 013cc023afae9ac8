//! The imports that contract 1.1.0 added.
//!
//! They are no methods of `Host`: its vtable would keep them all, and every plugin would then need a newer host.

use crate::{Problem, Result};

pub use bindings::windlass::plugin1_1_0::{certificates, discovery};

#[allow(unsafe_code, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit/1.1.0",
        world: "additions",
        with: { "windlass:plugin/model@1.0.0": crate::guest::model },
    });
}

/// What answers in a test, in place of the imports. Documents are JSON text.
pub trait StandIn {
    fn server_version(&self) -> Result<String, Problem>;
    fn kinds(&self, api_version: &str) -> Result<Vec<String>, Problem>;
    fn renew(&self, request: &str) -> Result<String, Problem>;
}

pub fn problem(problem: crate::guest::model::Problem) -> Problem {
    Problem { reason: problem.reason, message: problem.message }
}
