//! Which plugin writes the status of each kind. Two writers of one status would undo each other for ever.

use super::version::Version;
use anyhow::{Result, bail};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use windlass_core::{k8s::kind::KindName, spec::manifest::StatusOwner};

#[derive(Default)]
pub struct StatusClaims(Mutex<BTreeMap<String, Vec<KindName>>>);

impl StatusClaims {
    /// Replaces a plugin's claims with those of these versions.
    pub fn set<'a>(&self, plugin: &str, versions: impl Iterator<Item = &'a Arc<Version>>) -> Result<()> {
        let controllers = versions.flat_map(|version| &version.manifest.controllers);
        let writers = controllers.filter(|spec| spec.status_owner() != StatusOwner::None);
        let kinds: Vec<_> = writers.map(|spec| spec.parent.kind_name()).collect();
        let mut owners = self.0.lock();
        for (other, owned) in owners.iter().filter(|(other, _)| *other != plugin) {
            if let Some(kind) = kinds.iter().find(|kind| owned.iter().any(|owned| owned.same_objects(kind))) {
                bail!("the plugin {other} already owns the status of {kind}");
            }
        }
        owners.insert(plugin.into(), kinds);
        owners.retain(|_, kinds| !kinds.is_empty());
        Ok(())
    }
}
