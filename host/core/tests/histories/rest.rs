//! The promises that take time to judge: failures show, loops slow down, and what has settled stays so.

use crate::{
    plugin::{Build, PARENTS, Spec, Version, is_worker, parent_id},
    referee::{check, is_as_wished, parent_of, ready_condition},
    world::World,
};
use serde::Deserialize;
use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use windlass_core::{
    k8s::{json, object::Object},
    lifecycle::{
        protocol::Event,
        status::{PluginState, PluginStatus},
    },
    runtime::Runtime,
    simulation::{
        cluster::{Id, describe},
        fault::RequestFault,
    },
};

const REPORTED_WITHIN: Duration = Duration::from_secs(15);
/// Both end well before a resync.
const LONGEST_BACKOFF: Duration = Duration::from_secs(400);
const SETTLED_WITHIN: Duration = Duration::from_secs(150);

impl World {
    fn is_active(parent: &Object) -> bool {
        !parent.terminating && !parent.marks.paused && parent.label("in").is_some()
    }

    /// In a condition, an Event and a metric.
    fn check_shown(&self, name: &str) -> Result<(), String> {
        let (cluster, id) = (self.outside.environment.cluster(), parent_id(name));
        let (parent, ready) = (cluster.get(&id).unwrap(), ready_condition(cluster.value(&id).unwrap()));
        let has_event =
            self.outside.referee.lock().warnings.contains(&(parent.uid.clone(), json::text(&ready["reason"]).into()));
        let is_counted = self.hosts[0].worker.borrow().iter().any(|(worker, _)| !worker.failing_parents().is_empty());
        check(ready["status"] == "False" && has_event && is_counted, || {
            format!(
                "ready means right: {name} is failing, and shows {ready} (Event: {has_event}, metric: {is_counted})"
            )
        })
    }

    pub fn endure_outage(&self, fault: RequestFault) -> Result<(), String> {
        self.outside.armed.lock().clear();
        self.outside.referee.lock().refused_since.clear();
        *self.outside.outage.lock() = Some(fault);
        self.run_for(REPORTED_WITHIN + Duration::from_secs(1), || false)?;
        *self.outside.outage.lock() = None;
        for name in PARENTS.into_iter().filter(|_| self.hosts[0].worker.borrow().is_some()) {
            let referee = self.outside.referee.lock();
            let is_refused = referee.intents.get(&(self.hosts[0].link.host, name)).is_some_and(|last| last.was_refused);
            let since = referee.refused_since.get(name).copied().filter(|_| is_refused);
            drop(referee);
            let is_active =
                self.outside.environment.cluster().get(&parent_id(name)).is_some_and(|parent| Self::is_active(parent));
            if is_active && since.is_some_and(|since| self.outside.environment.clock.now() - since >= REPORTED_WITHIN) {
                self.check_shown(name)?;
            }
        }
        Ok(())
    }

    pub fn endure_fight(&self, index: u8) -> Result<(), String> {
        let Some(id) = self.child(index, "ConfigMap") else { return Ok(()) };
        let mut rounds = 0;
        for (seconds, counts) in [(90, false), (60, true)] {
            self.run_for(Duration::from_secs(seconds), || {
                let is_repaired =
                    self.outside.environment.cluster().value(&id).is_some_and(|map| map["data"]["value"] != "edited");
                rounds += usize::from(is_repaired && counts);
                is_repaired.then(|| self.edit(&id)).is_some()
            })?;
        }
        check(rounds <= 3, || {
            format!("every loop slows down: {} was repaired {rounds} times in a minute", describe(&id))
        })
    }

    pub fn come_to_rest(&mut self) -> Result<(), String> {
        self.outside.referee.lock().tell(|| "the faults stop".into());
        self.outside.armed.lock().clear();
        self.outside.land();
        // A host at rest does not read its record, and the restart below must find what it knew.
        if self.outside.referee.lock().has_lost_record {
            self.hosts[0].offer(self.offered);
        }
        if self.outside.wants_uninstall.load(Relaxed) {
            self.hosts[0].send(Event::Uninstall);
        }
        self.run_for(SETTLED_WITHIN, || self.tend())?;
        if self.check_rest(&self.hosts[0].status.borrow()).is_err() {
            self.run_for(LONGEST_BACKOFF, || self.tend())?;
        }
        let status = self.hosts[0].status.borrow().clone();
        self.check_rest(&status)?;

        self.outside.referee.lock().tell(|| "the host restarts".into());
        let writes = self.outside.referee.lock().writes;
        self.crash()?;
        self.run()?;
        check(self.outside.referee.lock().writes == writes, || {
            "every loop slows down: a restart wrote to a settled cluster".into()
        })?;
        let after = self.hosts[0].status.borrow();
        let is_same = (after.state, &after.hold) == (status.state, &status.hold)
            && (status.state == PluginState::Uninstalled || after.version == status.version);
        check(is_same, || format!("a way back: a restart turned {status:?} into {after:?}"))
    }

    fn check_rest(&self, status: &PluginStatus) -> Result<(), String> {
        let parents = PARENTS.map(|name| (name, self.outside.environment.cluster().get(&parent_id(name)).cloned()));
        if status.state == PluginState::Uninstalled {
            let late = &self.outside.referee.lock().late;
            let held = parents
                .iter()
                .flat_map(|(_, parent)| parent)
                .find(|parent| !parent.finalizers.is_empty() && !late.contains(&parent.uid));
            return check(held.is_none(), || "a way back: an uninstall left a finalizer".into());
        }
        // A version that is held with no other on record leaves everything as it is.
        if status.hold.is_some() && self.outside.record.read(|record| record.releases.last_good.is_none()) {
            return check(status.state == PluginState::Failed, || format!("no wrong delete: {status:?} serves"));
        }
        let is_steady = status.state == PluginState::Running
            && status.upgrade.is_none()
            && status.error.is_some() == status.hold.is_some();
        check(is_steady, || format!("every loop slows down: the plugin rests at {status:?}"))?;
        let build = Build::ALL.into_iter().find(|build| Some(build.name()) == status.version.as_deref()).unwrap();
        for (name, parent) in parents {
            match parent {
                Some(parent) if parent.marks.paused => {}
                Some(parent) if parent.terminating => {
                    return Err(format!("a way back: a finalizer is stranded on {name}"));
                }
                Some(parent) if Self::is_active(&parent) => self.check_children(name, &parent, build)?,
                _ => self.check_leftovers(name, build, |_| false)?,
            }
        }
        Ok(())
    }

    fn check_children(&self, name: &str, parent: &Object, build: Build) -> Result<(), String> {
        let cluster = self.outside.environment.cluster();
        let value = cluster.value(&parent_id(name)).unwrap();
        let spec = Spec::deserialize(&value["spec"]).unwrap();
        let wishes = Version { build, is_remote: self.is_remote }.wishes(name, &spec);
        let is_ours = |child: &Object| {
            self.outside
                .referee
                .lock()
                .made
                .get(&child.uid)
                .is_some_and(|owner| *owner == parent.uid || child.marks.retain)
        };
        let is_strangers = |object: &Object| !self.outside.referee.lock().ever_made.contains(&object.uid);
        let is_taken = wishes.iter().any(|wish| cluster.get(&wish.id).is_some_and(|holder| is_strangers(holder)));
        if is_taken || build.fails_on(&spec) {
            return self.check_shown(name);
        }
        let ready = ready_condition(value);
        let is_ready =
            ready["status"] == "True" && value["status"]["observedGeneration"] == value["metadata"]["generation"];
        check(is_ready, || format!("settles: {name} rests at {}", value["status"]))?;
        for wish in &wishes {
            let is_right = is_as_wished(&cluster, wish)
                && cluster.get(&wish.id).is_some_and(|child| is_ours(child) && child.marks.retain == wish.retain);
            check(is_right, || format!("ready means right: {} rests other than as asked", describe(&wish.id)))?;
        }
        let workers = cluster.all().filter(|(id, child)| is_worker(id) && is_ours(child)).count();
        check(workers == spec.workers, || format!("ready means right: {name} rests with {workers} workers"))?;
        self.check_leftovers(name, build, |id| is_worker(id) || wishes.iter().any(|wish| wish.id == *id))
    }

    fn check_leftovers(&self, name: &str, build: Build, is_wanted: impl Fn(&Id) -> bool) -> Result<(), String> {
        let (cluster, referee) = (self.outside.environment.cluster(), self.outside.referee.lock());
        let is_left = |(id, child): &(&Id, &Arc<Object>)| {
            let is_owed = referee.made.get(&child.uid).is_some_and(|parent| !referee.orphaned.contains(parent));
            // Only the record tells that an earlier build had children of a kind that this one lacks.
            let is_forgotten = referee.has_lost_record && build == Build::Podless && id.0.kind == "Pod";
            let is_excused = is_forgotten || child.marks.retain || referee.late.contains(&child.uid);
            parent_of(&id.1) == Some(name) && is_owed && !is_wanted(id) && !is_excused
        };
        cluster.all().find(is_left).map_or(Ok(()), |(id, _)| Err(format!("settles: {} is left over", describe(id))))
    }
}
