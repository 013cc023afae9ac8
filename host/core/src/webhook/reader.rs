//! Answers a webhook's reads from the server: any replica may be asked, and an object may be a moment old.

use crate::{
    access::{
        controller::ResolvedController,
        grants::{NamespaceScope, not_granted},
        lookup::Lookup,
    },
    api::{
        client::{Client, Server},
        error::ApiError,
        request::Selection,
    },
    k8s::{key::Key, object::Object},
    runtime::Runtime,
    spec::{
        call::Cluster,
        contract::{Answer, Ask, Problem},
        limits::{MAX_RESPONSE_BYTES, exceeded},
    },
};
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::json;
use std::sync::Arc;

pub struct Reader {
    pub server: Arc<dyn Server>,
    pub runtime: Arc<dyn Runtime>,
    pub controller: Arc<ResolvedController>,
    /// That of the object that is judged.
    pub namespace: String,
    /// Those to which the host is confined, if any.
    pub confined: Vec<String>,
}

impl Reader {
    async fn read(&self, query: &str) -> Answer {
        let subject = json!({"metadata": {"name": "", "namespace": self.namespace}}).to_string();
        let subject =
            Object::parse(&subject, &self.controller.parent.name).map_err(|why| not_granted(why.to_string()))?;
        let Some(lookup) = self.controller.parse_read(&subject, query, false)?.lookup else { return Ok(vec![]) };
        let namespaces: Vec<&str> = match &lookup.scope {
            NamespaceScope::Only(namespaces) => namespaces.iter().map(|namespace| &**namespace).collect(),
            NamespaceScope::Everywhere if self.confined.is_empty() || !lookup.kind.namespaced => vec![""],
            NamespaceScope::Everywhere => self.confined.iter().map(String::as_str).collect(),
        };
        let mut found = vec![];
        for namespace in namespaces {
            self.find(&lookup, namespace, &mut found).await?;
        }
        found.retain(|object| lookup.matches(object));
        found.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(lookup.projection.of_all(&found))
    }

    async fn find(&self, lookup: &Lookup, namespace: &str, found: &mut Vec<Arc<Object>>) -> Result<(), Problem> {
        let (api, kind) = (Client::new(&*self.server, &*self.runtime), &lookup.kind);
        let failed = |error: ApiError| error.read_problem(format_args!("cannot read {}", kind.name));
        if let Some(name) = lookup.name.as_ref().filter(|_| !namespace.is_empty() || !kind.namespaced) {
            found.extend(api.get(kind, &Key::new(namespace, name)).await.map_err(failed)?.map(Arc::new));
            return Ok(());
        }
        let selection =
            Selection { name: lookup.name.clone(), ..Selection::new(kind, namespace, lookup.labels.clone()) };
        let mut token = None;
        loop {
            let page = api.list(&selection, token.as_deref()).await.map_err(failed)?;
            found.extend(page.objects);
            if found.iter().map(|object| object.text.text_bytes()).sum::<usize>() > MAX_RESPONSE_BYTES {
                return Err(exceeded(format!("a webhook's list is over {} MiB", MAX_RESPONSE_BYTES >> 20)));
            }
            token = page.next;
            if token.is_none() {
                return Ok(());
            }
        }
    }
}

impl Cluster for Reader {
    fn ask<'a>(&'a self, ask: &'a Ask) -> BoxFuture<'a, Answer> {
        async move {
            match ask {
                Ask::Read { query } => self.read(query).await,
                _ => Err(not_granted("of the cluster, a webhook can only use read".into())),
            }
        }
        .boxed()
    }
}
