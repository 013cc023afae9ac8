//! Things that the cache may have wrong, and that are read live before the guest is called again.

use crate::{
    api::{client::Client, error::ApiError, request::Selection},
    cache::watches::Cache,
    k8s::{
        key::Key,
        kind::{Kind, KindName},
        object::Object,
    },
};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Clone)]
pub enum Refresh {
    /// `last` is hidden from the cache if the object turns out to be gone.
    Object { kind: Arc<Kind>, key: Key, last: Option<Arc<Object>> },
    /// A create whose name was to be chosen by the server.
    Collection(Selection),
}

/// What live reads found, for objects that no watch may show. `None` is an object that is gone.
pub type Probed = HashMap<(KindName, Key), Option<Arc<Object>>>;

/// By parent. Those under `None` are settled by whichever pass comes next.
#[derive(Default)]
pub struct PendingRefreshes(Mutex<HashMap<Option<Key>, Vec<Refresh>>>);

impl PendingRefreshes {
    pub fn add(&self, parent: Option<&Key>, refresh: Refresh) {
        self.0.lock().entry(parent.cloned()).or_default().push(refresh);
    }

    pub fn has_any(&self, parent: &Key) -> bool {
        self.0.lock().contains_key(&Some(parent.clone()))
    }

    pub fn forget(&self, parent: &Key) {
        self.0.lock().remove(&Some(parent.clone()));
    }

    /// A refresh that cannot be settled stays for the next attempt.
    pub async fn settle(
        &self,
        parent: Option<&Key>,
        api: &Client<'_>,
        cache: &Cache,
        probed: &mut Probed,
    ) -> Result<(), ApiError> {
        let refreshes = self.0.lock().remove(&parent.cloned()).unwrap_or_default();
        let mut listed = vec![];
        for refresh in &refreshes {
            let result = match refresh {
                Refresh::Object { kind, key, .. } if probed.contains_key(&(kind.name.clone(), key.clone())) => continue,
                Refresh::Object { kind, key, last } => probe(api, cache, kind, key, last.as_ref()).await.map(|found| {
                    probed.insert((kind.name.clone(), key.clone()), found);
                }),
                Refresh::Collection(selection) if listed.contains(&selection) => continue,
                Refresh::Collection(selection) => {
                    listed.push(selection);
                    api.scan(selection, |object| cache.learn(&selection.kind.name, &object, false)).await
                }
            };
            if result.is_err() {
                self.0.lock().entry(parent.cloned()).or_default().extend(refreshes.iter().cloned());
                return result;
            }
        }
        Ok(())
    }
}

pub async fn probe(
    api: &Client<'_>,
    cache: &Cache,
    kind: &Kind,
    key: &Key,
    last: Option<&Arc<Object>>,
) -> Result<Option<Arc<Object>>, ApiError> {
    let found = api.get(kind, key).await?.map(Arc::new);
    if found.as_ref().zip(last).is_some_and(|(found, last)| (1..last.version).contains(&found.version)) {
        cache.outdate();
    }
    if let Some(object) = found.as_ref().or(last) {
        cache.learn(&kind.name, object, found.is_none());
    }
    Ok(found)
}
