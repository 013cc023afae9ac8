//! Answers one call's questions from the cache, and notes what was asked.

use super::reconciler::{ObservedChildren, Reconciler};
use crate::{
    cache::{Listener, Subscription},
    sandbox::Cluster,
};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};
use windlass_core::{
    access::{
        grants::not_granted,
        lookup::{Lookup, not_served},
    },
    k8s::{json, kind::KindName, object::Object},
    spec::{
        contract::{Answer, Ask, Phase, Problem},
        limits::{MAX_WATCHED_LISTS, exceeded},
    },
};

/// How long a call waits for a new watch. After that the pass is dropped and tried again.
const SYNC_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct ReadSet {
    /// The controller's child kinds that the guest asked for, by index.
    pub children: BTreeSet<usize>,
    /// Kinds that it reads and watches.
    pub reads: BTreeSet<KindName>,
    watched_lists: HashSet<Arc<Lookup>>,
    pub saw_rejected_writes: bool,
    pub failure: Option<Problem>,
    /// A watch was still loading, so the response rests on nothing.
    pub premature: Option<Problem>,
    pub subscriptions: Vec<Subscription>,
}

pub struct Reader {
    pub reconciler: Arc<Reconciler>,
    pub parent: Arc<Object>,
    pub phase: Phase,
    pub observed: ObservedChildren,
    pub rejected_writes: Vec<Arc<str>>,
    pub listener: Option<Arc<dyn Listener>>,
    pub notes: Mutex<ReadSet>,
}

impl Reader {
    fn children(&self, name: KindName) -> Answer {
        let controller = &self.reconciler.controller;
        let Some(spec) = controller.spec.children.iter().find(|spec| spec.kind_name() == name) else {
            return Err(not_granted(json::clip(&format!("{name} is not in the manifest's children"), 512)));
        };
        let Some(index) = controller.children.iter().position(|kind| kind.kind.name == name) else {
            return if spec.optional || self.phase != Phase::Active { Ok(vec![]) } else { Err(not_served(&name)) };
        };
        self.notes.lock().children.insert(index);
        Ok(controller.children[index].projection.of_all(&self.observed[index]))
    }

    async fn read(&self, query: &str) -> Answer {
        let read = self.reconciler.controller.parse_read(&self.parent, query, self.phase != Phase::Active)?;
        let Some(lookup) = read.lookup.map(Arc::new) else { return Ok(vec![]) };
        if read.watch {
            let is_list = lookup.name.is_none() || !lookup.labels.is_empty() || lookup.fields != Default::default();
            let mut notes = self.notes.lock();
            notes.reads.insert(lookup.kind.name.clone());
            notes.watched_lists.extend(is_list.then(|| lookup.clone()));
            if notes.watched_lists.len() > MAX_WATCHED_LISTS {
                return Err(exceeded(format!("the guest watches over {MAX_WATCHED_LISTS} lists; use wider selectors")));
            }
        }
        Ok(lookup.projection.of_all(&self.find(&lookup, read.watch).await?))
    }

    pub async fn find(&self, lookup: &Arc<Lookup>, watch: bool) -> Result<Vec<Arc<Object>>, Problem> {
        let view = self.reconciler.cache.view_for(lookup, Some(&self.reconciler.controller.identity.plugin));
        let listener = self.listener.as_ref().filter(|_| watch);
        let subscription =
            listener.map_or_else(|| view.hold(), |listener| view.subscribe(Some(lookup.clone()), listener));
        self.notes.lock().subscriptions.push(subscription);
        tokio::time::timeout(SYNC_PATIENCE, view.synced()).await.unwrap_or_else(|_| {
            let problem = Problem::new("CacheNotSynced", format!("{} is still being listed", lookup.kind.name));
            Err(self.notes.lock().premature.insert(problem).clone())
        })?;
        Ok(view.find(lookup))
    }
}

impl Cluster for Reader {
    fn ask<'a>(&'a self, ask: &'a Ask) -> BoxFuture<'a, Answer> {
        async move {
            let answer = match ask {
                Ask::Children { api_version, kind } => self.children(KindName::new(api_version, kind)),
                Ask::Read { query } => self.read(query).await,
                Ask::RejectedWrites => {
                    self.notes.lock().saw_rejected_writes = true;
                    Ok(self.rejected_writes.clone())
                }
            };
            if let Err(problem) = &answer {
                self.notes.lock().failure.get_or_insert_with(|| problem.clone());
            }
            answer
        }
        .boxed()
    }
}
