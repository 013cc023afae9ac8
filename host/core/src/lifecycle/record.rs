//! What the host must remember about a plugin across restarts.

use super::{
    releases::{Release, Releases},
    traces::ControllerParents,
};
use crate::{
    k8s::{json, kind::KindName},
    spec::{
        contract::Problem,
        manifest::{ChildSpec, ControllerSpec, Manifest},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// Raised only for a change that an earlier host would misread.
pub const FORMAT: u32 = 1;

/// Why a stored record cannot be used, and what to do. Nothing may be written over it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error(
        "it was written by a newer Windlass, in format {0}, and is left as it is. Run that Windlass again, or save a \
         copy and delete the ConfigMap: the plugin then goes through the gate"
    )]
    Newer(u64),
    #[error(
        "it is damaged ({0}), and is left as it is. Restore it from a backup, or delete the ConfigMap: the plugin \
         then goes through the gate"
    )]
    Damaged(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    /// Every controller that has ever run, as it was last declared: its finalizers may still be out there.
    pub controllers: BTreeMap<String, ControllerSpec>,
    /// By controller: child kinds that it no longer declares, and whose children may remain.
    pub retired: BTreeMap<String, Vec<ChildSpec>>,
    /// The fingerprint of a version that was uninstalled, and that stays off while its source still offers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uninstalled: Option<String>,
    pub releases: Releases,
    /// The ConfigMap's resourceVersion, or 0 when there is none.
    #[serde(skip)]
    pub stored_as: u64,
    /// The ConfigMap's UID, which only those who may read the state namespace know.
    #[serde(skip)]
    pub uid: String,
}

/// A change that can be made again to a record that another replica wrote first.
#[derive(Clone, Debug)]
pub enum Edit {
    /// What is serving, in case the record was lost: deleting it is no way past the gate.
    Recover(Release),
    /// The record that the running version was started with, for its controllers and retired kinds if those were lost.
    Recall(Record),
    /// A manifest that is about to serve, and the retired kinds of which no object is left.
    Declare {
        manifest: Manifest,
        spent: Vec<KindName>,
    },
    BeginRollout(String),
    Promote(Release),
    Hold(String, Vec<Problem>),
    Approve(String),
    RollBack(String),
    Uninstalled(Option<String>),
    ForgetReleases,
}

impl Record {
    /// The format comes first, since a newer one may have any shape.
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        let damaged = |error: serde_json::Error| Unreadable::Damaged(json::clip(&error.to_string(), 256));
        let stored: Value = serde_json::from_str(text).map_err(damaged)?;
        match stored["format"].as_u64() {
            Some(format) if format > FORMAT.into() => Err(Unreadable::Newer(format)),
            Some(1..) => serde_json::from_value(stored).map_err(damaged),
            _ => Err(Unreadable::Damaged("it names no format".into())),
        }
    }

    /// `None` if the edits change nothing.
    pub fn edited(&self, edits: &[Edit]) -> Option<Self> {
        let mut edited = self.clone();
        edits.iter().for_each(|edit| edited.apply(edit));
        (edited != *self).then_some(edited)
    }

    fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::Recover(serving) => {
                let releases = &mut self.releases;
                if releases.last_good.is_none() && !releases.is_held(&serving.id) && self.uninstalled.is_none() {
                    releases.last_good = Some(serving.clone());
                }
            }
            Edit::Recall(known) => {
                if self.controllers.is_empty() {
                    (self.controllers, self.retired) = (known.controllers.clone(), known.retired.clone());
                }
            }
            Edit::Declare { manifest, spent } => {
                self.declare(manifest);
                self.retired
                    .values_mut()
                    .for_each(|retired| retired.retain(|child| !spent.contains(&child.kind_name())));
                self.retired.retain(|_, retired| !retired.is_empty());
            }
            Edit::BeginRollout(id) => self.releases.rolling_out = Some(id.clone()),
            Edit::Promote(release) => self.releases.promote(release),
            Edit::Hold(id, objections) => self.releases.hold(id, objections),
            Edit::Approve(id) => self.releases.approve(id),
            Edit::RollBack(id) => self.releases.roll_back(id),
            Edit::Uninstalled(fingerprint) => self.uninstalled.clone_from(fingerprint),
            Edit::ForgetReleases => self.releases = Releases::default(),
        }
    }

    pub fn retired_of(&self, controller: &str) -> &[ChildSpec] {
        self.retired.get(controller).map_or(&[], Vec::as_slice)
    }

    pub fn retired_kinds(&self) -> impl Iterator<Item = KindName> {
        self.retired.values().flatten().map(ChildSpec::kind_name)
    }

    /// The controllers that this manifest has dropped, renamed or moved to another parent kind.
    pub fn abandoned_by(&self, manifest: &Manifest) -> Vec<ControllerParents> {
        let previous = self.releases.previous.iter().flat_map(|release| &release.controllers);
        let previous = previous.map(|(name, kind)| ControllerParents { controller: name.clone(), kind: kind.clone() });
        let mut abandoned: Vec<ControllerParents> = vec![];
        for earlier in self.controllers.values().map(ControllerParents::of).chain(previous) {
            if !abandoned.contains(&earlier) && !manifest.controllers.iter().any(|spec| earlier.are_served_by(spec)) {
                abandoned.push(earlier);
            }
        }
        abandoned
    }

    /// Takes in a new manifest. Child kinds that it drops become retired.
    pub fn declare(&mut self, manifest: &Manifest) {
        for controller in &manifest.controllers {
            let earlier = self.controllers.insert(controller.name.clone(), controller.clone());
            let retired = self.retired.entry(controller.name.clone()).or_default();
            retired.extend(earlier.into_iter().flat_map(|earlier| earlier.children));
            retired.retain(|old| !controller.children.iter().any(|new| new.kind_name().same_objects(&old.kind_name())));
        }
        self.retired.retain(|_, retired| !retired.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_format_is_checked_before_the_shape() {
        assert_eq!(Record::parse(r#"{"controllers": ["of another shape"], "format": 2}"#), Err(Unreadable::Newer(2)));
        assert_eq!(Record::parse(r#"{"format": 1, "added": true}"#), Ok(Record { format: 1, ..Record::default() }));
        for text in ["", "{", "{}", "[]", "null", r#"{"format": "1"}"#, r#"{"format": 1, "controllers": 3}"#] {
            assert!(matches!(Record::parse(text), Err(Unreadable::Damaged(_))), "{text}");
        }
    }

    fn manifest(name: &str, api_version: &str, kind: &str) -> Manifest {
        let controller = json!({"name": name, "parent": {"apiVersion": api_version, "kind": kind}});
        Manifest::parse(&json!({"name": "a", "version": "1", "controllers": [controller]}).to_string()).unwrap()
    }

    #[test]
    fn parents_are_abandoned_by_a_move_or_a_rename_and_not_by_a_new_api_version() {
        let old = ControllerParents { controller: "main".into(), kind: KindName::new("a.io/v1", "Old") };
        for (next, is_abandoned) in [
            (manifest("main", "a.io/v1", "New"), true),
            (manifest("other", "a.io/v1", "Old"), true),
            (manifest("main", "a.io/v2", "Old"), false),
        ] {
            let (mut record, (id, version, digest, config)) = (Record::default(), Default::default());
            let controllers = [(old.controller.clone(), old.kind.clone())].into();
            record.releases.previous = Some(Release { id, version, digest, config, controllers });
            record.declare(&manifest("main", "a.io/v1", "Old"));
            record.declare(&next);
            assert_eq!(record.abandoned_by(&next), Vec::from_iter(is_abandoned.then(|| old.clone())));
        }
    }
}
