//! The Postgres kind.

use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;
use windlass_sdk::prelude::*;

/// A PostgreSQL primary and its replicas.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Postgres {
    /// A tag of the official image, from 13.0 on. Only the minor version can change.
    #[schemars(length(max = 8), regex(pattern = r"^(1[3-9]|[2-9][0-9])\.[0-9]+$"))]
    pub version: String,
    /// How many read-only copies run beside the primary.
    #[serde(default)]
    #[schemars(range(max = 9))]
    pub replicas: u8,
    /// The size of each member's volume, such as 10Gi. It can only grow.
    #[schemars(length(max = 8), regex(pattern = "^[1-9][0-9]*[MGT]i$"))]
    pub storage: String,
    /// The default is the cluster's.
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// Server settings, such as work_mem. A change restarts the members one by one.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 400))]
    pub parameters: BTreeMap<String, String>,
    /// SQL that runs in one transaction once the members are healthy, and again whenever it is changed.
    #[schemars(length(max = 30000))]
    pub migration: Option<String>,
    /// Whether to dump every database to a claim that stays, before anything is deleted.
    #[serde(default)]
    pub backup_on_delete: bool,
}

const PARAMETERS: &str = "self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_.]*$') \
    && !(name in ['ssl', 'ssl_cert_file', 'ssl_key_file', 'primary_conninfo']))";
const CLASS_IS_FIXED: &str = "the storage class cannot change";

impl CustomResource for Postgres {
    const API_VERSION: &str = "postgres.windlass.dev/v1alpha1";
    const KIND: &str = "Postgres";
    type Status = Empty;

    fn crd(crd: Crd) -> Crd {
        let name = "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')";
        crd.column("Version", "string", ".spec.version")
            .column("Replicas", "integer", ".spec.replicas")
            .ready_column()
            .rule("", name, "the name must be a DNS label of at most 40 characters that starts with a letter")
            .rule("/spec", "has(self.storageClassName) == has(oldSelf.storageClassName)", CLASS_IS_FIXED)
            .rule("/spec/storageClassName", "self == oldSelf", CLASS_IS_FIXED)
            .rule("/spec/version", "self.split('.')[0] == oldSelf.split('.')[0]", "the major version cannot change")
            .rule("/spec/parameters", PARAMETERS, "a name is malformed, or is one of those that the plugin sets")
            .rule("/spec/storage", "!quantity(self).isLessThan(quantity(oldSelf))", "a volume cannot shrink")
    }
}
