//! The contract's types, free of any WIT version. JSON stays text until the planner checks it.

use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A CamelCase reason and a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

impl Problem {
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Active,
    Deleting,
    Detached,
    Uninstalling,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub controller: String,
    pub phase: Phase,
    pub parent: Arc<str>,
    pub config: Arc<str>,
    pub now_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Update {
    Apply,
    Recreate,
    CreateOnly,
    Merge,
    Keep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub object: String,
    pub update: Update,
    pub wave: i32,
    pub retain: bool,
    pub yielded: Vec<String>,
    pub options: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    Apply,
    Merge,
    Create,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectWrite {
    pub target: Option<String>,
    pub verb: Verb,
    pub subresource: Option<String>,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Done,
    Waiting(Problem),
    Retry(Problem),
    Stalled(Problem),
}

impl Outcome {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Done => None,
            Self::Waiting(problem) | Self::Retry(problem) | Self::Stalled(problem) => Some(problem),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    pub outcome: Outcome,
    pub children: Option<Vec<Child>>,
    pub status: Option<String>,
    pub writes: Vec<ObjectWrite>,
    pub events: Vec<Event>,
    pub requeue_after_ms: Option<u32>,
    pub options: Option<String>,
}

impl Response {
    /// How much JSON the planner must go through. It goes through a child again for each yielded pointer.
    pub fn json_bytes(&self) -> usize {
        let children = self.children.iter().flatten().map(|child| child.object.len() * (1 + child.yielded.len()));
        children.chain(self.writes.iter().map(|write| &write.body).chain(&self.status).map(String::len)).sum()
    }
}

/// One call of the `cluster` or `discovery` interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Ask {
    Children { api_version: String, kind: String },
    Read { query: String },
    RejectedWrites,
    ServerVersion,
    Kinds { api_version: String },
}

/// JSON documents, or why there are none.
pub type Answer = Result<Vec<Arc<str>>, Problem>;
