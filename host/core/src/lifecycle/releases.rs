//! Which versions of a plugin were good, held and approved. This is part of its record.

use super::{reason, version::PluginVersion};
use crate::{
    k8s::kind::KindName,
    spec::{contract::Problem, upgrade_policy::UpgradePolicy},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};

/// Two configs, escaped, must fit in one ConfigMap.
const MAX_CONFIG_BYTES: usize = 192 << 10;
const MAX_RULINGS: usize = 16;

/// Code and config. Grants, limits and the account are left out: only the current document gives those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub id: String,
    pub version: String,
    pub digest: String,
    pub config: Option<Map<String, Value>>,
    /// The parent kind of each.
    pub controllers: BTreeMap<String, KindName>,
}

impl Release {
    pub fn of(version: &impl PluginVersion) -> Self {
        let config = &version.spec().config;
        let controllers = version.manifest().controllers.iter();
        Self {
            id: version.release_id(),
            version: crate::k8s::json::clip(&version.manifest().version, 128),
            digest: version.digest().into(),
            config: (Value::Object(config.clone()).to_string().len() <= MAX_CONFIG_BYTES).then(|| config.clone()),
            controllers: controllers.map(|spec| (spec.name.clone(), spec.parent.kind_name())).collect(),
        }
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({:.19})", self.version.escape_debug(), self.digest)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Ruling {
    release: String,
    /// It is held while there are any.
    objections: Vec<Problem>,
    /// Reasons that the operator has waived.
    approved: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Releases {
    /// The last to have taken over all parents. It is never one that is held.
    pub last_good: Option<Release>,
    pub previous: Option<Release>,
    /// One that some parents may be on.
    pub rolling_out: Option<String>,
    /// Oldest first.
    rulings: Vec<Ruling>,
}

impl Releases {
    fn ruling(&self, id: &str) -> Option<&Ruling> {
        self.rulings.iter().find(|ruling| ruling.release == id)
    }

    fn take_ruling(&mut self, id: &str) -> Ruling {
        let found = self.rulings.extract_if(.., |ruling| ruling.release == id).last();
        found.unwrap_or_else(|| Ruling { release: id.into(), ..Ruling::default() })
    }

    /// Empty unless it is held.
    pub fn objections(&self, id: &str) -> &[Problem] {
        self.ruling(id).map_or(&[], |ruling| &ruling.objections)
    }

    pub fn approved(&self, id: &str) -> BTreeSet<String> {
        self.ruling(id).map(|ruling| ruling.approved.clone()).unwrap_or_default()
    }

    pub fn is_last_good(&self, id: &str) -> bool {
        self.last_good.as_ref().is_some_and(|release| release.id == id)
    }

    /// Whether a version must pass the gate before it serves. An empty record excuses none, since it may have been lost.
    pub fn is_gated(&self, version: &impl PluginVersion) -> bool {
        version.spec().upgrade.gate && !self.is_last_good(&version.release_id())
    }

    pub fn is_held(&self, id: &str) -> bool {
        !self.objections(id).is_empty()
    }

    /// Whether the version's own document waives a reason to hold it.
    pub fn is_waived_by_document(&self, version: &impl PluginVersion, reason: &str) -> bool {
        let UpgradePolicy { approve, waive, .. } = &version.spec().upgrade;
        // Or a digest that was left in the document would approve every later change of config.
        let is_new_code = self.last_good.as_ref().is_some_and(|good| good.digest != version.digest());
        let names_it = |digest: &str| digest == version.release_id() || (is_new_code && digest == version.digest());
        approve.as_deref().is_some_and(|digest| names_it(digest.trim()))
            && match waive {
                // These come to light only after a review.
                None => ![reason::ROLLOUT_FAILED, reason::ROLLED_BACK].contains(&reason),
                Some(waive) => waive.iter().any(|waived| waived == reason),
            }
    }

    pub fn stance(&self, id: &str) -> Stance {
        match self.is_held(id) {
            true => Stance::Held { id: id.into(), instead: self.last_good.as_ref().map(|release| release.id.clone()) },
            false => Stance::Free(id.into()),
        }
    }

    /// Does nothing to one that another replica has held meanwhile.
    pub fn promote(&mut self, release: &Release) {
        if self.is_held(&release.id) {
            return;
        }
        self.rolling_out = None;
        if !self.is_last_good(&release.id) {
            self.previous = self.last_good.replace(release.clone());
            // The others were judged against a version that no longer runs.
            self.rulings.retain(|ruling| ruling.release == release.id);
        }
    }

    pub fn hold(&mut self, id: &str, objections: &[Problem]) {
        let ruling = Ruling { objections: objections.into(), ..self.take_ruling(id) };
        self.rulings.push(ruling);
        self.rulings.drain(..self.rulings.len().saturating_sub(MAX_RULINGS));
        self.rolling_out = None;
        if self.is_last_good(id) {
            self.last_good = self.previous.take();
            if let Some(restored) = self.last_good.clone() {
                self.take_ruling(&restored.id);
            }
        }
    }

    pub fn approve(&mut self, id: &str) {
        let mut ruling = self.take_ruling(id);
        ruling.approved.extend(ruling.objections.drain(..).map(|objection| objection.reason));
        self.rulings.push(ruling);
    }

    /// The release that a rollback leaves, and the one that it returns to.
    pub fn way_back(&self) -> Option<(&str, &Release)> {
        let last_good = self.last_good.as_ref()?;
        match &self.rolling_out {
            Some(unfinished) => Some((unfinished, last_good)),
            None => Some((&last_good.id, self.previous.as_ref()?)),
        }
    }

    /// The release is held, or its source would bring it straight back.
    pub fn roll_back(&mut self, id: &str) {
        self.take_ruling(id);
        self.hold(id, &[Problem::new(reason::ROLLED_BACK, "it was rolled back")]);
    }
}

/// What a replica must act on when it changes: whether a release is held, and what serves instead.
#[derive(Clone, Debug, PartialEq)]
pub enum Stance {
    Free(String),
    Held { id: String, instead: Option<String> },
}

impl Stance {
    pub fn is_overruled_by(&self, releases: &Releases) -> bool {
        let (Self::Free(id) | Self::Held { id, .. }) = self;
        releases.stance(id) != *self
    }
}

pub fn describe(objections: &[Problem]) -> String {
    objections.iter().map(|objection| &*objection.message).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(id: &str) -> Release {
        Release { id: id.into(), version: id.into(), digest: id.into(), config: None, controllers: BTreeMap::new() }
    }

    fn after(ids: &[&str]) -> Releases {
        let mut releases = Releases::default();
        ids.iter().for_each(|id| releases.promote(&release(id)));
        releases
    }

    fn objection(reason: &str) -> [Problem; 1] {
        [Problem::new(reason, "")]
    }

    #[test]
    fn a_restart_keeps_the_previous_release_and_the_holds() {
        let mut releases = after(&["a", "b"]);
        releases.hold("c", &objection("X"));
        let before = releases.clone();
        releases.promote(&release("b"));
        assert_eq!(releases, before);
    }

    #[test]
    fn a_hold_wins_over_another_replicas_promotion_in_either_order() {
        let (mut first, mut second) = (after(&["a"]), after(&["a", "b"]));
        first.hold("b", &objection("X"));
        first.promote(&release("b"));
        second.hold("b", &objection("X"));
        assert!(first.is_last_good("a"));
        assert_eq!(first, second);
    }

    #[test]
    fn approvals_add_up_and_a_rollback_takes_them_back() {
        let mut releases = after(&["a"]);
        for reason in ["X", "Y"] {
            releases.hold("b", &objection(reason));
            releases.approve("b");
        }
        releases.promote(&release("b"));
        assert_eq!(Vec::from_iter(releases.approved("b")), ["X", "Y"]);
        releases.roll_back("b");
        assert!(releases.approved("b").is_empty() && releases.is_last_good("a") && releases.way_back().is_none());
    }

    #[test]
    fn a_rollback_lifts_a_hold_on_what_it_returns_to() {
        let mut releases = after(&["a", "b"]);
        releases.hold("a", &objection("X"));
        releases.roll_back("b");
        assert!(releases.objections("a").is_empty());
    }

    #[test]
    fn the_newest_holds_are_kept() {
        let mut releases = after(&["good"]);
        (0..100).for_each(|n| releases.hold(&n.to_string(), &objection("X")));
        assert_eq!((releases.rulings.len(), releases.objections("99").len()), (MAX_RULINGS, 1));
    }
}
