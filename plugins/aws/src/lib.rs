//! AWS Backup vaults and IAM roles, with ACK's field names and conditions.

mod api;
mod lifecycle;
mod policy;
mod propagation;
mod role;
#[cfg(test)]
mod tests;
mod vault;

use api::Service;
use schemars::JsonSchema;
use serde::Deserialize;
use windlass_sdk::prelude::*;

const API_VERSION: &str = "aws.windlass.dev/v1alpha1";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["region"]))]
struct Config {
    /// Such as us-west-2.
    #[schemars(with = "String", pattern(r"^[a-z0-9-]+$"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    region: Option<String>,
    /// An origin that serves every API in place of AWS, such as http://127.0.0.1:5000.
    endpoint: Option<String>,
    /// How often each object is compared with AWS.
    #[serde(default = "ten_minutes")]
    #[schemars(range(min = 1))]
    resync_seconds: u64,
}

fn ten_minutes() -> u64 {
    600
}

impl Config {
    /// The schema requires a region. The placeholder lets the plugin be inspected with no config.
    fn region(&self) -> &str {
        self.region.as_deref().unwrap_or("region")
    }
}

fn plugin(config: &Config) -> Result<Plugin<Config>> {
    Ok(Plugin::new()
        .http(Service::backup(config).origin)
        .http(Service::iam(config).origin)
        .controller(lifecycle::controller::<vault::BackupVault>("backupvault", config))
        .controller(lifecycle::controller::<role::Role>("role", config)))
}

windlass_sdk::export!(plugin);
