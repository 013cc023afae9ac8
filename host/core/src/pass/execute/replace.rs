//! Whether a child's successor could be created if only the child were gone.

use super::Executor;
use super::failure;
use crate::api::reply::parse_object;
use crate::{
    access::ownership::marks_of,
    api::{
        error::ApiError,
        failure::{Class, Failure},
        request::{Method, Selection},
    },
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
        object::Object,
        quirks::{self, Claim, Pool},
        quota::{Balance, Usage, is_in_scope},
        selector::LabelSelector,
    },
    pass::{
        plan::child::IF_ABSENT,
        write::{Action, Write},
    },
    spec::limits::MAX_STORED_BYTES,
};
use serde_json::{Value, json};
use std::{
    collections::{BTreeSet, HashSet},
    ops::RangeInclusive,
    sync::Arc,
};

const USUAL_NODE_PORTS: RangeInclusive<u64> = 30_000..=32_767;

type Checked = Result<(), Box<Failure>>;

impl Executor<'_> {
    pub(super) async fn check_successor(self, write: &Write, successor: &Value) -> Checked {
        let (kind, predecessor) = (&write.kind.name, write.before.as_ref().map(|old| old.value()).unwrap_or_default());
        let refused = |error: &ApiError| Box::new(Failure { verb: write.verb(), ..failure(write, error) });

        // A dry run stops short of etcd.
        let bytes = json::to_bytes(successor).len();
        if bytes > MAX_STORED_BYTES.max(write.before.as_ref().map_or(0, |old| old.text.text_bytes())) {
            return Err(write
                .failure(Class::Invalid, "Invalid", &format!("its successor is too large to store, at {bytes} bytes"))
                .into());
        }

        // The server stops at the first thing that is taken, so what the predecessor will give up is left out.
        let held: HashSet<_> = quirks::claims(kind, &predecessor).into_iter().map(|claim| claim.value).collect();
        let (inherited, new): (Vec<_>, Vec<_>) =
            quirks::claims(kind, successor).into_iter().partition(|claim| held.contains(&claim.value));
        let mut candidate = successor.clone();
        inherited.iter().for_each(|claim| drop(json::remove(&mut candidate, &claim.pointer)));

        // It validates and admits before it looks for the name, so "already exists" means that all else is well.
        let over_quota = match self.dry().request(write, Method::Post, &candidate).await {
            Ok(_) => None,
            Err(ApiError::Rejected(why)) if why.is_taken(&write.kind.plural, &write.key.name) => None,
            Err(error) => {
                let balance = error.rejection().and_then(|why| Balance::of_refusal(&why.message));
                Some((
                    balance.filter(|_| error.class() == Class::Quota).ok_or_else(|| refused(&error))?,
                    refused(&error),
                ))
            }
        };

        // The create will be an apply, which is stricter than a POST and needs another permission.
        candidate["metadata"]["resourceVersion"] = IF_ABSENT.into();
        if let Err(error) = self.dry().request(write, Method::Apply, &candidate).await
            && (error.class() == Class::Forbidden
                || (error.class().is_beyond_the_plugin() && error.class() != Class::Stale && error.code() != Some(500))
                || error.rejection().is_some_and(|why| why.is_malformed()))
        {
            return Err(refused(&error));
        }

        self.check_quotas(write, [&predecessor, successor], over_quota).await?;
        let (ports, addresses) = new.into_iter().partition(|claim| claim.pool == Pool::NodePorts);
        self.check_free(write, addresses).await?;
        self.check_in_range(write, successor, ports).await
    }

    /// The server tells its range of node ports only to a real create, so a Service that selects nothing takes them for
    /// a moment. It has a child's marks, so one that a crash leaves behind is accounted for.
    async fn check_in_range(self, write: &Write, successor: &Value, claims: Vec<Claim>) -> Checked {
        if claims.is_empty() || self.dry_run {
            return Ok(());
        }
        let numbers: BTreeSet<_> = claims.iter().filter_map(|claim| claim.value.as_u64()).collect();
        let ports = numbers.iter().map(|port| json!({"name": format!("p{port}"), "port": port, "nodePort": port}));
        let key = Key::new(&write.key.namespace, &format!("windlass-probe-{}", json::short_hash(&*write.key.name)));
        let mut metadata = marks_of(&successor["metadata"]);
        metadata["name"] = json!(key.name);
        let body = json!({"metadata": metadata, "spec": {"type": "NodePort", "ports": Value::from_iter(ports)}});
        let probe = Write::new(Action::Create, &write.kind, &key, Method::Post, body);
        match self.request(&probe, Method::Post, &probe.body).await.and_then(|made| parse_object(&write.kind, &made)) {
            Ok(made) => {
                let removal = self.request(&probe, Method::Delete, &json!({"preconditions": {"uid": made.uid}})).await;
                removal.map(drop).map_err(|error| failure(write, &error).into())
            }
            Err(error) if error.rejection().is_some_and(|why| why.message.contains("not in the valid range")) => {
                Err(failure(write, &error).into())
            }
            // A quota or a policy may allow no such Service.
            Err(error)
                if !error.class().is_beyond_the_plugin()
                    && numbers.iter().all(|port| USUAL_NODE_PORTS.contains(port)) =>
            {
                Ok(())
            }
            Err(error) => Err(unknown(write, "asks for node ports in the cluster's range", &error)),
        }
    }

    /// The server counts the predecessor too, and names only the first quota that is exceeded.
    async fn check_quotas(
        self,
        write: &Write,
        objects: [&Value; 2],
        refusal: Option<(Balance, Box<Failure>)>,
    ) -> Checked {
        let [predecessor, successor] = objects;
        let freed = Usage::of(&write.kind, predecessor);
        let mut requested = Usage::of(&write.kind, successor).with_defaults_of(&freed);
        match refusal {
            Some((balance, failure)) if balance.shortfall(&freed, &Usage::default()).is_some() => return Err(failure),
            Some((balance, _)) => requested.raise_to(balance.requested),
            None if write.promised.is_empty() || requested.growth_from(&freed).is_empty() => return Ok(()),
            None => {}
        }
        let kind = Arc::new(Kind::assume(&KindName::new("v1", "ResourceQuota"), &[]));
        let mut shortfall = None;
        let check = |quota: Arc<Object>| {
            let (value, nothing) = (quota.value(), Usage::default());
            let freed = if is_in_scope(&value, predecessor) == Some(true) { &freed } else { &nothing };
            let balance = Balance::of_quota(&value, requested.clone());
            let short =
                balance.shortfall(freed, &write.promised).filter(|_| is_in_scope(&value, successor) != Some(false));
            if let Some(resource) = short {
                shortfall = Some(format!("its successor would exceed the quota {} for {resource}", quota.key.name));
            }
        };
        let quotas = Selection::new(&kind, &write.key.namespace, LabelSelector::default());
        self.api.scan(&quotas, check).await.map_err(|error| unknown(write, "fits the quotas", &error))?;
        shortfall.map_or(Ok(()), |why| Err(write.failure(Class::Quota, "Forbidden", &why).into()))
    }

    async fn check_free(self, write: &Write, claims: Vec<Claim>) -> Checked {
        if claims.is_empty() {
            return Ok(());
        }
        let mut taken = None;
        let everywhere = Selection::new(&write.kind, "", LabelSelector::default());
        let check = |other: Arc<Object>| {
            let held = quirks::claims(&write.kind.name, &other.value());
            taken = taken.or(claims.iter().find(|claim| held.iter().any(|held| held.value == claim.value)));
        };
        self.api.scan(&everywhere, check).await.map_err(|error| unknown(write, "asks for a free address", &error))?;
        // The holder is not named, since it may be another tenant's.
        taken.map_or(Ok(()), |Claim { pointer, value, .. }| {
            let why = format!("{}: {value} is already allocated", json::tokens(pointer).join("."));
            Err(write.failure(Class::Invalid, "Invalid", &why).into())
        })
    }
}

fn unknown(write: &Write, whether: &str, error: &ApiError) -> Box<Failure> {
    let Failure { class, reason, message, .. } = failure(write, error);
    let why = format!("is not replaced, since the host cannot tell whether its successor {whether}: {message}");
    write.failure(class, &reason, &why).into()
}
