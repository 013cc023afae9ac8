//! Shared watches, started on demand and stopped when the last view of them is dropped.

use super::budget::{Budget, Charge};
use super::watch::Watch;
use super::watch::{Registry, outdate_all};
use super::{subscribers::Origin, view::View, watch::SyncState};
use crate::{
    access::{grants::NamespaceScope, lookup::Lookup},
    api::request::Selection,
    k8s::{
        kind::{Kind, KindName},
        object::Object,
        selector::LabelSelector,
    },
};
use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::{
    any::Any,
    sync::{Arc, Weak, atomic::Ordering},
};

/// A read gets a watch of just what it asks for, until its kind has this many. Then all share a wide one.
const MAX_NARROW_WATCHES: usize = 64;

/// Keeps watches current.
pub trait Feeds: Send + Sync {
    /// The feed runs until what this returns is dropped.
    fn start(&self, watch: &Arc<Watch>) -> Box<dyn Any + Send + Sync>;
}

pub struct Cache {
    feeds: Arc<dyn Feeds>,
    /// Empty for the whole cluster.
    namespaces: Vec<String>,
    watches: Arc<Registry>,
    /// By plugin.
    budgets: Mutex<HashMap<String, Budget>>,
}

impl Cache {
    pub fn new(feeds: Arc<dyn Feeds>, namespaces: Vec<String>) -> Arc<Self> {
        Arc::new(Self { feeds, namespaces, watches: Arc::default(), budgets: Mutex::default() })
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

    /// All objects of a kind that match a selector.
    pub fn view(&self, kind: &Arc<Kind>, labels: &LabelSelector) -> View {
        let open = |namespace| {
            let selection = Selection::new(kind, namespace, labels.clone());
            let watch = self.open(&kind.name, None, |running| {
                running.iter().find(|watch| watch.selection == selection).cloned().ok_or(selection)
            });
            if watch.charge.lock().take().is_some() && matches!(watch.state(), SyncState::Failed(_)) {
                watch.relist.raise();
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
            (watch.state() == SyncState::Synced, name.is_none() && labels.is_empty(), namespace.is_empty())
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
            let watch = Arc::new(Watch::new(selection, budget.map(Charge::new), &self.watches));
            watch.feed.get_or_init(|| self.feeds.start(&watch));
            of_kind.push(Arc::downgrade(&watch));
            watch
        })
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
        let watches: Vec<_> = kinds.into_iter().flat_map(|kind| self.running(&kind)).collect();
        join_all(watches.iter().map(|watch| watch.list_again())).await;
    }

    /// For when a live read shows an object older than it has been.
    pub fn outdate(&self) {
        outdate_all(&self.watches, |_| true);
    }

    /// How many watches run, how many of them are failing, and how many objects they hold.
    pub fn size(&self) -> (usize, usize, usize) {
        let watches: Vec<_> = self.watches.lock().values().flatten().filter_map(Weak::upgrade).collect();
        let failing = watches.iter().filter(|watch| watch.is_failing.load(Ordering::Relaxed)).count();
        (watches.len(), failing, watches.iter().map(|watch| watch.store.read().len()).sum())
    }
}
