//! The plugins and how their parents stand. Each replica reports its own part, and the parts are added up.

use crate::{
    controller::{Controller, rates::Sample},
    plugin::Plugins,
    runtime::now_ms,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use windlass_core::{
    k8s::{key::Key, kind::KindName},
    lifecycle::{
        state::Progress,
        status::{PluginState, PluginStatus},
    },
    pass::standing::{Condition, Standing},
    spec::document::Grants,
};

const MAX_NAMES: usize = 3;
/// A guest can make up a reason for every parent.
const MAX_CAUSES: usize = 20;
const OTHER_REASONS: &str = "(other reasons)";

pub type Counts = BTreeMap<Condition, usize>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fleet {
    /// With trouble first.
    pub plugins: Vec<PluginReport>,
    /// Empty for a host that runs alone.
    pub replicas: Vec<ReplicaReport>,
    /// Why the rest may be out of date.
    pub doubts: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReplicaReport {
    pub name: String,
    /// Why it did not answer. Its parents are then not counted.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginReport {
    #[serde(flatten)]
    pub status: PluginStatus,
    pub healthy: bool,
    /// Its CPU budget is spent.
    #[serde(default)]
    pub throttled: bool,
    pub parents: Counts,
    /// Those of its unhealthy parents, worst first.
    pub causes: Vec<Cause>,
    /// By controller, its parent kind.
    pub controllers: BTreeMap<String, KindName>,
    /// Those of the newest version that loaded.
    pub grants: Grants,
    pub rates: Vec<Sample>,
}

#[derive(Serialize, Deserialize)]
pub struct Cause {
    pub state: Condition,
    pub reason: String,
    pub count: usize,
    /// That of the first parent.
    pub message: String,
    /// The first few.
    pub parents: Vec<Named>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Named {
    #[serde(flatten)]
    pub kind: KindName,
    #[serde(flatten)]
    pub key: Key,
}

impl Fleet {
    /// This replica's part. An empty name stands for all plugins.
    pub fn of(plugins: &Plugins, only: &str) -> Self {
        let (controllers, offered) = (plugins.controllers(), BTreeMap::from_iter(plugins.offered()));
        let report = |status: PluginStatus| {
            let grants = offered.get(&status.name).map(|version| version.spec.grants.clone()).unwrap_or_default();
            let (parents, causes, controllers_by_name, rates) = Default::default();
            let mut report = PluginReport {
                status,
                healthy: false,
                throttled: false,
                parents,
                causes,
                controllers: controllers_by_name,
                grants,
                rates,
            };
            controllers.iter().for_each(|controller| report.count(controller));
            report
        };
        let statuses = plugins.statuses().into_iter().filter(|status| only.is_empty() || status.name == only);
        Self { plugins: statuses.map(report).collect(), replicas: vec![], doubts: doubts(plugins) }.ranked()
    }

    pub fn plus(mut self, part: Self) -> Self {
        self.doubts.extend(part.doubts);
        for report in part.plugins {
            match self.plugins.iter_mut().find(|known| known.status.name == report.status.name) {
                Some(known) => known.add(report),
                None => self.plugins.push(report),
            }
        }
        self.ranked()
    }

    fn ranked(mut self) -> Self {
        self.plugins.iter_mut().for_each(PluginReport::judge);
        self.plugins.sort_by_cached_key(|report| {
            let worst = report.causes.first().map_or(Condition::Ready, |cause| cause.state);
            (report.status.error.is_none(), worst, report.healthy, report.status.name.clone())
        });
        self
    }

    /// A replica that does not answer may hide anything.
    pub fn is_healthy(&self) -> bool {
        self.doubts.is_empty()
            && self.plugins.iter().all(|plugin| plugin.healthy)
            && self.replicas.iter().all(|replica| replica.error.is_none())
    }
}

fn doubts(plugins: &Plugins) -> BTreeSet<String> {
    let services = &plugins.services;
    let who = services.shard_table.as_ref().map_or("The host".into(), |table| format!("The replica {}", table.id()));
    let (_, failing, _) = services.cache.size();
    let cut_off = (failing > 0).then(|| format!("has watches that keep failing ({failing}); see its log"));
    let fenced = (!services.api.fence().is_open()).then(|| "cannot renew its Lease".into());
    cut_off.into_iter().chain(fenced).map(|what: String| format!("{who} {what}")).collect()
}

impl PluginReport {
    fn count(&mut self, controller: &Arc<Controller>) {
        let resolved = controller.reconciler().controller.clone();
        if resolved.identity.plugin != self.status.name {
            return;
        }
        let kind = &resolved.parent.name;
        self.controllers.insert(resolved.identity.controller.clone(), kind.clone());
        self.throttled |= controller.reconciler().is_throttled();
        self.add_rates(&controller.rates.recent(now_ms()));
        let mut causes = BTreeMap::<(Condition, &str), Cause>::new();
        let standings = controller.standings();
        for (parent, Standing { condition: state, problem }) in &standings {
            *self.parents.entry(*state).or_default() += 1;
            if state.is_healthy() {
                continue;
            }
            let (reason, message) = problem.as_deref().map_or(("NoPassYet", ""), |why| (&why.reason, &why.message));
            let new =
                || Cause { state: *state, reason: reason.into(), count: 0, message: message.into(), parents: vec![] };
            let cause = causes.entry((*state, reason)).or_insert_with(new);
            cause.count += 1;
            if cause.parents.len() < MAX_NAMES {
                cause.parents.push(Named { kind: kind.clone(), key: parent.key.clone() });
            }
        }
        self.causes.extend(causes.into_values());
    }

    fn add_rates(&mut self, rates: &[Sample]) {
        self.rates.resize(self.rates.len().max(rates.len()), Sample::default());
        for (sum, sample) in self.rates.iter_mut().zip(rates) {
            *sum = Sample { passes: sum.passes + sample.passes, errors: sum.errors + sample.errors };
        }
    }

    fn add(&mut self, other: Self) {
        self.throttled |= other.throttled;
        self.add_rates(&other.rates);
        other.parents.into_iter().for_each(|(state, count)| *self.parents.entry(state).or_default() += count);
        self.causes.extend(other.causes);
        self.controllers.extend(other.controllers);
        let rank = |status: &PluginStatus| {
            (status.state != PluginState::Running, status.state == PluginState::Standby, status.error.is_none())
        };
        let mut theirs = other.status;
        if rank(&theirs) < rank(&self.status) {
            std::mem::swap(&mut self.status, &mut theirs);
            self.grants = other.grants;
        }
        let ours = &mut self.status;
        ours.shards = None;
        ours.error = ours.error.take().or(theirs.error);
        ours.hold = ours.hold.take().or(theirs.hold);
        ours.migration = ours.migration.take().or(theirs.migration);
        ours.upgrade = match (ours.upgrade.take(), theirs.upgrade) {
            (
                Some(Progress::Rollout { admitted, parents }),
                Some(Progress::Rollout { admitted: more, parents: of }),
            ) => Some(Progress::Rollout { admitted: admitted + more, parents: parents + of }),
            (ours, theirs) => ours.or(theirs),
        };
    }

    fn judge(&mut self) {
        self.causes = merged(std::mem::take(&mut self.causes));
        let serves = matches!(self.status.state, PluginState::Running | PluginState::Uninstalled);
        self.healthy = serves && self.status.error.is_none() && self.causes.is_empty();
    }
}

/// One for each state and reason, worst first.
fn merged(causes: Vec<Cause>) -> Vec<Cause> {
    let group = |causes: Vec<Cause>| {
        let mut groups = BTreeMap::<_, Cause>::new();
        for mut cause in causes {
            let name = (cause.state, cause.reason.clone());
            if let Some(known) = groups.remove(&name) {
                cause.count += known.count;
                cause.message = if known.parents < cause.parents { known.message } else { cause.message };
                cause.parents.extend(known.parents);
                cause.parents.sort();
                cause.parents.truncate(MAX_NAMES);
            }
            groups.insert(name, cause);
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|cause| (cause.state, cause.reason == OTHER_REASONS, std::cmp::Reverse(cause.count)));
        groups
    };
    let mut causes = group(causes);
    causes.iter_mut().skip(MAX_CAUSES).for_each(|cause| cause.reason = OTHER_REASONS.into());
    group(causes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn part(status: Value, causes: &[(&str, &str, usize)]) -> Fleet {
        let cause = |(state, reason, count): &(&str, &str, usize)| json!({"state": state, "reason": reason, "count": count, "message": "", "parents": []});
        let mut plugin = json!({
            "name": "a", "state": "running", "healthy": true, "parents": {"ready": 1}, "controllers": {}, "grants": {},
            "rates": [{"passes": 2, "errors": 1}], "causes": Vec::from_iter(causes.iter().map(cause)),
        });
        json_patch::merge(&mut plugin, &status);
        serde_json::from_value(json!({"plugins": [plugin]})).unwrap()
    }

    #[test]
    fn parts_add_up_and_the_worst_cause_is_first() {
        let rollout = |admitted| json!({"upgrade": {"stage": "rollout", "admitted": admitted, "parents": 5}});
        let first = part(rollout(1), &[("failing", "Quota", 9), ("stalled", "Bad", 1)]);
        let fleet = first.plus(part(rollout(2), &[("stalled", "Bad", 2), ("stalled", "Worse", 4)]));
        let [plugin] = &fleet.plugins[..] else { panic!("not one plugin") };
        let causes = Vec::from_iter(plugin.causes.iter().map(|cause| (&*cause.reason, cause.count)));
        assert_eq!(causes, [("Worse", 4), ("Bad", 3), ("Quota", 9)]);
        assert_eq!(plugin.status.upgrade, Some(Progress::Rollout { admitted: 3, parents: 10 }));
        assert_eq!((plugin.parents[&Condition::Ready], plugin.rates[0].passes, fleet.is_healthy()), (2, 4, false));
    }

    #[test]
    fn a_standby_does_not_hide_the_replica_that_runs_it_and_is_unhealthy_alone() {
        let standby = || part(json!({"state": "standby"}), &[]);
        assert!(standby().plus(part(json!({}), &[])).is_healthy());
        assert!(!standby().plus(standby()).is_healthy());
        assert!(!part(json!({}), &[]).plus(part(json!({"state": "failed", "error": "no"}), &[])).is_healthy());
    }

    #[test]
    fn made_up_reasons_share_one_line_and_lose_no_count() {
        let reasons = Vec::from_iter((0..100).map(|number| number.to_string()));
        let many = || part(json!({}), &Vec::from_iter(reasons.iter().map(|reason| ("stalled", &**reason, 1))));
        let causes = many().plus(many()).plugins.remove(0).causes;
        assert_eq!((causes.len(), causes.iter().map(|cause| cause.count).sum()), (MAX_CAUSES + 1, 200));
    }
}
