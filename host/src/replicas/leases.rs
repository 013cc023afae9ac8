//! The two kinds of Lease, as they are stored.
//!
//! Each replica renews one member Lease. A plugin's Lease names the member that holds each shard, and
//! is written only when that changes: a shard is free once its holder's member Lease is gone.

use super::{
    assignment::{Holders, Wants},
    contact::Contact,
};
use crate::{api::Api, runtime::System};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use windlass_core::{
    access::{buckets, grants::NamespaceScope, lookup::Lookup},
    api::{
        client::Client,
        error::ApiError,
        reply::parse_object,
        request::{Method, Selection, collection_path, object_path},
    },
    cache::{view::View, watches::Cache},
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
        object::Object,
        selector::LabelSelector,
    },
    lifecycle::claims::Claims,
};

/// A member that has not renewed for this long, by the observer's clock, is evicted.
pub const DURATION: Duration = Duration::from_secs(15);
/// Until then its host may only be restarting, and a command that was meant for it must not go to another.
const LONG_GONE_SECONDS: i64 = 600;
const ROLE: &str = "windlass.dev/lease";
const WANTS: &str = "windlass.dev/plugins";
const DUTIES: &str = "windlass.dev/duties";
const HOLDERS: &str = "windlass.dev/shards";
const MEMBER_PREFIX: &str = "windlass-member.";
const PLUGIN_PREFIX: &str = "windlass-plugin.";
/// Short, so that one lost request does not use up the time left to renew in.
const TIMEOUT: Duration = Duration::from_secs(4);

/// What a member is doing that the others must allow for.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Duties {
    pub statuses: Claims,
    /// By plugin: the digest of the code that serves while a newer version is held.
    pub stand_ins: BTreeMap<String, String>,
    /// By plugin: the releases whose webhooks it can answer for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub answers: BTreeMap<String, std::collections::BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contact: Option<Contact>,
    /// By sharded plugin: how many parents its shards have, and how many of those are ready.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parents: BTreeMap<String, [usize; 2]>,
}

pub enum Lease<'a> {
    Member { id: &'a str, wants: Wants, duties: Duties },
    Plugin { name: &'a str, holders: Holders },
}

impl<'a> Lease<'a> {
    pub fn read(object: &'a Object) -> Option<Self> {
        let value = object.value();
        let annotation = |name| json::text(&value["metadata"]["annotations"][name]);
        if let Some(id) = object.key.name.strip_prefix(MEMBER_PREFIX) {
            let mut wants: Wants = serde_json::from_str(annotation(WANTS)).unwrap_or_default();
            wants.retain(|_, want| (1..=buckets::COUNT).contains(&want.shards));
            return Some(Self::Member {
                id,
                wants,
                duties: serde_json::from_str(annotation(DUTIES)).unwrap_or_default(),
            });
        }
        let name = object.key.name.strip_prefix(PLUGIN_PREFIX)?;
        Some(Self::Plugin { name, holders: serde_json::from_str(annotation(HOLDERS)).unwrap_or_default() })
    }
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

fn kind() -> Arc<Kind> {
    Arc::new(Kind { has_status: false, ..Kind::assume(&KindName::new("coordination.k8s.io/v1", "Lease"), &[]) })
}

/// The replicas in a namespace or, with none, in each. Those that were heard of last come first.
pub async fn members(api: &Api, namespace: &str) -> Result<BTreeMap<String, Vec<Contact>>, ApiError> {
    let (mut leases, mut hosts) = (vec![], BTreeMap::<String, Vec<_>>::new());
    api.scan(&Selection::new(&kind(), namespace, LabelSelector::exists(ROLE)), |lease| leases.push(lease)).await?;
    leases.sort_by_key(|lease| std::cmp::Reverse(lease.version));
    let renewed = |lease: &Object| json::text(&lease.value()["spec"]["renewTime"]).parse::<jiff::Timestamp>().ok();
    let latest = leases.iter().filter_map(|lease| renewed(lease)).max();
    // The last replica of a host that was killed leaves its Lease behind.
    leases.retain(|lease| {
        renewed(lease).zip(latest).is_some_and(|(at, latest)| latest.as_second() - at.as_second() < LONG_GONE_SECONDS)
    });
    for lease in leases {
        if let Some(Lease::Member { duties, .. }) = Lease::read(&lease) {
            hosts.entry(lease.key.namespace.to_string()).or_default().extend(duties.contact);
        }
    }
    Ok(hosts)
}

pub struct Leases {
    api: Api,
    cache: Arc<Cache>,
    kind: Arc<Kind>,
    namespace: Arc<str>,
    pub view: View,
}

impl Leases {
    pub fn new(api: &Api, cache: &Arc<Cache>, namespace: &str) -> Self {
        let kind = kind();
        let lookup = Lookup {
            labels: LabelSelector::exists(ROLE),
            ..Lookup::new(&kind, NamespaceScope::Only(vec![namespace.into()]))
        };
        Self {
            api: api.unfenced(),
            view: cache.view_for(&lookup, None),
            cache: cache.clone(),
            kind,
            namespace: namespace.into(),
        }
    }

    /// The view may be on a wider watch that a plugin started.
    pub fn all(&self) -> Vec<Arc<Object>> {
        self.view.find(&Lookup {
            labels: LabelSelector::exists(ROLE),
            ..Lookup::new(&self.kind, NamespaceScope::Only(vec![self.namespace.clone()]))
        })
    }

    /// Asks the server, for one moment's view of them all.
    pub async fn list(&self) -> Result<Vec<Arc<Object>>, ApiError> {
        let selection = Selection::new(&self.kind, &self.namespace, LabelSelector::exists(ROLE));
        let mut leases = vec![];
        let client = Client::new(&self.api, &System);
        let scan = client.scan(&selection, |lease| leases.push(lease));
        tokio::time::timeout(TIMEOUT, scan).await.map_err(ApiError::no_answer)??;
        Ok(leases)
    }

    fn key(&self, prefix: &str, name: &str) -> Key {
        Key::new(&self.namespace, &format!("{prefix}{name}"))
    }

    /// Creates the Lease, or updates it if it still has the pinned metadata.
    async fn put(
        &self,
        key: Key,
        pin: Option<Value>,
        role: &str,
        annotations: Value,
        spec: Value,
    ) -> Result<Arc<Object>, ApiError> {
        let mut body =
            json!({"metadata": {"name": key.name, "labels": {ROLE: role}, "annotations": annotations}, "spec": spec});
        let (method, path) = match pin {
            Some(pin) => {
                json::overlay(&mut body["metadata"], pin);
                (Method::MergePatch, object_path(&self.kind, &key))
            }
            None => (Method::Post, collection_path(&self.kind, &key.namespace)),
        };
        let stored = tokio::time::timeout(TIMEOUT, self.api.write(method, &path, "windlass", &body))
            .await
            .map_err(ApiError::no_answer)??;
        let stored = Arc::new(parse_object(&self.kind, &stored)?);
        self.cache.learn(&self.kind.name, &stored, false);
        Ok(stored)
    }

    /// A renewal pins only the UID: nobody else writes a member's Lease but to delete it.
    pub async fn put_member(
        &self,
        id: &str,
        previous: Option<&Object>,
        wants: &Wants,
        duties: &Duties,
    ) -> Result<Arc<Object>, ApiError> {
        let spec = json!({"holderIdentity": id, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now()});
        let pin = previous.map(|previous| json!({"uid": previous.uid}));
        let annotations = json!({WANTS: json!(wants).to_string(), DUTIES: json!(duties).to_string()});
        self.put(self.key(MEMBER_PREFIX, id), pin, "member", annotations, spec).await
    }

    pub async fn put_plugin(
        &self,
        name: &str,
        previous: Option<&Object>,
        holders: &Holders,
    ) -> Result<Arc<Object>, ApiError> {
        // The time makes every write a new version, which shuts out any earlier one still in flight.
        let spec = json!({"holderIdentity": holders.first(), "acquireTime": now()});
        self.put(
            self.key(PLUGIN_PREFIX, name),
            previous.map(Object::pin),
            "plugin",
            json!({HOLDERS: json!(holders).to_string()}),
            spec,
        )
        .await
    }

    /// Asks the server, since the watch may not have shown a new member yet.
    pub async fn is_member(&self, id: &str) -> Result<bool, ApiError> {
        let found = tokio::time::timeout(TIMEOUT, self.api.get(&self.kind, &self.key(MEMBER_PREFIX, id)))
            .await
            .map_err(ApiError::no_answer)??;
        Ok(found.map(|lease| self.cache.learn(&self.kind.name, &lease.into(), false)).is_some())
    }

    /// With `unchanged`, it fails if the member has renewed since `lease` was seen.
    pub async fn remove(&self, lease: &Arc<Object>, unchanged: bool) -> Result<(), ApiError> {
        let options = json!({"preconditions": if unchanged { lease.pin() } else { json!({"uid": lease.uid}) }});
        let path = object_path(&self.kind, &lease.key);
        match tokio::time::timeout(TIMEOUT, self.api.write(Method::Delete, &path, "windlass", &options))
            .await
            .map_err(ApiError::no_answer)?
        {
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => self.cache.learn(&self.kind.name, lease, true),
        }
        Ok(())
    }
}
