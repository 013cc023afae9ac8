//! What the host must remember about a plugin across restarts.

use super::releases::{Release, Releases};
use crate::{
    k8s::kind::KindName,
    spec::{
        contract::Problem,
        manifest::{ChildSpec, ControllerSpec, Manifest},
    },
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
}

/// A change that can be made again to a record that another replica wrote first.
#[derive(Clone, Debug)]
pub enum Edit {
    /// What is serving, in case the record was lost: deleting it is no way past the gate.
    Recover(Release),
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
    /// `None` if the edits change nothing.
    pub fn edited(&self, edits: &[Edit]) -> Option<Self> {
        let mut edited = self.clone();
        edits.iter().for_each(|edit| edited.apply(edit));
        (edited != *self).then_some(edited)
    }

    fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::Recover(serving) => {
                if self.releases == Releases::default() && self.uninstalled.is_none() {
                    self.releases.last_good = Some(serving.clone());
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
