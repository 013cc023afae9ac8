//! Runs two versions on one parent, in the shadow.

use crate::{
    k8s::{
        health::{self, Health},
        key::Key,
    },
    pass::{
        canary::CanaryParent,
        evaluate::Moment,
        reconciler::{Fitness, Reconciler},
        shadow::Shadow,
        subject::Subject,
    },
    spec::contract::{Phase, Problem},
};
use anyhow::Result;
use std::{collections::HashSet, sync::Arc};

/// What the candidate would do to one parent that the last good version would not.
pub struct Comparison {
    pub shadow: Option<Shadow>,
    pub failure: Option<Problem>,
    /// Kind, key and UID.
    pub deletes: Vec<(String, Key, Box<str>)>,
    pub detaches: bool,
    pub writes: bool,
    /// With no last good version to ask: the parent says that it is Ready, for the spec that it has now.
    pub is_ready: bool,
    pub member: CanaryParent,
}

/// A failure is tried again, since a busy machine or a change between the two calls can cause one.
pub async fn compare_surely(
    new: Arc<Reconciler>,
    old: Option<Arc<Reconciler>>,
    key: Key,
) -> Result<Option<Comparison>> {
    match compare(&new, old.as_ref(), &key).await? {
        Some(first) if first.failure.is_some() => compare(&new, old.as_ref(), &key).await,
        first => Ok(first),
    }
}

async fn compare(new: &Arc<Reconciler>, old: Option<&Arc<Reconciler>>, key: &Key) -> Result<Option<Comparison>> {
    let subject = |reconciler: &Arc<Reconciler>| Subject::of(reconciler, reconciler.parents.get(key)?);
    let (after, before, moment) = (subject(new), old.and_then(subject), Moment::now(&*new.runtime));
    let Some(parent) = after.as_ref().or(before.as_ref()).map(|subject| subject.parent.clone()) else {
        return Ok(None);
    };
    let is_attached = |subject: &Subject| subject.phase != Phase::Detached;
    let detaches =
        !after.as_ref().is_some_and(is_attached) && (old.is_none() || before.as_ref().is_some_and(is_attached));
    let shadow = match after {
        Some(subject) => Some(subject.shadow(moment).await?),
        None => None,
    };
    let mut failure = shadow.as_ref().and_then(Shadow::failure);
    let writes = shadow.as_ref().is_some_and(|shadow| shadow.writes().count() + shadow.skipped().count() > 0);
    let is_quiet =
        !detaches && !writes && failure.is_none() && shadow.as_ref().is_none_or(|shadow| shadow.status(&[]).is_none());
    let mut deletes: Vec<_> = (shadow.iter().flat_map(Shadow::deletes))
        .filter_map(|write| Some((write.kind.name.kind.clone(), write.key.clone(), write.before.as_ref()?.uid.clone())))
        .collect();

    let mut fitness = match Health::of(&new.controller.parent.name, &parent) {
        Health::Failed(_) => Fitness::Stalled,
        _ => Fitness::Working,
    };
    match before.filter(|_| failure.is_some() || !deletes.is_empty()) {
        Some(subject) => {
            let baseline = subject.shadow(moment).await?;
            let due: HashSet<_> = baseline.deletes().filter_map(|write| Some(&write.before.as_ref()?.uid)).collect();
            deletes.retain(|(.., uid)| !due.contains(uid));
            if baseline.failure().is_some() {
                (failure, fitness) = (None, Fitness::Troubled);
            }
        }
        None if old.is_none() && fitness == Fitness::Stalled => failure = None,
        None => {}
    }
    let has_been_ready = old.is_none() && has_been_ready(&parent.value());
    if fitness == Fitness::Working && !is_quiet && has_been_ready {
        fitness = Fitness::Ready;
    }
    // Where nothing would change there is nothing to be gradual about, as after a restart half-way.
    let member = CanaryParent::new(&parent, fitness, is_quiet);
    let is_ready = has_been_ready && !parent.is_unseen();
    Ok(Some(Comparison { shadow, failure, deletes, detaches, writes, is_ready, member }))
}

fn has_been_ready(parent: &serde_json::Value) -> bool {
    health::condition(&parent["status"], "Ready").is_some_and(|ready| ready["status"] == "True")
}
