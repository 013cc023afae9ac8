//! Shares plugins and their shards between replicas, with Kubernetes Leases as the only coordinator.

mod assignment;
mod claims;
mod contact;
mod leases;
mod shard_table;

pub use claims::Bid;
pub use contact::{Contact, Seal};
pub use leases::members;
pub use shard_table::{ShardTable, Ticket};

use crate::api::Api;
use assignment::{Holders, assign, step};
use leases::{Lease, Leases};
use shard_table::Peers;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use windlass_core::{
    api::error::ApiError,
    cache::{
        store::Change,
        subscribers::{Listener, Origin},
        watches::Cache,
    },
    k8s::{kind::KindName, object::Object},
    lifecycle::shards::Shards,
};

const RENEW_EVERY: Duration = Duration::from_secs(2);
/// Writes stop this long after the last renewal was sent, well before anyone may evict.
const WRITE_FOR: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(500);

impl Listener for ShardTable {
    fn changed(&self, _: &KindName, _: &Change, _: Origin) {
        self.bell.notify_one();
    }
}

/// Runs until `drained`, and then frees everything that this replica holds in one delete.
/// `has_code` tells whether this replica has the component with a digest.
pub async fn coordinate(
    api: Api,
    cache: Arc<Cache>,
    namespace: String,
    shard_table: Arc<ShardTable>,
    has_code: fn(&str) -> bool,
    drained: CancellationToken,
) {
    let leases = Leases::new(&api, &cache, &namespace);
    let listener: Arc<dyn Listener> = shard_table.clone();
    let _subscription = leases.view.subscribe(None, &listener);
    loop {
        let name: String = std::env::var("HOSTNAME")
            .unwrap_or_default()
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
            .take(63)
            .collect();
        let id = format!("{}-{:08x}", name.to_lowercase(), rand::random::<u32>()).trim_start_matches('-').to_owned();
        shard_table.id.lock().clone_from(&id);
        let term =
            Term { api: &api, shard_table: &shard_table, leases: &leases, id, has_code, announce: Notify::new() };
        let mut own_lease = None;
        tokio::select! {
            () = term.stay_alive(&mut own_lease) => tracing::warn!(replica = term.id, "evicted by another replica; stopping, to join again"),
            () = term.share() => {}
            () = drained.cancelled() => {}
        }
        api.fence().close();
        if drained.is_cancelled() {
            if let Some(lease) = own_lease
                && let Err(error) = leases.remove(&lease, false).await
            {
                tracing::warn!("cannot give up the lease, so it will expire: {error}");
            }
            return;
        }
        // A pass from the old term must not find the fence open again.
        while !shard_table.revoke_all() && !drained.is_cancelled() {
            let _ = timeout(TICK, shard_table.bell.notified()).await;
        }
    }
}

/// One membership, under an identity that is never used again.
struct Term<'a> {
    api: &'a Api,
    shard_table: &'a ShardTable,
    leases: &'a Leases,
    id: String,
    has_code: fn(&str) -> bool,
    /// Asks for a renewal now, to publish a change in what this replica wants.
    announce: Notify,
}

impl Term<'_> {
    /// Returns only if the member Lease is taken away.
    async fn stay_alive(&self, own: &mut Option<Arc<Object>>) {
        let mut last_error = None;
        loop {
            let sent = Instant::now();
            let duties = self.shard_table.duties.lock().clone();
            match self.leases.put_member(&self.id, own.as_deref(), &self.shard_table.wants(), &duties).await {
                Ok(lease) => {
                    self.api.fence().open_until(sent + WRITE_FOR);
                    if own.replace(lease).is_none() {
                        tracing::info!(replica = self.id, "joined the replicas");
                    }
                    last_error = None;
                    let _ = timeout(RENEW_EVERY, self.announce.notified()).await;
                }
                // With no Lease yet, 409 means that a create whose answer was lost went through.
                Err(error) if error.code() == Some(409) || (error.code() == Some(404) && own.is_some()) => return,
                Err(error) => {
                    let message = error.to_string();
                    if last_error.replace(message.clone()).as_ref() != Some(&message) {
                        tracing::warn!("cannot renew this replica's lease: {message}");
                    }
                    sleep(TICK).await;
                }
            }
        }
    }

    async fn share(&self) {
        let (mut last_renewals, mut unsure) = Default::default();
        loop {
            let _ = timeout(TICK, self.shard_table.bell.notified()).await;
            if !self.api.fence().is_open() || self.leases.view.synced().await.is_err() {
                // The others' silence may be this replica's own outage.
                last_renewals = BTreeMap::new();
            } else if let Err(error) = self.take_stock(&mut last_renewals, &mut unsure).await {
                if error.code() != Some(409) {
                    tracing::warn!("cannot update the plugins' leases: {error}");
                }
                sleep(TICK / 5).await;
            }
        }
    }

    /// `unsure` holds plugins whose Lease may yet be changed by a write that got no clear answer.
    async fn take_stock(
        &self,
        last_renewals: &mut BTreeMap<String, (u64, Instant)>,
        unsure: &mut BTreeSet<String>,
    ) -> Result<(), ApiError> {
        let objects = self.leases.all();
        let (mut members, mut stored, mut current) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::<String, Holders>::new());
        let mut all_duties = BTreeMap::new();
        for object in &objects {
            match Lease::read(object) {
                Some(Lease::Member { id, wants, duties }) => {
                    let seen = last_renewals
                        .get(id)
                        .filter(|(version, _)| *version == object.version)
                        .map_or_else(Instant::now, |(_, at)| *at);
                    last_renewals.insert(id.into(), (object.version, seen));
                    if id != self.id && seen.elapsed() > leases::DURATION {
                        self.leases.remove(object, true).await?;
                        tracing::info!(replica = id, "evicted a replica that stopped renewing its lease");
                    } else {
                        members.insert(id.to_owned(), wants);
                        all_duties.insert(id, duties);
                    }
                }
                Some(Lease::Plugin { name, holders }) => {
                    stored.insert(name, object);
                    current.insert(name.into(), holders);
                }
                None => {}
            }
        }
        last_renewals.retain(|id, _| members.contains_key(id));
        let (shown_wants, shown_duties) = (members.remove(&self.id), all_duties.remove(&*self.id));
        let answers = all_duties.values().map(|duties| duties.answers.clone()).collect();
        let contacts = all_duties.iter().map(|(id, duties)| (id.to_string(), duties.contact.clone())).collect();
        let parents = all_duties.values().map(|duties| duties.parents.clone()).collect();
        let stand_ins = all_duties.into_values().flat_map(|duties| duties.stand_ins);
        let irreplaceable =
            stand_ins.filter(|(_, digest)| !(self.has_code)(digest)).map(|(plugin, _)| plugin).collect();
        let wanted = members.values().flat_map(|wants| wants.keys().cloned()).collect();
        *self.shard_table.peers.lock() = Some(Peers { wanted, irreplaceable, answers, contacts, parents });
        let wants = self.shard_table.wants();
        if shown_wants.as_ref() != Some(&wants) || shown_duties.as_ref() != Some(&*self.shard_table.duties.lock()) {
            self.announce.notify_one();
        }
        members.insert(self.id.clone(), wants);
        let is_first = members.keys().next() == Some(&self.id);
        *self.shard_table.offered.lock() =
            is_first.then(|| members.values().flat_map(|wants| wants.keys().cloned()).collect());

        let mut departed = BTreeMap::<String, Vec<String>>::new();
        for (plugin, holders) in &mut current {
            let gone = holders.iter_mut().filter_map(|holder| holder.take_if(|id| !members.contains_key(id)));
            departed.insert(plugin.clone(), gone.collect());
        }
        let mut targets = assign(&members, &current);
        for plugin in current.keys() {
            targets.entry(plugin.clone()).or_default();
        }
        for (plugin, target) in &targets {
            let holders = current.remove(plugin).unwrap_or_default();
            let due = if unsure.contains(plugin) { Shards::default() } else { self.due(&holders, target) };
            let in_use = self.shard_table.grant(plugin, due);
            let next = step(&self.id, &holders, target, |shard| in_use.has(shard));
            if next == holders && !unsure.contains(plugin) {
                continue;
            }
            for id in departed.get(plugin).into_iter().flatten() {
                if self.leases.is_member(id).await? {
                    return Ok(());
                }
            }
            let result = self.leases.put_plugin(plugin, stored.get(&**plugin).map(|lease| &***lease), &next).await;
            if result.as_ref().is_err_and(|error| error.code().is_none_or(|code| code >= 500)) {
                unsure.insert(plugin.clone());
            }
            result?;
            unsure.remove(plugin);
            self.shard_table.grant(plugin, self.due(&next, target));
        }
        Ok(())
    }

    /// The shards that this replica holds and is to keep.
    fn due(&self, holders: &Holders, target: &Holders) -> Shards {
        let is_mine = |holder: &Option<String>| holder.as_ref() == Some(&self.id);
        let keeps = holders
            .iter()
            .zip(target)
            .map(|(holder, wanted)| holders.len() == target.len() && is_mine(holder) && is_mine(wanted));
        Shards::new(keeps)
    }
}
