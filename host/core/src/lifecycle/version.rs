//! All that the lifecycle knows of a version.

use crate::{
    access::controller::PluginAccess,
    k8s::{json, kind::Kinds},
    spec::{document::PluginSpec, manifest::Manifest},
};
use anyhow::Result;
use serde_json::json;

pub trait PluginVersion: Clone {
    /// What a source supplies, before it is compiled.
    type Code;

    fn digest(&self) -> &str;
    fn spec(&self) -> &PluginSpec;
    fn manifest(&self) -> &Manifest;
    /// The same code and config, with everything else from another document.
    fn under(&self, document: &PluginSpec) -> Self;
    /// Refuses a version that asks for more than it is granted. `served` may lack some of its kinds.
    fn check_access(&self, access: &PluginAccess, served: &Kinds) -> Result<()>;

    /// The same code and config with the access that `document` gives, unless it has that already.
    fn with_access_of(&self, document: &PluginSpec) -> Option<Self> {
        let (grants, service_account) = (document.grants.clone(), document.service_account.clone());
        let spec = PluginSpec { grants, service_account, ..self.spec().clone() };
        (spec != *self.spec()).then(|| self.under(&spec))
    }

    /// Differs when the code or the config does. It is what the gate rules on.
    fn release_id(&self) -> String {
        json::hash(json!([self.digest(), self.spec().config]))
    }

    /// Differs when the code or the document does.
    fn fingerprint(&self) -> String {
        json::hash(json!([self.digest(), self.spec()]))
    }
}
