//! A kind that a controller or a webhook reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ReadSpec {
    pub api_version: String,
    pub kind: String,
    #[serde(default)]
    pub any_namespace: bool,
    #[serde(default)]
    pub optional: bool,
    /// JSON pointers; the guest is given only these fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    #[serde(default = "default_read_verbs")]
    pub verbs: Vec<ReadVerb>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReadVerb {
    Get,
    List,
}

fn default_read_verbs() -> Vec<ReadVerb> {
    vec![ReadVerb::Get, ReadVerb::List]
}
