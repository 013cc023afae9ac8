//! Where a plugin is in its life, and what runs meanwhile.

use super::resolved::Resolved;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub enum State<V> {
    /// Nothing runs, and nothing has been ruled on yet.
    Loading,
    /// Other replicas run it.
    Standby,
    Serving(Resolved<V>),
    /// The candidate is run in shadow.
    Assessing {
        candidate: Arc<V>,
        meanwhile: Running<V>,
    },
    /// The version on offer waits for `windlass approve`.
    Held {
        hold: Hold,
        error: String,
        meanwhile: Option<Resolved<V>>,
    },
    RollingOut {
        candidate: Resolved<V>,
        progress: Progress,
    },
    /// A roll-out was cut short. The candidate keeps its parents until another version takes them.
    RollingBack(Resolved<V>),
    /// The version on offer could not be started.
    Failed {
        error: String,
        meanwhile: Running<V>,
    },
    Uninstalling(Option<Resolved<V>>),
    Uninstalled {
        last: Option<Arc<V>>,
        error: Option<String>,
    },
}

pub enum Running<V> {
    Nothing,
    Whole(Resolved<V>),
    /// Some parents may still be on the version before this one.
    Split(Resolved<V>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub version: String,
    pub digest: String,
    /// That of the first objection.
    pub reason: String,
    pub message: String,
    /// The `upgrade` settings, in YAML, that approve it.
    pub as_document: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "kebab-case")]
pub enum Progress {
    Shadow,
    Rollout { admitted: usize, parents: usize },
}

impl<V> Running<V> {
    pub(super) fn into_resolved(self) -> Option<Resolved<V>> {
        match self {
            Self::Nothing => None,
            Self::Whole(resolved) | Self::Split(resolved) => Some(resolved),
        }
    }
}

/// The running version of a `&State` or a `&mut State`.
macro_rules! running {
    ($state:expr) => {
        match $state {
            State::Serving(resolved)
            | State::RollingOut { candidate: resolved, .. }
            | State::RollingBack(resolved)
            | State::Held { meanwhile: Some(resolved), .. }
            | State::Uninstalling(Some(resolved))
            | State::Assessing { meanwhile: Running::Whole(resolved) | Running::Split(resolved), .. }
            | State::Failed { meanwhile: Running::Whole(resolved) | Running::Split(resolved), .. } => Some(resolved),
            _ => None,
        }
    };
}

impl<V> State<V> {
    /// The version whose controllers are the plugin's.
    pub fn running(&self) -> Option<&Resolved<V>> {
        running!(self)
    }

    pub(super) fn running_mut(&mut self) -> Option<&mut Resolved<V>> {
        running!(self)
    }

    /// Whether parents are split between two versions.
    pub fn is_split(&self) -> bool {
        matches!(
            self,
            Self::RollingOut { .. }
                | Self::RollingBack(_)
                | Self::Assessing { meanwhile: Running::Split(_), .. }
                | Self::Failed { meanwhile: Running::Split(_), .. }
        )
    }

    /// The versions that run or are being tried.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<V>> {
        let candidate = if let Self::Assessing { candidate, .. } = self { Some(candidate) } else { None };
        self.running().map(|running| &running.version).into_iter().chain(candidate)
    }

    pub(super) fn is_upgrading(&self) -> bool {
        matches!(self, Self::Assessing { .. } | Self::RollingOut { .. })
    }

    /// Moves to another state, in which the same goes on running.
    pub(super) fn shift(&mut self, next: impl FnOnce(Running<V>) -> Self) {
        let how = if self.is_split() { Running::Split } else { Running::Whole };
        let running = running!(std::mem::replace(self, Self::Loading));
        *self = next(running.map_or(Running::Nothing, how));
    }

    /// Drops whatever was under way or had been ruled.
    pub(super) fn rest(&mut self) {
        self.shift(|running| match running {
            Running::Nothing => Self::Loading,
            Running::Whole(resolved) => Self::Serving(resolved),
            Running::Split(resolved) => Self::RollingBack(resolved),
        });
    }
}
