//! Which versions of a plugin were good, held and approved. This is part of its record.

use crate::plugin::version::Version;
use crate::upgrade::reason;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use windlass_core::{k8s::kind::KindName, spec::contract::Problem};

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
    pub fn of(version: &Version) -> Self {
        let controllers = version.manifest.controllers.iter();
        Self {
            id: version.release_id(),
            version: windlass_core::k8s::json::clip(&version.manifest.version, 128),
            digest: version.guest.digest().into(),
            config: (version.config.len() <= MAX_CONFIG_BYTES).then(|| version.spec.config.clone()),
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
    approval: Vec<Ruling>,
}

impl Releases {
    fn approval(&self, id: &str) -> Option<&Ruling> {
        self.approval.iter().find(|approval| approval.release == id)
    }

    fn take_ruling(&mut self, id: &str) -> Ruling {
        let found = self.approval.extract_if(.., |approval| approval.release == id).last();
        found.unwrap_or_else(|| Ruling { release: id.into(), ..Ruling::default() })
    }

    /// Empty unless it is held.
    pub fn objections(&self, id: &str) -> &[Problem] {
        self.approval(id).map_or(&[], |approval| &approval.objections)
    }

    pub fn approved(&self, id: &str) -> BTreeSet<String> {
        self.approval(id).map(|approval| approval.approved.clone()).unwrap_or_default()
    }

    pub fn is_last_good(&self, id: &str) -> bool {
        self.last_good.as_ref().is_some_and(|release| release.id == id)
    }

    /// Does nothing to one that another replica has held meanwhile.
    pub fn promote(&mut self, release: &Release) {
        if !self.objections(&release.id).is_empty() {
            return;
        }
        self.rolling_out = None;
        if !self.is_last_good(&release.id) {
            self.previous = self.last_good.replace(release.clone());
            // The others were judged against a version that no longer runs.
            self.approval.retain(|approval| approval.release == release.id);
        }
    }

    pub fn hold(&mut self, id: &str, objections: &[Problem]) {
        let approval = Ruling { objections: objections.into(), ..self.take_ruling(id) };
        self.approval.push(approval);
        self.approval.drain(..self.approval.len().saturating_sub(MAX_RULINGS));
        self.rolling_out = None;
        if self.is_last_good(id) {
            self.last_good = self.previous.take();
            if let Some(restored) = self.last_good.clone() {
                self.take_ruling(&restored.id);
            }
        }
    }

    pub fn approve(&mut self, id: &str) {
        let mut approval = self.take_ruling(id);
        approval.approved.extend(approval.objections.drain(..).map(|objection| objection.reason));
        self.approval.push(approval);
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
        assert_eq!((releases.approval.len(), releases.objections("99").len()), (MAX_RULINGS, 1));
    }
}
