//! What a manifest says of validation, defaults and conversion.

use super::{crd, reads::ReadSpec};
use crate::k8s::kind::KindName;
use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// With a webhook on these, the host could not lead, repair its webhooks, or be given a mended plugin.
const UNHOOKABLE_GROUPS: [&str; 7] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "coordination.k8s.io",
    "windlass.dev",
];

/// A function of the interface `webhooks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Export {
    Validate,
    Default,
    Convert,
}

impl Export {
    pub const ALL: [Self; 3] = [Self::Validate, Self::Default, Self::Convert];

    pub fn name(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Default => "default",
            Self::Convert => "convert",
        }
    }
}

/// Writes in the kind's other versions are converted to this one first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WebhookSpec {
    pub api_version: String,
    pub kind: String,
    #[serde(default)]
    pub validate: bool,
    #[serde(default)]
    pub default: bool,
    /// `validate` is called for deletes too.
    #[serde(default)]
    pub on_delete: bool,
    /// Besides those of the controllers that have this kind as their parent.
    #[serde(default)]
    pub reads: Vec<ReadSpec>,
}

/// The hub: every other version is converted to and from this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ConversionSpec {
    pub api_version: String,
    pub kind: String,
}

impl ConversionSpec {
    pub fn kind_name(&self) -> KindName {
        KindName::new(&self.api_version, &self.kind)
    }
}

impl WebhookSpec {
    pub fn kind_name(&self) -> KindName {
        KindName::new(&self.api_version, &self.kind)
    }

    pub fn has(&self, export: Export) -> bool {
        (export == Export::Validate && self.validate) || (export == Export::Default && self.default)
    }

    pub(super) fn check(&self, crds: &[Value]) -> Result<()> {
        let kind = self.kind_name();
        ensure!(!UNHOOKABLE_GROUPS.contains(&kind.group()), "no plugin may have a webhook for this kind");
        ensure!(self.validate || self.default, "it neither validates nor defaults");
        ensure!(self.validate || !self.on_delete, "onDelete needs validate");
        let definition = crds.iter().find(|definition| crd::defines(definition, &kind));
        ensure!(definition.is_none_or(|one| crd::version(one, &kind).is_some()), "its CRD has no such version");
        Ok(())
    }
}
