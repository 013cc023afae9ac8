//! Carries writes out and reports what became of each. The only writer of managed objects.

pub mod anchor;
mod apply;
mod replace;
mod rewrites;

use super::{
    result::{Effect, WriteResult},
    write::{Action, Write},
};
use crate::{
    access::ownership::Identity,
    api::{
        client::Client,
        error::ApiError,
        failure::{Class, Failure},
        request::{Method, WriteRequest},
    },
    spec::document::ServiceAccount,
};
use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream};
use serde::Deserialize;
use serde_json::Value;

const UNORDERED_AT_ONCE: usize = 16;
const LARGEST_BATCH: usize = 64;

/// Asked before each write, since a pass can outlast the reason for it.
pub trait Brake: Sync {
    fn objection(&self, write: &Write) -> Option<&'static str>;
    fn note(&self, failure: &Failure);
}

/// The messages of its failures may quote a Secret.
#[derive(Clone, Copy)]
pub struct Executor<'a> {
    pub api: &'a Client<'a>,
    /// Whom the writes are sent as. The host's own account does the reading.
    pub account: Option<&'a ServiceAccount>,
    pub identity: &'a Identity,
    pub brake: Option<&'a dyn Brake>,
    pub dry_run: bool,
}

impl<'a> Executor<'a> {
    pub fn new(api: &'a Client<'a>, identity: &'a Identity, account: Option<&'a ServiceAccount>) -> Self {
        Self { api, account, identity, brake: None, dry_run: false }
    }

    /// In list order; one failure does not stop the rest. Creates by `generateName` go in growing
    /// batches, and a batch with a failure ends them: what refused one will refuse five hundred.
    pub async fn in_order(self, writes: Vec<Write>) -> Vec<WriteResult> {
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

    pub async fn in_any_order(self, writes: Vec<Write>) -> Vec<WriteResult> {
        let sends: Vec<_> = writes.into_iter().map(|write| self.one(write)).collect();
        stream::iter(sends).buffered(UNORDERED_AT_ONCE).collect().await
    }

    pub async fn one(self, write: Write) -> WriteResult {
        let effect = self.attempt(&write).await;
        if let (Some(brake), Effect::Failed(failure)) = (self.brake, &effect) {
            brake.note(failure);
        }
        WriteResult { write, effect }
    }

    pub async fn attempt(self, write: &Write) -> Effect {
        if let Some(replacement) = &write.replacement
            && self.objection(write).is_none()
            && let Err(failure) = Box::pin(self.check_successor(write, replacement)).await
        {
            return Effect::Failed(*failure);
        }
        if let Some(failure) = self.objection(write) {
            return Effect::NotSent(failure);
        }
        let answer = match &write.before {
            Some(before) if write.method == Method::Apply => self.apply(write, before).await,
            _ => self.request(write, write.method, &write.body).await,
        };
        answer.and_then(|body| self.effect(write, &body)).unwrap_or_else(|error| Self::refusal(write, &error))
    }

    fn objection(self, write: &Write) -> Option<Failure> {
        self.brake?.objection(write).map(|why| write.failure(Class::Stale, "Superseded", why))
    }

    pub fn dry(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Sends a body to the write's target.
    async fn request(self, write: &Write, method: Method, body: &Value) -> Result<Bytes, ApiError> {
        // The server reads the options of a delete from its body, and then ignores the query.
        let is_dry_delete = self.dry_run && method == Method::Delete;
        let dry_options = is_dry_delete.then(|| {
            let mut options = body.clone();
            options["dryRun"] = serde_json::json!(["All"]);
            options
        });
        let (subresource, manager) = (write.subresource.as_deref(), &self.identity.manager(write.role()));
        let strict = subresource.is_none() && matches!(method, Method::Post | Method::JsonPatch);
        let request = WriteRequest::new(method, &write.kind, &write.key, dry_options.as_ref().unwrap_or(body));
        let Self { api, account, dry_run, .. } = self;
        api.write(WriteRequest { subresource, manager, account, dry_run, strict, ..request }).await
    }

    fn effect(self, write: &Write, body: &[u8]) -> Result<Effect, ApiError> {
        #[derive(Deserialize)]
        struct Typed {
            kind: String,
        }
        let is_object = match (write.method, write.subresource.as_deref()) {
            (_, Some("status")) => true,
            (Method::Delete, _) | (_, Some(_)) => {
                serde_json::from_slice(body).is_ok_and(|typed: Typed| typed.kind == write.kind.name.kind)
            }
            _ => true,
        };
        let deletes = write.method == Method::Delete && write.subresource.is_none();
        if !is_object {
            return Ok(write.before.clone().filter(|_| deletes).map_or(Effect::Accepted, Effect::Deleted));
        }
        let object = self.api.server.parse_written(&write.kind, body)?;
        let nothing_holds_it =
            || object.finalizers.is_empty() && object.value()["metadata"]["deletionGracePeriodSeconds"] == 0;
        let gone = if object.terminating { nothing_holds_it() } else { deletes };
        Ok(if gone { Effect::Deleted(object) } else { Effect::Stored(object) })
    }

    fn refusal(write: &Write, error: &ApiError) -> Effect {
        match (error, &write.before) {
            (ApiError::Withheld | ApiError::Fenced, _) => Effect::NotSent(failure(write, error)),
            (_, Some(before))
                if write.method == Method::Delete && error.code() == Some(404) && error.class() == Class::Stale =>
            {
                Effect::Deleted(before.clone())
            }
            (ApiError::Rejected(why), _)
                if write.creates()
                    && why.is_taken(&write.kind.plural, &write.key.name)
                    && write.action != Action::Generate =>
            {
                Effect::Exists
            }
            _ => Effect::Failed(failure(write, error)),
        }
    }
}

fn failure(write: &Write, error: &ApiError) -> Failure {
    match error {
        ApiError::Rejected(why) if why.code == 404 && why.class() == Class::Stale && write.creates() => {
            write.failure(Class::Refused, &why.reason, &why.describe())
        }
        ApiError::Rejected(why)
            if why.class() == Class::Invalid && write.action == Action::Repair && write.contested =>
        {
            let editor = write.rival.as_deref().unwrap_or_default();
            write.failure(
                Class::Irreversible,
                &why.reason,
                &format!("an edit by {editor:?} cannot be undone: {}", why.describe()),
            )
        }
        ApiError::Rejected(why) => {
            let part = write.subresource.as_ref().filter(|_| why.code == 404).map(|name| format!("its {name}: "));
            write.failure(why.class(), &why.reason, &(part.unwrap_or_default() + &why.describe()))
        }
        ApiError::NoAnswer(_) => write.failure(error.class(), "NoAnswer", &error.to_string()),
        ApiError::Fenced | ApiError::Withheld => write.failure(error.class(), "NotSent", &error.to_string()),
    }
}
