//! Which plugin writes the status of each kind. Two writers of one status would undo each other for ever.

use crate::{
    k8s::kind::KindName,
    spec::manifest::{Manifest, StatusOwner},
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// One host's, by plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claims(BTreeMap<String, BTreeSet<KindName>>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the plugin {owner} already owns the status of {kind}")]
pub struct Conflict {
    pub owner: String,
    pub kind: KindName,
}

pub fn kinds_written_by<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> BTreeSet<KindName> {
    let controllers = manifests.flat_map(|manifest| &manifest.controllers);
    controllers.filter(|spec| spec.status_owner() != StatusOwner::None).map(|spec| spec.parent.kind_name()).collect()
}

impl Claims {
    pub fn check(&self, plugin: &str, kinds: &BTreeSet<KindName>) -> Result<(), Conflict> {
        for (other, owned) in self.0.iter().filter(|(other, _)| *other != plugin) {
            if let Some(kind) = kinds.iter().find(|kind| owned.iter().any(|owned| owned.same_objects(kind))) {
                return Err(Conflict { owner: other.clone(), kind: kind.clone() });
            }
        }
        Ok(())
    }

    /// Those of `kinds` that the plugin has not claimed.
    pub fn lacking(&self, plugin: &str, kinds: &BTreeSet<KindName>) -> BTreeSet<KindName> {
        self.0.get(plugin).map_or_else(|| kinds.clone(), |owned| kinds - owned)
    }

    /// Replaces a plugin's claims.
    pub fn set(&mut self, plugin: &str, kinds: BTreeSet<KindName>) -> Result<(), Conflict> {
        self.check(plugin, &kinds)?;
        self.0.insert(plugin.into(), kinds);
        self.0.retain(|_, kinds| !kinds.is_empty());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widget(version: &str) -> BTreeSet<KindName> {
        [KindName::new(&format!("example.com/{version}"), "Widget")].into()
    }

    #[test]
    fn a_kind_has_one_writer_in_all_its_versions_until_that_lets_go() {
        let mut claims = Claims::default();
        claims.set("a", widget("v1")).unwrap();
        assert_eq!(claims.set("b", widget("v2")).unwrap_err().owner, "a");
        assert!(claims.lacking("a", &widget("v1")).is_empty());
        assert_eq!(claims.lacking("b", &widget("v2")), widget("v2"));
        claims.set("a", BTreeSet::new()).unwrap();
        assert_eq!(claims, Claims::default());
        claims.set("b", widget("v2")).unwrap();
    }
}
