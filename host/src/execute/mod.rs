//! Carries writes out and reports what became of each. The only writer of managed objects.

pub mod anchor;
pub mod events;

use crate::{
    api::{self, Api, ApiError},
    plan::{
        object::Object,
        ownership::Identity,
        write::{Action, Class, Failure, Method, Write},
    },
};
use futures::{StreamExt, future::join_all, stream};
use serde::Deserialize;
use std::sync::Arc;

const UNORDERED_AT_ONCE: usize = 16;
const LARGEST_BATCH: usize = 64;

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
}

#[derive(Debug)]
pub struct Done {
    pub write: Write,
    pub effect: Effect,
}

impl Done {
    pub fn failure(&self) -> Option<&Failure> {
        match &self.effect {
            Effect::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    /// Whether the cluster is different for it.
    pub fn changed(&self) -> bool {
        match &self.effect {
            Effect::Stored(object) => self.write.before.as_ref().is_none_or(|before| before.version != object.version),
            Effect::Deleted(_) | Effect::Accepted => true,
            Effect::Exists | Effect::Failed(_) => false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Executor<'a> {
    pub api: &'a Api,
    pub identity: &'a Identity,
    /// The guest has seen or written a Secret, so any error text could quote it.
    pub secret: bool,
}

impl Executor<'_> {
    /// In list order; one failure does not stop the rest. Creates by `generateName` go in growing
    /// batches, and a batch with a failure ends them: what refused one will refuse five hundred.
    pub async fn in_order(self, writes: Vec<Write>) -> Vec<Done> {
        let mut done = Vec::with_capacity(writes.len());
        let mut writes = writes.into_iter().peekable();
        let mut batch_size = 1;
        while let Some(first) = writes.next() {
            if first.action != Action::Generate {
                done.push(self.one(first).await);
            } else if batch_size > 0 {
                let rest = std::iter::from_fn(|| writes.next_if(|write| write.action == Action::Generate));
                let batch: Vec<_> =
                    std::iter::once(first).chain(rest).take(batch_size).map(|write| self.one(write)).collect();
                let results = join_all(batch).await;
                let failed = results.iter().any(|done| done.failure().is_some());
                batch_size = if failed { 0 } else { LARGEST_BATCH.min(batch_size * 2) };
                done.extend(results);
            }
        }
        done
    }

    pub async fn in_any_order(self, writes: Vec<Write>) -> Vec<Done> {
        let sends: Vec<_> = writes.into_iter().map(|write| self.one(write)).collect();
        stream::iter(sends).buffered(UNORDERED_AT_ONCE).collect().await
    }

    pub async fn one(self, write: Write) -> Done {
        let effect = match self.send(&write).await {
            Ok(effect) => effect,
            Err(error) => self.interpret(&write, error).await,
        };
        Done { write, effect }
    }

    async fn send(self, write: &Write) -> Result<Effect, ApiError> {
        let manager = self.identity.manager(write.role());
        let collection = || api::collection_path(&write.kind, &write.key.namespace);
        if let Some(replacement) = &write.replacement {
            // The server validates before it looks for the name, so "already exists" means valid.
            let dry_run = format!("{}?dryRun=All&fieldValidation=Strict", collection());
            match self.api.write(Method::Post, &dry_run, &manager, replacement).await {
                Err(ApiError::Rejected(why)) if why.code == 409 || held_by_predecessor(&why.message) => {}
                result => drop(result?),
            }
        }
        let path = match (&write.subresource, write.method) {
            (Some(subresource), _) => format!("{}/{subresource}", api::object_path(&write.kind, &write.key)),
            (None, Method::Post) => format!("{}?fieldValidation=Strict", collection()),
            (None, _) => api::object_path(&write.kind, &write.key),
        };
        let body = self.api.write(write.method, &path, &manager, &write.body).await?;

        #[derive(Deserialize)]
        struct Typed {
            kind: String,
        }
        let is_object = match (write.method, write.subresource.as_deref()) {
            (_, Some("status")) => true,
            (Method::Delete, _) | (_, Some(_)) => {
                serde_json::from_slice(&body).is_ok_and(|typed: Typed| typed.kind == write.kind.name.kind)
            }
            _ => true,
        };
        let deletes = write.method == Method::Delete && write.subresource.is_none();
        if !is_object {
            return Ok(write.before.clone().filter(|_| deletes).map_or(Effect::Accepted, Effect::Deleted));
        }
        let object = Arc::new(api::parse_object(&write.kind, &body)?);
        let nothing_holds_it =
            || object.finalizers.is_empty() && object.value()["metadata"]["deletionGracePeriodSeconds"] == 0;
        let gone = if object.terminating { nothing_holds_it() } else { deletes };
        Ok(if gone { Effect::Deleted(object) } else { Effect::Stored(object) })
    }

    async fn interpret(self, write: &Write, error: ApiError) -> Effect {
        let rejection = match error {
            ApiError::Rejected(rejection) => rejection,
            ApiError::Fenced => return Effect::Failed(write.failure(Class::Stale, "Fenced", &error.to_string())),
            ApiError::NoAnswer(_) => {
                return Effect::Failed(write.failure(Class::Unknown, "NoAnswer", &error.to_string()));
            }
        };
        let creates = write.action == Action::Create || (write.method == Method::Post && write.subresource.is_none());
        let class = match (rejection.code, &write.before) {
            (404, Some(before)) if write.method == Method::Delete && write.replacement.is_none() => {
                return Effect::Deleted(before.clone());
            }
            (409, _) if creates && write.action != Action::Generate => return Effect::Exists,
            (404, _) if creates => Class::Refused,
            (404 | 409, _) => Class::Stale,
            _ if rejection.is_wrong_uid() => Class::Stale,
            _ if rejection.is_invalid() => match write.remedy(&rejection.message) {
                Some(remedy) if self.send(&remedy).await.is_ok() => Class::Stale,
                _ => Class::Invalid,
            },
            (500.., _) => Class::Unknown,
            _ => Class::Refused,
        };
        let message = rejection.describe(self.secret || write.kind.name.is_secret());
        Effect::Failed(write.failure(class, &rejection.reason, &message))
    }
}

/// A dry run is also refused for what the object being replaced still holds.
fn held_by_predecessor(message: &str) -> bool {
    message.contains("already allocated") || message.contains("exceeded quota")
}
