//! Answers for all replicas: adds up their parts, or finds the ones that have a parent.

use super::{
    access::Caller,
    peers::{AT_LENGTH, AT_ONCE, Errand, Peers},
};
use crate::{
    inspect::{
        fleet::{Fleet, ReplicaReport},
        held::HeldDiffs,
        parents::{Parents, Search},
        question::{Question, Whereabouts},
    },
    plugin::Plugins,
};
use anyhow::{Result, bail};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{collections::BTreeSet, sync::Arc};

pub struct Gatherer {
    pub plugins: Arc<Plugins>,
    pub peers: Peers,
    pub held_diffs: HeldDiffs,
}

impl Gatherer {
    pub async fn fleet(&self, errand: &Errand, plugin: &str) -> Fleet {
        let mut fleet = Fleet::of(&self.plugins, plugin);
        fleet.replicas.extend(self.peers.own_name().map(|name| ReplicaReport { name, error: None }));
        for (name, part) in self.peers.ask_all(errand, AT_ONCE).await {
            fleet.replicas.push(ReplicaReport { name, error: part.as_ref().err().map(|error| format!("{error:#}")) });
            fleet = fleet.plus(part.unwrap_or_default());
        }
        fleet.replicas.sort_by(|a, b| a.name.cmp(&b.name));
        fleet
    }

    pub async fn parents(&self, errand: &Errand, search: &Search) -> Parents {
        let mut found = search.run(&self.plugins);
        for (name, part) in self.peers.ask_all(errand, AT_ONCE).await {
            found.silent.extend(part.is_err().then_some(name));
            found = search.add(found, part.unwrap_or_default());
        }
        found
    }

    /// The answers of the replicas that have the parent: several, if several plugins reconcile it. `own` is this one's.
    pub async fn about_parent(
        &self,
        errand: &Errand,
        question: &Question,
        own: impl Future<Output = Result<String>>,
    ) -> Result<Vec<Result<String>>> {
        let locate = Errand { caller: errand.caller, path: "/locate".into(), body: json!(question).to_string() };
        let (mut places, mut silent) = (vec![(None, question.locate(&self.plugins))], vec![]);
        for (name, place) in self.peers.ask_all::<Whereabouts>(&locate, AT_ONCE).await {
            match place {
                Ok(place) => places.push((Some(name), place)),
                Err(error) => silent.push(format!("the replica {name} does not answer ({error:#})")),
            }
        }
        let is_live = places.iter().any(|(_, place)| !place.live.is_empty());
        let keys = |place: &Whereabouts| if is_live { place.live.clone() } else { place.remembered.clone() };
        question.only_one(BTreeSet::from_iter(places.iter().flat_map(|(_, place)| keys(place))))?;
        let knows_kind = places.iter().any(|(_, place)| place.knows_kind);
        places.retain(|(_, place)| !keys(place).is_empty());
        if places.is_empty() && errand.caller != Caller::Replica {
            let unknown = question.unknown();
            match &silent[..] {
                [] if knows_kind => bail!("{unknown}"),
                [] => {}
                silent => bail!("{unknown}, but {}", silent.join(", ")),
            }
        }
        let mut answers = vec![];
        if places.first().is_none_or(|(name, _)| name.is_none()) {
            answers.push(own.await);
        }
        for name in places.iter().flat_map(|(name, _)| name) {
            answers.push(self.peers.ask(name, errand, AT_LENGTH).await);
        }
        Ok(answers)
    }

    /// For what any replica may know of. `own` is this one's answer.
    pub async fn any_of<T: Serialize + DeserializeOwned>(&self, errand: &Errand, own: Result<T>) -> Result<Vec<T>> {
        let others = self.peers.ask_all(errand, AT_ONCE).await;
        successes([own].into_iter().chain(others.into_iter().map(|(_, answer)| answer)).collect())
    }

    /// Only one replica is put to the work.
    pub async fn held_diff(&self, errand: &Errand, plugin: &str) -> Result<Value> {
        let status =
            Errand { caller: errand.caller, path: "/status".into(), body: json!({"plugin": plugin}).to_string() };
        let holds = |fleet: &Fleet| fleet.plugins.iter().any(|report| report.status.hold.is_some());
        if !holds(&Fleet::of(&self.plugins, plugin)) {
            let parts = self.peers.ask_all(&status, AT_ONCE).await;
            if let Some((name, _)) = parts.iter().find(|(_, part)| part.as_ref().is_ok_and(holds)) {
                return Ok(serde_json::from_str(&self.peers.ask(name, errand, AT_ONCE).await?)?);
            }
        }
        Ok(json!(self.held_diffs.get(&self.plugins, plugin).await?))
    }
}

/// If there is none, the first failure.
pub fn successes<T>(answers: Vec<Result<T>>) -> Result<Vec<T>> {
    if answers.iter().any(Result::is_ok) {
        Ok(answers.into_iter().flatten().collect())
    } else {
        answers.into_iter().collect()
    }
}
