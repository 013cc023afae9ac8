//! The part of a plugin that one replica wants, and the part that it has.

use crate::access::buckets::Buckets;
use serde::{Deserialize, Serialize};

/// A replica's offer to run one plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Want {
    pub shards: u32,
    /// It needs every shard to itself, to uninstall the plugin.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
}

/// For each of a plugin's shards, whether this replica has it. Empty when it has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shards(Vec<bool>);

impl Shards {
    pub fn new(held: impl Iterator<Item = bool>) -> Self {
        Self(Some(held.collect::<Vec<_>>()).filter(|held| held.contains(&true)).unwrap_or_default())
    }

    pub fn has(&self, shard: usize) -> bool {
        self.0.get(shard) == Some(&true)
    }

    pub fn is_none(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_all(&self) -> bool {
        !self.is_none() && !self.0.contains(&false)
    }

    /// `None` for a plugin that is not split.
    pub fn buckets(&self) -> Option<Buckets> {
        (self.0.len() > 1).then(|| Buckets::of_shards(self.0.len() as u32, |shard| self.has(shard as usize)))
    }
}

impl std::fmt::Display for Shards {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let held: Vec<_> = (0..self.0.len()).filter(|shard| self.has(*shard)).map(|shard| shard.to_string()).collect();
        if self.is_none() { write!(f, "none") } else { write!(f, "{} of {}", held.join(","), self.0.len()) }
    }
}
