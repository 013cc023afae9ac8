//! What `windlass adopt` does: hands a parent the objects that exist under the names that its plugin returns.

use super::{
    desired::{Desired, Listed},
    evaluate::Moment,
    shadow::{Shadow, patched},
    subject::Subject,
    write::{Action, Write},
};
use crate::{
    api::{client::Client, failure::whose, request::Method},
    k8s::{kind::Kind, marks::Marks, object::Object},
    spec::contract::Phase,
};
use anyhow::{Context, Result, bail, ensure};
use std::{collections::HashSet, sync::Arc};

/// A guest that is shown what was adopted may name more.
const MAX_ROUNDS: usize = 16;

pub struct Adoption {
    pub writes: Vec<Write>,
    /// Every object that the plugin names and that exists, with those that the parent has already or takes by a selector.
    pub objects: Vec<(Arc<Kind>, Arc<Object>)>,
    /// The pass that would follow.
    pub next: Shadow,
}

impl Subject {
    /// Writes nothing. Fails unless every such object can be had.
    pub async fn adoption(&self, api: &Client<'_>, moment: Moment) -> Result<Adoption> {
        ensure!(self.phase == Phase::Active, "it is being deleted, or is no longer selected");
        let (mut writes, mut objects, mut seen) = (Vec::<Write>::new(), vec![], HashSet::new());
        for _ in 0..MAX_ROUNDS {
            let next = self.clone().shadow_after(writes.clone(), moment).await?;
            let (found, mut refusals) = (writes.len(), vec![]);
            for desired in self.named_by(&next)? {
                let (kind, key) = (&desired.kind.kind, &desired.key);
                if !seen.insert((kind.clone(), key.clone())) {
                    continue;
                }
                let what = format!("{} {key}", kind.name.kind);
                let Some(object) = api.get(kind, key).await.with_context(|| format!("cannot read {what}"))? else {
                    continue;
                };
                let object = Arc::new(object);
                objects.push((kind.clone(), object.clone()));
                if next.first.iter().any(|write| write.kind == *kind && write.key == *key) {
                    continue;
                }
                match self.adopt(&desired, &object) {
                    Ok(write) => writes.extend(write),
                    Err(why) => refusals.push(format!("{what} {why}")),
                }
            }
            ensure!(refusals.is_empty(), "nothing was adopted: {}", refusals.join("; "));
            if writes.len() == found {
                // A guest that saw a workload before its Secret would give it a new value.
                writes.sort_by_key(|write| !matches!(&*write.kind.name.kind, "Secret" | "ConfigMap"));
                return Ok(Adoption { writes, objects, next });
            }
        }
        bail!("the plugin names other objects each time that it is called")
    }

    /// One of an adoption's writes, for the object as it is now. `None` if it can no longer be had.
    pub fn readopt(&self, planned: &Write, object: &Arc<Object>) -> Option<Write> {
        let (owner, kind) = (self.reconciler.controller.owner(&self.parent), &planned.kind);
        let Marks { wave, retain, .. } = patched(planned)?.marks;
        let patch = owner.adoption_patch(&kind.name, object, wave, retain);
        (planned.is_to(object) && !object.terminating && owner.may_be_given(&kind.name, object))
            .then(|| Write::to(Action::Adopt, kind, object, Method::MergePatch, patch))
    }

    fn named_by(&self, shadow: &Shadow) -> Result<Vec<Desired<'_>>> {
        let evaluation = &shadow.evaluation;
        let response = evaluation.plan.as_ref().and(evaluation.called.result.as_ref());
        let response = response.map_err(|problem| shadow.redactor().problem(problem)).context("the plugin fails")?;
        let Some(children) = &response.children else {
            let why = response.outcome.problem().map(|problem| format!(" ({})", shadow.redactor().problem(problem)));
            bail!("the plugin returns no list of children for it{}", why.unwrap_or_default());
        };
        let named = |child| match self.reconciler.controller.parse_child(&self.parent, 0, child) {
            Ok(Listed::Child(desired)) if !desired.generated => Some(desired),
            _ => None,
        };
        Ok(children.iter().filter_map(named).collect())
    }

    fn adopt(&self, desired: &Desired, object: &Arc<Object>) -> Result<Option<Write>, String> {
        let (controller, kind) = (&self.reconciler.controller, &desired.kind.kind);
        let owner = controller.owner(&self.parent);
        if controller.owns(&self.parent, desired.kind, object) {
            return Ok(None);
        } else if object.terminating {
            return Err("is being deleted".into());
        } else if object.uid == self.parent.uid {
            return Err("is the parent itself".into());
        } else if !owner.may_be_given(&kind.name, object) {
            return Err(format!(
                "{}; `kubectl delete --cascade=orphan` on that sets it free",
                whose(&kind.name, object)
            ));
        } else if controller.adoption_selector(&self.parent, desired.kind).is_some_and(|by| !by.selects(object)) {
            return Err("does not match the parent's selector".into());
        }
        let patch = owner.adoption_patch(&kind.name, object, desired.wave, desired.retain);
        Ok(Some(Write::to(Action::Adopt, kind, object, Method::MergePatch, patch)))
    }
}
