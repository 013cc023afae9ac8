//! What a Plugin resource's status says.

use super::source::Resolved;
use crate::{plugin::registry::Plugins, runtime::now_ms};
use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};
use windlass_core::{
    api::rejection::is_denial,
    k8s::{
        health::{Health, condition},
        json,
        object::Object,
    },
    lifecycle::{
        state::Progress,
        status::{Migration, PluginState},
    },
    pass::status::timestamp,
    spec::contract::Problem,
};

const MAX_MESSAGE_BYTES: usize = 8192;

#[derive(Default, Serialize)]
pub struct Parents {
    total: usize,
    ready: usize,
}

/// By UID: the version of a parent that was last judged, and whether it was ready.
#[derive(Default)]
pub struct Census(HashMap<Box<str>, (u64, bool)>);

impl Census {
    /// Every replica of a sharded plugin must call this, since each sees only its own shards.
    pub fn take(&mut self, plugins: &Plugins, name: &str) -> Parents {
        let controllers = plugins.slot(name).map(|slot| slot.controllers()).unwrap_or_default();
        let (earlier, mut is_sharded) = (std::mem::take(&mut self.0), false);
        for reconciler in controllers.iter().map(|controller| controller.reconciler()) {
            let controller = &reconciler.controller;
            is_sharded |= controller.buckets.is_some();
            let is_ready = |parent: &Object| match earlier.get(&parent.uid) {
                Some((version, ready)) if *version == parent.version => *ready,
                _ => Health::of(&controller.parent.name, parent) == Health::Healthy,
            };
            let mut parents = reconciler.parents.all();
            parents.retain(|parent| controller.selects(parent) && controller.is_in_shard(&parent.key));
            self.0.extend(parents.iter().map(|parent| (parent.uid.clone(), (parent.version, is_ready(parent)))));
        }
        let own = [self.0.len(), self.0.values().filter(|(_, ready)| *ready).count()];
        let all =
            plugins.services.shard_table.as_ref().map(|table| table.share_parents(name, is_sharded.then_some(own)));
        let [total, ready] = all.filter(|_| is_sharded).unwrap_or(own);
        Parents { total, ready }
    }
}

#[derive(Default, Serialize)]
pub struct Report {
    version: Option<String>,
    digest: Option<String>,
    parents: Option<Parents>,
    pub artifact: Option<Resolved>,
    #[serde(skip)]
    pub problem: Option<Problem>,
}

impl Report {
    /// For a resource of which nothing runs.
    pub fn refusal(problem: Problem) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }

    /// `None` while the plugin is starting: the stored status stands, so that a restart writes nothing.
    pub fn of(plugins: &Plugins, name: &str, parents: Parents) -> Option<Self> {
        let slot = plugins.slot(name)?;
        if slot.controllers().iter().any(|controller| controller.is_loading()) {
            return None;
        }
        let status = slot.status();
        let problem = match (status.state, status.error) {
            (PluginState::Loading | PluginState::Standby, _) => return None,
            (PluginState::Uninstalled, _) => {
                Some(Problem::new("Uninstalled", "This version was uninstalled; change or re-create the Plugin"))
            }
            (_, Some(error)) if status.hold.is_some() => Some(Problem::new("Held", error)),
            (_, Some(error)) if is_denial(&error) => Some(Problem::new("Forbidden", error)),
            (PluginState::Running, Some(error)) => Some(Problem::new("Degraded", error)),
            (PluginState::Running, None) if status.upgrade.is_none() => status.migration.map(|migration| {
                let Migration { crd, to, migrated, objects } = migration;
                // In steps, since each change of the message is a write.
                let percent = (migrated * 20).checked_div(objects).unwrap_or_default() * 5;
                Problem::new("Migrating", format!("{percent}% of {objects} objects of {crd} are stored as {to}"))
            }),
            (PluginState::Running, None) => status.upgrade.map(|stage| match stage {
                Progress::Shadow => Problem::new("Upgrading", "The new version is being run in shadow"),
                Progress::Rollout { admitted, parents } => {
                    Problem::new("Upgrading", format!("The new version has {admitted} of {parents} parents"))
                }
            }),
            (PluginState::Failed, error) => Some(Problem::new("LoadFailed", error.unwrap_or_default())),
        };
        let parents = (status.state == PluginState::Running).then_some(parents);
        Some(Self { version: status.version, digest: status.digest, parents, artifact: None, problem })
    }

    pub fn into_status(self, current: &Value, generation: Option<i64>) -> Value {
        let new = |name: &str, holds: &str, problem: &Problem| {
            let old = condition(current, name).filter(|old| old["status"] == holds);
            let since = old.map_or_else(|| timestamp(now_ms()).into(), |old| old["lastTransitionTime"].clone());
            json!({
                "type": name, "status": holds, "reason": problem.reason,
                "message": json::clip(&problem.message, MAX_MESSAGE_BYTES),
                "observedGeneration": generation, "lastTransitionTime": since,
            })
        };
        let mut status = json!(self);
        status["observedGeneration"] = json!(generation);
        status["conditions"] = match &self.problem {
            None => json!([new("Ready", "True", &Problem::new("Running", "The plugin is running"))]),
            // Each is tried again, and most are mended by applying something else, such as a role.
            Some(problem) => json!([new("Ready", "False", problem), new("Reconciling", "True", problem)]),
        };
        // A passing failure to fetch must not let a tag be resolved anew.
        if self.artifact.is_none() && self.problem.is_some() {
            status["artifact"] = current["artifact"].clone();
        }
        json::drop_nulls(&mut status);
        status
    }
}
