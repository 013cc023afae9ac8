//! Write Windlass plugins: a plain function from a parent object to the children it should have.
//!
//! ```
//! use windlass_sdk::k8s_openapi::api::core::v1::ConfigMap;
//! use windlass_sdk::prelude::*;
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greeting {
//!     text: String,
//! }
//!
//! impl CustomResource for Greeting {
//!     const API_VERSION: &str = "example.com/v1";
//!     const KIND: &str = "Greeting";
//!     type Status = Empty;
//! }
//!
//! fn reconcile(greeting: &Object<Greeting>, _: &Context) -> Result<Response> {
//!     Ok(Response::new().child(json!({
//!         "apiVersion": "v1",
//!         "kind": "ConfigMap",
//!         "metadata": {"name": greeting.name()},
//!         "data": {"text": greeting.spec.text},
//!     })))
//! }
//!
//! fn plugin() -> Plugin {
//!     Plugin::new().controller(Controller::new("greeting", reconcile).child(Kind::of::<ConfigMap>()))
//! }
//!
//! windlass_sdk::export!(plugin);
//!
//! let parent = json!({"metadata": {"name": "hi"}, "spec": {"text": "hello"}});
//! let output = windlass_sdk::testing::Fake::new().run(reconcile, parent);
//! assert_eq!(output.child("ConfigMap", "hi").object["data"]["text"], "hello");
//! ```

mod additions;
mod context;
mod controller;
mod crd;
mod discovery;
mod error;
pub mod external;
#[doc(hidden)]
pub mod guest;
pub mod http;
mod kind;
pub mod packed;
mod plugin;
mod query;
mod resource;
mod response;
mod secrets;
pub mod testing;
pub mod webhook;
mod write;

pub use context::{Context, Phase, RejectedWrite};
pub use controller::{Controller, StatusOwner};
pub use crd::Crd;
pub use discovery::{ServedKind, ServerVersion};
pub use error::{Error, OrOutcome, Outcome, Problem, Result};
pub use k8s_openapi::jiff;
pub use kind::Kind;
pub use plugin::Plugin;
pub use query::Query;
pub use resource::{Condition, CustomResource, Empty, Object, Resource};
pub use response::{Child, Event, Response, Update};
pub use secrets::{Authority, Certificate, Password};
pub use write::{Verb, Write};
pub use {k8s_openapi, log, serde_json};

/// What nearly every plugin uses.
pub mod prelude {
    pub use crate::{
        Child, Context, Controller, Crd, CustomResource, Empty, Error, Event, Kind, Object, OrOutcome, Phase, Plugin,
        Query, Resource, Response, Result, StatusOwner, Update, Verb, Write,
    };
    pub use serde_json::{Value, json};
}

/// Serialises a document of the author's. It fails only for a type that JSON cannot hold, which is a bug in the plugin.
fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the value cannot be written as JSON")
}
