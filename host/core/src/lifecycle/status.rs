//! What `/plugins`, the Plugin resource and the metrics say, derived from the state.

use super::{
    state::{Hold, Progress, State},
    version::PluginVersion,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PluginState {
    #[default]
    Loading,
    Running,
    /// Other replicas run it.
    Standby,
    Failed,
    Uninstalled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PluginStatus {
    pub name: String,
    /// Of the version that is running.
    pub version: Option<String>,
    pub digest: Option<String>,
    pub state: PluginState,
    /// Among replicas: the shards that this one has, as in "0,2 of 3".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<String>,
    /// Why the newest version is not running, or what keeps the running one from working.
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// Set while a new version is on its way in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migration: Option<Migration>,
}

/// Objects are being rewritten in a CRD's storage version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Migration {
    pub crd: String,
    pub to: String,
    pub migrated: usize,
    pub objects: usize,
}

impl PluginStatus {
    /// `unloadable` is why the newest offer did not load. It outranks what befell an earlier one.
    pub(super) fn of<V: PluginVersion>(
        name: &str,
        state: &State<V>,
        unloadable: Option<&String>,
        shards: Option<String>,
    ) -> Self {
        let error = match state {
            State::Uninstalled { error, .. } => error.as_ref(),
            State::Held { error, .. } | State::Failed { error, .. } => unloadable.or(Some(error)),
            _ => unloadable,
        };
        let deleted_crd = || {
            let running = state.running()?;
            let kind = *running.awaited().first()?;
            Some(format!("the CRD of {kind} was deleted or no longer serves it; the host is installing it again"))
        };
        let version = match state {
            State::Uninstalled { last, .. } => last.as_ref(),
            _ => state.running().map(|running| &running.version),
        };
        Self {
            name: name.into(),
            version: version.map(|version| version.manifest().version.clone()),
            digest: version.map(|version| version.digest().into()),
            state: match state {
                State::Standby => PluginState::Standby,
                State::Uninstalled { .. } => PluginState::Uninstalled,
                _ if version.is_some() => PluginState::Running,
                _ if error.is_some() => PluginState::Failed,
                _ => PluginState::Loading,
            },
            shards,
            error: error.cloned().or_else(deleted_crd),
            hold: if let State::Held { hold, .. } = state { Some(hold.clone()) } else { None },
            upgrade: match state {
                State::Assessing { .. } => Some(Progress::Shadow),
                State::RollingOut { progress, .. } => Some(progress.clone()),
                _ => None,
            },
            migration: None,
        }
    }
}
