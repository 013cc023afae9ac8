//! All that lies outside a host, in memory: a cluster, a clock, and watches that deliver only when told to.

use super::{clock::Clock, cluster::Cluster};
use crate::{
    api::{
        client::Server,
        error::ApiError,
        request::{Request, Selection},
    },
    cache::{store::Change, subscribers::Origin, watch::Watch, watches::Feeds},
    k8s::{key::Key, object::Object},
    runtime::Runtime,
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::{
    any::Any,
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak, atomic::Ordering},
};

pub struct Environment {
    cluster: RwLock<Cluster>,
    pub clock: Arc<Clock>,
    feeds: Mutex<Vec<Feed>>,
}

struct Feed {
    watch: Weak<Watch>,
    /// Each object with whether it was deleted.
    events: VecDeque<(Arc<Object>, bool)>,
    /// A list that has been read and has not arrived, with its revision.
    list: Option<(BTreeMap<Key, Arc<Object>>, u64)>,
}

impl Environment {
    pub fn new(cluster: Cluster) -> Arc<Self> {
        let clock = Arc::new(Clock::default());
        clock.origin_ms.store(cluster.now_ms, Ordering::Relaxed);
        Arc::new(Self { cluster: cluster.into(), clock, feeds: Mutex::default() })
    }

    pub fn cluster(&self) -> RwLockReadGuard<'_, Cluster> {
        self.cluster.read_recursive()
    }

    pub fn cluster_mut(&self) -> RwLockWriteGuard<'_, Cluster> {
        let mut cluster = self.cluster.write();
        cluster.now_ms = self.clock.unix_ms();
        cluster
    }

    /// With every change so far in their queues.
    fn feeds(&self) -> MutexGuard<'_, Vec<Feed>> {
        let mut feeds = self.feeds.lock();
        feeds.retain(|feed| feed.watch.strong_count() > 0);
        for (kind, change, revision) in std::mem::take(&mut self.cluster.write().changes) {
            for feed in feeds.iter_mut() {
                let watch = feed.watch.upgrade().filter(|watch| watch.selection.kind.name == kind);
                feed.events.extend(watch.and_then(|watch| event(&watch.selection, &change, revision)));
            }
        }
        feeds
    }

    fn begin_list(&self, watch: &Arc<Watch>) -> Feed {
        watch.relist.update(|is_wanted| *is_wanted = false);
        watch.store.write().begin_list();
        let (cluster, selection) = (self.cluster(), &watch.selection);
        let selected = cluster.of_kind(&selection.kind.name).filter(|object| selection.includes(object));
        let listed = selected.map(|object| (object.key.clone(), object.clone())).collect();
        Feed { watch: Arc::downgrade(watch), events: VecDeque::new(), list: Some((listed, cluster.revision())) }
    }

    /// One watch, counted round and round, loses the events that it has not delivered and lists again.
    pub fn break_watch(&self, index: usize) {
        let mut feeds = self.feeds();
        let Some(index) = index.checked_rem(feeds.len()) else { return };
        if let Some(watch) = feeds[index].watch.upgrade() {
            feeds[index] = self.begin_list(&watch);
        }
    }

    pub fn watches(&self) -> usize {
        self.feeds().len()
    }

    /// Delivers the next list or event of one watch, counted round and round. Returns whether it had any.
    pub fn deliver(&self, index: usize) -> bool {
        let mut feeds = self.feeds();
        let Some(feed) = index.checked_rem(feeds.len()).map(|index| &mut feeds[index]) else { return false };
        let Some(watch) = feed.watch.upgrade() else { return false };
        if feed.list.is_none() && watch.relist.read(|is_wanted| *is_wanted) {
            *feed = self.begin_list(&watch);
        }
        if let Some((listed, revision)) = feed.list.take() {
            watch.finish_list(listed, revision);
        } else if let Some((object, deleted)) = feed.events.pop_front() {
            watch.update(Origin::Watch, |store| store.observe(object, deleted));
        } else {
            return false;
        }
        true
    }

    /// Returns whether any watch was behind.
    pub fn catch_up(&self) -> bool {
        (0..self.watches()).map(|index| (0..).take_while(|_| self.deliver(index)).count()).sum::<usize>() > 0
    }
}

/// An object that leaves a selection is reported as deleted, as it last was but with the new version.
fn event(selection: &Selection, Change { old, new }: &Change, revision: u64) -> Option<(Arc<Object>, bool)> {
    if let Some(new) = new.as_ref().filter(|new| selection.includes(new)) {
        return Some((new.clone(), false));
    }
    let old = old.as_ref().filter(|old| selection.includes(old))?;
    Some((Object { version: revision, ..Object::parse(&old.json(), &selection.kind.name).ok()? }.into(), true))
}

/// With `true`, a new watch has its first list at once.
pub struct MemoryFeeds(pub Arc<Environment>, pub bool);

impl Feeds for MemoryFeeds {
    fn start(&self, watch: &Arc<Watch>) -> Box<dyn Any + Send + Sync> {
        let mut feeds = self.0.feeds();
        let mut feed = self.0.begin_list(watch);
        if let Some((listed, revision)) = feed.list.take_if(|_| self.1) {
            watch.finish_list(listed, revision);
        }
        feeds.push(feed);
        Box::new(())
    }
}

impl Server for Environment {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Bytes, ApiError>> {
        Box::pin(std::future::ready(self.cluster_mut().handle(&request)))
    }

    fn may_write(&self) -> bool {
        true
    }
}
