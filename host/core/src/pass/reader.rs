//! Answers one call's questions from the cache, and notes what was asked.

use super::{jobs::JobRuns, subject::Subject};
use crate::{
    access::{
        child_http::Callable,
        grants::{NamespaceScope, not_granted},
        lookup::{Lookup, not_served},
    },
    cache::{
        subscribers::Listener,
        view::{Subscription, View},
    },
    k8s::{
        discovery::{self, Fact},
        json,
        kind::KindName,
        object::Object,
    },
    spec::{
        call::{ChildAddress, Cluster},
        contract::{Answer, Ask, Phase, Problem},
        limits::{MAX_WATCHED_LISTS, exceeded},
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

/// How long a call waits for a new watch. After that the pass is dropped and tried again.
const SYNC_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct ReadSet {
    /// The controller's child kinds that the guest asked for, by index.
    pub children: BTreeSet<usize>,
    /// Kinds that it reads and watches.
    pub kinds: BTreeSet<KindName>,
    watched_lists: HashSet<Arc<Lookup>>,
    pub saw_rejected_writes: bool,
    pub failure: Option<Problem>,
    /// A kind that read as empty only because its API is down.
    pub unanswered: Option<KindName>,
    /// A watch was still loading, so the response rests on nothing.
    pub premature: Option<Problem>,
    pub subscriptions: Vec<Subscription>,
}

pub struct Reader {
    pub subject: Subject,
    pub rejected_writes: Vec<Arc<str>>,
    pub runs: JobRuns,
    pub listener: Option<Arc<dyn Listener>>,
    pub reads: Mutex<ReadSet>,
}

impl Reader {
    fn nothing(&self, kind: KindName) -> Vec<Arc<str>> {
        if self.subject.reconciler.controller.unanswered.contains(&kind) {
            self.reads.lock().unanswered = Some(kind);
        }
        vec![]
    }

    /// Why the pass may neither delete nor let the parent go, though the guest's reads succeeded.
    pub fn doubt(&self) -> Option<Problem> {
        let controller = &self.subject.reconciler.controller;
        let mut child_kinds = controller.spec.children.iter().map(|child| child.kind_name());
        let kind = match self.subject.phase {
            Phase::Active => self.reads.lock().unanswered.clone(),
            Phase::Deleting => child_kinds.find(|kind| controller.unanswered.contains(kind)),
            Phase::Detached | Phase::Uninstalling => None,
        }?;
        let message = format!("the API of {kind} is down, so deletes wait; mend or delete its APIService");
        Some(Problem::new("ReadFailed", message))
    }

    fn children(&self, name: KindName) -> Answer {
        let controller = &self.subject.reconciler.controller;
        let Some(spec) = controller.spec.children.iter().find(|spec| spec.kind_name() == name) else {
            return Err(not_granted(json::clip(&format!("{name} is not in the manifest's children"), 512)));
        };
        let Some(index) = controller.children.iter().position(|kind| kind.kind.name == name) else {
            return if spec.optional || self.subject.phase != Phase::Active {
                Ok(self.nothing(name))
            } else {
                Err(not_served(&name))
            };
        };
        self.reads.lock().children.insert(index);
        let (kind, children) = (&controller.children[index], &self.subject.observed[index]);
        Ok(match self.runs.has_any_once() {
            true => kind.show(&self.runs.with_stand_ins(&name, children)),
            false => kind.show(children),
        })
    }

    /// Those of a core kind, for the host's own use.
    fn observed(&self, kind: &str) -> &[Arc<Object>] {
        let mut kinds = self.subject.reconciler.controller.children.iter();
        let Some(index) = kinds.position(|one| one.kind.name == KindName::new("v1", kind)) else { return &[] };
        self.reads.lock().children.insert(index);
        &self.subject.observed[index]
    }

    /// With no name, about every `apiVersion`.
    async fn discover(&self, name: Option<&str>) -> Answer {
        // One watch serves every name.
        let _all = self.subject.reconciler.cache.view(&discovery::KIND, &Default::default());
        let lookup = Lookup { name: name.map(Into::into), ..Lookup::new(&discovery::KIND, NamespaceScope::Everywhere) };
        let mut documents = vec![];
        for fact in self.find(&lookup.into(), true).await?.iter().filter_map(|object| Fact::of(object)) {
            match (fact, name) {
                (Fact::Kinds(kinds), _) => documents.extend(kinds.iter().map(|kind| serde_json::json!(kind))),
                (Fact::Version(version), Some(_)) => documents.push(serde_json::json!(version)),
                (Fact::Down, Some(api)) => {
                    return Err(Problem::new(
                        "ReadFailed",
                        format!("the API {api} is down; mend or delete its APIService"),
                    ));
                }
                (_, None) => {}
            }
        }
        Ok(documents.iter().map(|document| document.to_string().into()).collect())
    }

    async fn read(&self, query: &str) -> Answer {
        let read = self.subject.reconciler.controller.parse_read(
            &self.subject.parent,
            query,
            self.subject.phase != Phase::Active,
        )?;
        let Some(lookup) = read.lookup.map(Arc::new) else { return Ok(self.nothing(read.kind)) };
        if read.watch {
            let is_list = lookup.name.is_none() || !lookup.labels.is_empty() || lookup.fields != Default::default();
            let mut reads = self.reads.lock();
            reads.kinds.insert(lookup.kind.name.clone());
            reads.watched_lists.extend(is_list.then(|| lookup.clone()));
            if reads.watched_lists.len() > MAX_WATCHED_LISTS {
                return Err(exceeded(format!("the guest watches over {MAX_WATCHED_LISTS} lists; use wider selectors")));
            }
        }
        Ok(self.open(&lookup, read.watch).await?.answer(&lookup))
    }

    pub async fn find(&self, lookup: &Arc<Lookup>, watch: bool) -> Result<Vec<Arc<Object>>, Problem> {
        Ok(self.open(lookup, watch).await?.find(lookup))
    }

    async fn open(&self, lookup: &Arc<Lookup>, watch: bool) -> Result<View, Problem> {
        let view =
            self.subject.reconciler.cache.view_for(lookup, Some(&self.subject.reconciler.controller.identity.plugin));
        let listener = self.listener.as_ref().filter(|_| watch);
        let subscription =
            listener.map_or_else(|| view.hold(), |listener| view.subscribe(Some(lookup.clone()), listener));
        self.reads.lock().subscriptions.push(subscription);
        let ready = async {
            view.trusted().await;
            view.synced().await
        };
        self.subject.reconciler.runtime.timeout(SYNC_PATIENCE, ready).await.unwrap_or_else(|| {
            let problem = Problem::new("CacheNotSynced", format!("{} is still being listed", lookup.kind.name));
            Err(self.reads.lock().premature.insert(problem).clone())
        })?;
        Ok(view)
    }
}

impl Cluster for Reader {
    fn ask<'a>(&'a self, ask: &'a Ask) -> BoxFuture<'a, Answer> {
        async move {
            let answer = match ask {
                Ask::Children { api_version, kind } => self.children(KindName::new(api_version, kind)),
                Ask::Read { query } => self.read(query).await,
                Ask::ServerVersion => self.discover(Some(discovery::VERSION)).await,
                Ask::Kinds { api_version } if api_version == discovery::VERSION => Ok(vec![]),
                Ask::Kinds { api_version } => self.discover(Some(&**api_version).filter(|name| !name.is_empty())).await,
                Ask::RejectedWrites => {
                    self.reads.lock().saw_rejected_writes = true;
                    Ok(self.rejected_writes.clone())
                }
            };
            if let Err(problem) = &answer {
                self.reads.lock().failure.get_or_insert_with(|| problem.clone());
            }
            answer
        }
        .boxed()
    }

    fn locate(&self, host: &str, port: u16) -> Result<ChildAddress, Problem> {
        let namespace = &self.subject.parent.key.namespace;
        Callable { namespace, services: self.observed("Service"), pods: self.observed("Pod") }.locate(host, port)
    }

    fn authorities(&self) -> Vec<Vec<u8>> {
        let authority = |secret: &Arc<Object>| STANDARD.decode(secret.value()["data"]["ca.crt"].as_str()?).ok();
        self.observed("Secret").iter().filter_map(authority).collect()
    }
}
