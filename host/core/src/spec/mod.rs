//! What plugins and operators write: the contract's types, the manifest and the Plugin document.

pub mod call;
pub mod child_options;
pub mod contract;
pub mod crd;
pub mod crd_breaks;
pub mod crd_rules;
pub mod document;
pub mod http_grant;
pub mod limits;
pub mod manifest;
mod reads;
pub mod transcript;
pub mod upgrade_policy;
pub mod webhooks;
