//! Shared watches, started on demand and stopped when the last view of them is dropped.

mod budget;
mod feed;
mod store;
mod subscribers;
mod view;
mod watch;

pub use store::{Change, deletion_of};
pub use subscribers::{Listener, Origin};
pub use view::{Subscription, View};
pub use watch::SyncState;

use crate::api::{Api, Selection};
use budget::{Budget, Charge};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak, atomic::Ordering},
    time::Duration,
};
use watch::Watch;
use windlass_core::{
    access::{grants::NamespaceScope, lookup::Lookup},
    k8s::{
        kind::{Kind, KindName},
        object::Object,
        selector::LabelSelector,
    },
};

/// A read gets a watch of just what it asks for, until its kind has this many. Then all share a wide one.
const MAX_NARROW_WATCHES: usize = 64;
/// A new watch outlives its first reader by this much, so that a slow list is not abandoned and begun again.
const LINGER: Duration = Duration::from_secs(3);

enum Source {
    Live { api: Api, idle_timeout: Duration },
    Fixed(Vec<(KindName, Arc<Object>)>),
}

pub struct Cache {
    source: Source,
    /// Empty for the whole cluster.
    namespaces: Vec<String>,
    watches: Mutex<HashMap<KindName, Vec<Weak<Watch>>>>,
    /// By plugin.
    budgets: Mutex<HashMap<String, Budget>>,
    kind_vanished: tokio::sync::watch::Sender<()>,
}

impl Cache {
    pub fn live(api: Api, namespaces: Vec<String>, idle_timeout: Duration) -> Self {
        Self { namespaces, ..Self::new(Source::Live { api, idle_timeout }) }
    }

    /// A cluster that holds these objects and never changes, for commands that work offline.
    pub fn fixed(objects: Vec<(KindName, Arc<Object>)>) -> Self {
        Self::new(Source::Fixed(objects))
    }

    fn new(source: Source) -> Self {
        Self {
            source,
            namespaces: vec![],
            watches: Mutex::default(),
            budgets: Mutex::default(),
            kind_vanished: tokio::sync::watch::Sender::new(()),
        }
    }

    /// The namespaces that the host is confined to; empty for the whole cluster.
    pub fn namespaces(&self) -> &[String] {
        &self.namespaces
    }

    /// The namespaces in which to list all objects of a kind; the empty one means everywhere.
    pub fn scopes(&self, kind: &Kind) -> Vec<&str> {
        if kind.namespaced && !self.namespaces.is_empty() {
            self.namespaces.iter().map(String::as_str).collect()
        } else {
            vec![""]
        }
    }

    /// Fires when a watch finds its kind gone.
    pub fn vanishings(&self) -> tokio::sync::watch::Receiver<()> {
        self.kind_vanished.subscribe()
    }

    /// All objects of a kind that match a selector.
    pub fn view(&self, kind: &Arc<Kind>, labels: &LabelSelector) -> View {
        let open = |namespace| {
            let selection = Selection::new(kind, namespace, labels.clone());
            let watch = self.open(&kind.name, None, |running| {
                running.iter().find(|watch| watch.selection == selection).cloned().ok_or(selection)
            });
            if watch.charge.lock().take().is_some() && matches!(*watch.state.borrow(), SyncState::Failed(_)) {
                watch.relist.notify_one();
            }
            watch
        };
        View(self.scopes(kind).into_iter().map(open).collect())
    }

    /// A view that can answer a lookup, on watches that are already running where there are any. New ones count
    /// against the plugin, if the read is a guest's.
    pub fn view_for(&self, lookup: &Lookup, plugin: Option<&str>) -> View {
        let budget = plugin.map(|plugin| self.budgets.lock().entry(plugin.into()).or_default().clone());
        let budget = budget.as_ref();
        let namespaces = match &lookup.scope {
            NamespaceScope::Everywhere => self.scopes(&lookup.kind),
            NamespaceScope::Only(namespaces) => namespaces.iter().map(|namespace| &**namespace).collect(),
        };
        let mut watches: Vec<_> = namespaces
            .into_iter()
            .map(|namespace| {
                self.open(&lookup.kind.name, budget, |running| self.choose(running, lookup, namespace, budget))
            })
            .collect();
        watches.dedup_by(|a, b| Arc::ptr_eq(a, b));
        View(watches)
    }

    fn choose(
        &self,
        running: &[Arc<Watch>],
        lookup: &Lookup,
        namespace: &str,
        budget: Option<&Budget>,
    ) -> Result<Arc<Watch>, Selection> {
        let is_over_anothers_budget = |watch: &&Arc<Watch>| {
            watch
                .charge
                .lock()
                .as_ref()
                .is_some_and(|charge| charge.is_refused && !budget.is_some_and(|budget| charge.is_to(budget)))
        };
        let covers = |watch: &&Arc<Watch>| {
            let Selection { kind, namespace: within, name, labels } = &watch.selection;
            *kind == lookup.kind
                && (within.is_empty() || &**within == namespace)
                && (name.is_none() || *name == lookup.name)
                && (labels.is_empty() || *labels == lookup.labels)
        };
        // The widest that works, so that the narrow ones fall out of use.
        let rank = |watch: &&Arc<Watch>| {
            let Selection { namespace, name, labels, .. } = &watch.selection;
            (*watch.state.borrow() == SyncState::Synced, name.is_none() && labels.is_empty(), namespace.is_empty())
        };
        running
            .iter()
            .filter(covers)
            .filter(|watch| !is_over_anothers_budget(watch))
            .max_by_key(rank)
            .cloned()
            .ok_or_else(|| match &lookup.name {
                _ if running.len() >= MAX_NARROW_WATCHES => {
                    let neighbours = running.iter().filter(|watch| &*watch.selection.namespace == namespace).count();
                    let local = !self.namespaces.is_empty() || neighbours >= MAX_NARROW_WATCHES / 2;
                    Selection::new(&lookup.kind, if local { namespace } else { "" }, LabelSelector::default())
                }
                Some(name) => Selection {
                    name: Some(name.clone()),
                    ..Selection::new(&lookup.kind, namespace, LabelSelector::default())
                },
                None => Selection::new(&lookup.kind, namespace, lookup.labels.clone()),
            })
    }

    /// `choose` picks a running watch, or says which to start.
    fn open(
        &self,
        kind: &KindName,
        budget: Option<&Budget>,
        choose: impl FnOnce(&[Arc<Watch>]) -> Result<Arc<Watch>, Selection>,
    ) -> Arc<Watch> {
        let mut watches = self.watches.lock();
        let of_kind = watches.entry(kind.clone()).or_default();
        of_kind.retain(|watch| watch.strong_count() > 0);
        let running: Vec<_> = of_kind.iter().filter_map(Weak::upgrade).collect();
        choose(&running).unwrap_or_else(|selection| {
            let watch = self.start(selection, budget.map(Charge::new));
            of_kind.push(Arc::downgrade(&watch));
            watch
        })
    }

    fn start(&self, selection: Selection, charge: Option<Charge>) -> Arc<Watch> {
        let watch = Arc::new(Watch::new(selection.clone(), charge));
        match &self.source {
            Source::Live { api, idle_timeout } => {
                let (api, kind_vanished) = (api.clone(), self.kind_vanished.clone());
                let feed = feed::Feed {
                    api,
                    selection,
                    watch: Arc::downgrade(&watch),
                    idle_timeout: *idle_timeout,
                    kind_vanished,
                };
                watch.feed.get_or_init(|| tokio::spawn(feed.run()).abort_handle());
                let held = watch.clone();
                tokio::spawn(async move {
                    let _ = held.synced().await;
                    tokio::time::sleep(LINGER).await;
                });
            }
            Source::Fixed(objects) => {
                let of_kind = objects.iter().filter(|(kind, _)| *kind == selection.kind.name).map(|(_, object)| object);
                let selected =
                    of_kind.filter(|object| selection.spans(&object.key) && selection.labels.selects(object));
                watch.store.write().replace(selected.map(|object| (object.key.clone(), object.clone())).collect(), 0);
                watch.state.send_replace(SyncState::Synced);
            }
        }
        watch
    }

    fn running(&self, kind: &KindName) -> Vec<Arc<Watch>> {
        self.watches.lock().get(kind).into_iter().flatten().filter_map(Weak::upgrade).collect()
    }

    /// Shows an object, as a write or a live read returned it, to every watch that has not got that far.
    pub fn learn(&self, kind: &KindName, object: &Arc<Object>, deleted: bool) {
        for watch in self.running(kind).iter().filter(|watch| watch.selection.spans(&object.key)) {
            let selected = watch.selection.labels.selects(object);
            watch.update(Origin::Host, |store| {
                if deleted { store.learn_deleted(object, selected) } else { store.learn(object, selected) }
            });
        }
    }

    /// Brings every running watch of these kinds up to the present, by listing again.
    pub async fn relist(&self, kinds: impl IntoIterator<Item = KindName>) {
        let now = std::time::Instant::now();
        let watches: Vec<_> = kinds.into_iter().flat_map(|kind| self.running(&kind)).collect();
        futures::future::join_all(watches.iter().map(|watch| watch.listed_after(now))).await;
    }

    /// How many watches run, how many of them are failing, and how many objects they hold.
    pub fn size(&self) -> (usize, usize, usize) {
        let watches: Vec<_> = self.watches.lock().values().flatten().filter_map(Weak::upgrade).collect();
        let failing = watches.iter().filter(|watch| watch.is_failing.load(Ordering::Relaxed)).count();
        (watches.len(), failing, watches.iter().map(|watch| watch.store.read().len()).sum())
    }
}
