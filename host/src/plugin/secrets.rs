//! Secret values for the HTTP headers that an operator granted. They never reach a guest.

use crate::sandbox::Secrets;
use base64::{Engine, engine::general_purpose::STANDARD};
use foldhash::HashMap;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use std::sync::Arc;
use windlass_core::{
    access::lookup::Lookup,
    cache::{view::View, watches::Cache},
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
    },
    spec::contract::Problem,
};

pub struct CachedSecrets {
    cache: Arc<Cache>,
    views: Mutex<HashMap<Key, View>>,
}

impl CachedSecrets {
    pub fn new(cache: &Arc<Cache>) -> Arc<Self> {
        Arc::new(Self { cache: cache.clone(), views: Mutex::default() })
    }
}

impl Secrets for CachedSecrets {
    fn value<'a>(
        &'a self,
        namespace: &'a str,
        name: &'a str,
        entry: &'a str,
    ) -> BoxFuture<'a, Result<Vec<u8>, Problem>> {
        async move {
            let key = Key::new(namespace, name);
            let kind = Kind { has_status: false, ..Kind::assume(&KindName::new("v1", "Secret"), &[]) };
            let open = || self.cache.view_for(&Lookup::one(&kind.into(), &key), None);
            let view = self.views.lock().entry(key.clone()).or_insert_with(open).clone();
            view.synced().await?;
            let secret = view.get(&key).map(|secret| secret.value()).unwrap_or_default();
            let value = secret["data"].get(entry).and_then(|value| STANDARD.decode(json::text(value)).ok());
            value.ok_or_else(|| {
                Problem::new("SecretNotFound", format!("the Secret {key} is missing or has no key {entry:?}"))
            })
        }
        .boxed()
    }
}
