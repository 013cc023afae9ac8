//! What became of a write.

use super::write::{Action, Write};
use crate::{
    api::failure::{Class, Failure},
    k8s::{
        health::{Health, Lagging},
        object::Object,
    },
};
use std::sync::Arc;

#[derive(Debug)]
pub enum Effect {
    Stored(Arc<Object>),
    /// The object is gone; this is the last that was seen of it.
    Deleted(Arc<Object>),
    /// The server took the write, but did not answer with the object.
    Accepted,
    /// A create found the name taken.
    Exists,
    Failed(Failure),
    NotSent(Failure),
}

#[derive(Debug)]
pub struct WriteResult {
    pub write: Write,
    pub effect: Effect,
}

impl WriteResult {
    pub fn failure(&self) -> Option<&Failure> {
        match &self.effect {
            Effect::Failed(failure) | Effect::NotSent(failure) => Some(failure),
            _ => None,
        }
    }

    /// The child, if the write leaves it unhealthy.
    pub fn lagging(&self, now_ms: u64) -> Option<Lagging> {
        let Write { action, kind, key, .. } = &self.write;
        let health = match (action, &self.effect) {
            (Action::Recreate, _) => Health::Progressing("being replaced".into()),
            (Action::Mark, _) => Health::Progressing("being updated".into()),
            (_, Effect::Stored(child)) => Health::at(&kind.name, child, now_ms),
            _ if self.failure().is_some_and(|failure| failure.class != Class::Held) => {
                Health::Progressing("not written yet".into())
            }
            _ => Health::Healthy,
        };
        (health != Health::Healthy).then(|| (format!("{} {}", kind.name.kind, key.name), health))
    }

    /// Whether the cluster is different for it.
    pub fn changed(&self) -> bool {
        match &self.effect {
            Effect::Stored(object) => self.write.before.as_ref().is_none_or(|before| before.version != object.version),
            Effect::Deleted(_) | Effect::Accepted => true,
            Effect::Exists | Effect::Failed(_) | Effect::NotSent(_) => false,
        }
    }
}
