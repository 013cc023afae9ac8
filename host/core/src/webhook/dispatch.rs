//! Takes a write to the webhooks that concern it, each in its own version.
//!
//! The API server would convert too, but before it decides whether to call. With the host down, that would fail the
//! deletes and finalizer removals that are meant to get through.

use super::{
    admission::{Findings, Operation, Write},
    defaults,
    hooks::Hooks,
    partial,
};
use crate::{
    k8s::kind::KindName,
    spec::{
        call::Cluster,
        contract::Problem,
        webhooks::{Export, WebhookSpec},
    },
};
use serde_json::Value;
use std::sync::Arc;

/// What a kind's webhook may read. `None` if it may not be called.
pub type Readers<'a> = &'a (dyn Fn(&KindName) -> Option<Arc<dyn Cluster>> + Sync);

impl Hooks<'_> {
    /// The object with its defaults, and what is wrong with it.
    pub async fn admit(
        &self,
        export: Export,
        write: &Write,
        readers: Readers<'_>,
    ) -> Result<(Value, Findings), Problem> {
        let concerns = |spec: &&WebhookSpec| {
            let kind = spec.kind_name();
            (kind == write.kind || (kind.same_objects(&write.kind) && self.converts(&write.kind)))
                && spec.has(export)
                && (write.operation != Operation::Delete || spec.on_delete)
                && (export == Export::Validate || !write.leaves_content())
        };
        let (mut write, mut findings) = (write.clone(), Findings::default());
        for kind in Vec::from_iter(self.manifest.webhooks.iter().filter(concerns).map(WebhookSpec::kind_name)) {
            let Some(cluster) = readers(&kind).filter(|_| findings.errors.is_empty()) else { continue };
            if export == Export::Default {
                match self.default_as(&write, &kind, cluster).await {
                    // The server is about to refuse it, and says better why.
                    Err(_) if partial::lacks_required(self.manifest, &write.kind, &write.object) => {}
                    defaulted => write.object = defaulted?,
                }
                continue;
            }
            let found = match self.seen_as(&write, &kind).await {
                Err(problem) if write.leaves_content() => Findings::unjudged(&problem),
                seen => self.validate(&seen?, cluster).await?,
            };
            findings.errors.extend(found.errors);
            findings.warnings.extend(found.warnings);
        }
        Ok((write.object, findings))
    }

    async fn seen_as(&self, write: &Write, kind: &KindName) -> Result<Write, Problem> {
        let objects = [&write.object, &write.old_object].into_iter().filter(|object| !object.is_null()).cloned();
        let mut objects = self.convert(objects.collect(), kind).await?.into_iter();
        let (object, old_object) = (objects.next().unwrap_or_default(), objects.next().unwrap_or_default());
        Ok(Write { kind: kind.clone(), object, old_object, user: write.user.clone(), ..*write })
    }

    async fn default_as(&self, write: &Write, kind: &KindName, cluster: Arc<dyn Cluster>) -> Result<Value, Problem> {
        let seen = self.seen_as(write, kind).await?;
        let defaulted = self.complete(&seen, cluster).await?;
        if *kind == write.kind {
            return Ok(defaulted);
        } else if defaulted == seen.object {
            return Ok(write.object.clone());
        }
        // Both go back, so that only the defaults are carried over, and nothing that the way there and back changes.
        let back = self.convert(vec![seen.object, defaulted], &write.kind).await?;
        Ok(defaults::carry(&write.object, &back[0], &back[1]))
    }
}
