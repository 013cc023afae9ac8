//! Validation, defaults and conversion, as plain functions.
//!
//! ```
//! use windlass_sdk::k8s_openapi::api::core::v1::ConfigMap;
//! use windlass_sdk::prelude::*;
//! use windlass_sdk::testing::{Fake, Request};
//! use windlass_sdk::webhook::{Admission, Findings, Webhook};
//!
//! fn validate(map: &ConfigMap, _: &Admission<ConfigMap>) -> Result<Findings> {
//!     let mut findings = Findings::default();
//!     if map.label("team").is_none() {
//!         findings.error("metadata.labels", "name a team");
//!     }
//!     Ok(findings)
//! }
//!
//! fn plugin() -> Plugin {
//!     Plugin::new().webhook(Webhook::new().validate(validate))
//! }
//!
//! let findings = Fake::new().run_validate(plugin, Request::create(ConfigMap::default())).unwrap();
//! assert_eq!(findings.errors[0].message, "name a team");
//! ```

mod admission;
pub(crate) mod calls;
pub(crate) mod hook;
pub(crate) mod version;

pub use admission::{Admission, FieldError, Findings, Operation, User};
pub use hook::Webhook;
pub use version::Version;

use serde_json::Value;

fn parse_object<T: serde::de::DeserializeOwned>(json: &str) -> crate::Result<T> {
    crate::controller::parse(json, "InvalidObject")
}

/// Drops the nulls that serde writes for `None`, which the server would store. Those of the original stay.
pub(crate) fn drop_new_nulls(value: &mut Value, original: &Value) {
    match value {
        Value::Object(members) => members.retain(|key, member| {
            drop_new_nulls(member, &original[key]);
            !member.is_null() || original.get(key).is_some_and(Value::is_null)
        }),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| drop_new_nulls(item, &original[at])),
        _ => {}
    }
}
