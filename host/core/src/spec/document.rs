//! The Plugin document: what the operator grants and configures.

use super::{http_grant::HttpGrant, limits::Limits, upgrade_policy::UpgradePolicy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PluginSpec {
    /// Where the code of a Plugin resource is. A document beside a `.wasm` needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Box<Source>>,
    /// Passed to the guest, once it satisfies the manifest's `configSchema`.
    pub config: Map<String, Value>,
    pub grants: Grants,
    /// The plugin's writes impersonate this account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccount>,
    pub limits: Limits,
    #[serde(skip_serializing_if = "UpgradePolicy::is_default")]
    pub upgrade: UpgradePolicy,
    /// Splits the plugin's parents between this many replicas of a host that runs with `--leader-elect`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub shards: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Source {
    /// `REGISTRY/REPOSITORY[:TAG][@sha256:DIGEST]`. A tag is resolved once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oci: Option<String>,
    /// A Secret with a `.dockerconfigjson` or `.dockercfg`, in the host's state namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secret: Option<String>,
    /// A ConfigMap in the host's state namespace, with the component in `binaryData`, gzipped or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSource>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigMapSource {
    #[schemars(length(min = 1))]
    pub name: String,
    pub key: String,
}

impl PluginSpec {
    pub fn shard_count(&self) -> u32 {
        self.shards.unwrap_or(1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Grants {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// Namespaces besides the parent's own; `*` is all of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub http: Vec<HttpGrant>,
    /// HTTP to the Services and Pods that a parent owns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub child_http: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub verbs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

/// The context of an error that leaves the host not knowing what the operator grants.
#[derive(Debug, thiserror::Error)]
#[error("the Plugin document is not valid")]
pub struct InvalidDocument;
