//! Plays the steps of a history.

use crate::{
    history::{History, Random, Step},
    host::Host,
    link::Outside,
    plugin::{Build, PARENTS, PLUGIN, parent_id},
    referee::{FOREIGN, Referee},
};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use std::{
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use windlass_core::{
    k8s::{
        json,
        marks::{PAUSED, PLUGIN_LABEL},
        object::Object,
    },
    lifecycle::protocol::Event,
    runtime::Runtime,
    simulation::{
        cluster::{Cluster, Id, describe},
        environment::Environment,
        readiness::healthy_status,
    },
};

/// More than any history needs while its clock stands still.
const MAX_TICKS: usize = 20_000;

pub struct World {
    pub outside: Arc<Outside>,
    /// The leader is first.
    pub hosts: Vec<Rc<Host>>,
    pub is_remote: bool,
    started: usize,
    has_standby: bool,
    pub offered: Build,
}

impl Drop for World {
    fn drop(&mut self) {
        self.hosts.iter().for_each(|host| host.tasks.kill());
    }
}

impl World {
    pub fn new(&History { is_remote, has_standby, .. }: &History, narrates: bool) -> Self {
        let environment = Environment::new(Cluster::new(Default::default(), 1_767_225_600_000));
        let (record, armed, outage, late, wants_uninstall) = Default::default();
        let mut referee = Referee::default();
        referee.story = narrates.then(Vec::new);
        let outside =
            Arc::new(Outside { environment, record, referee: referee.into(), armed, outage, late, wants_uninstall });
        let mut world = Self { outside, hosts: vec![], is_remote, started: 0, has_standby, offered: Build::First };
        (0..=u8::from(has_standby)).for_each(|_| world.start_host());
        world
    }

    fn start_host(&mut self) {
        self.hosts.push(Host::start(&self.outside, self.started, self.is_remote, self.has_standby, self.offered));
        self.started += 1;
    }

    /// As in `replicas`, a host begins no new term until its plugin has left the last.
    fn lead(&self) -> Result<(), String> {
        let remade = self.outside.referee.lock().remade.clone();
        self.outside.referee.lock().late.extend(remade);
        while self.hosts[0].link.uses_grant.load(Relaxed) {
            self.run_for(Duration::from_millis(500), || false)?;
        }
        if self.has_standby {
            self.hosts[0].set_lease(true);
        }
        Ok(())
    }

    /// With a standby, that takes over.
    pub fn crash(&mut self) -> Result<(), String> {
        self.hosts.remove(0).tasks.kill();
        // Nothing is left to vouch for any build, so each must pass the gate again.
        if self.outside.record.read(|record| record.releases.last_good.is_none()) {
            self.outside.referee.lock().cleared.clear();
        }
        self.start_host();
        self.lead()
    }

    pub fn story(&self) -> Vec<String> {
        self.outside.referee.lock().story.take().unwrap_or_default()
    }

    pub fn play(&mut self, history: &History) -> Result<(), String> {
        self.lead()?;
        for step in &history.steps {
            self.outside.referee.lock().tell(|| format!("{step:?}"));
            self.take(*step)?;
            self.ruling()?;
        }
        self.come_to_rest()
    }

    pub fn ruling(&self) -> Result<(), String> {
        self.outside.referee.lock().broken.clone().map_or(Ok(()), Err)
    }

    fn take(&mut self, step: Step) -> Result<(), String> {
        let environment = self.outside.environment.clone();
        let parent = |name| environment.cluster().get(&parent_id(name)).cloned();
        match step {
            Step::Run { ticks, seed, stale } => {
                let mut random = Random::seed_from_u64(seed.into());
                (0..ticks).all(|_| self.tick(random.random::<u16>().into(), stale));
            }
            Step::Wait { millis } => {
                environment.clock.advance_to(environment.clock.now() + Duration::from_millis(millis.into()))
            }
            Step::Arm(mishap, after) => self.outside.armed.lock().push((mishap, after)),
            Step::Land => self.outside.land(),
            Step::Gap(watch) => environment.break_watch(watch.into()),
            Step::Crash => self.crash()?,
            Step::ChangeLeader if self.has_standby => {
                self.hosts[0].set_lease(false);
                // A lease passes on only after its holder's writes have had time to end.
                while self.hosts[0].tasks.poll(0) {}
                self.hosts.swap(0, 1);
                self.lead()?;
            }
            Step::ChangeLeader => {}
            Step::Restore => self.restore()?,
            Step::Apply(name, spec) if parent(name).is_some() => self.meddle(&parent_id(name), json!({"spec": spec})),
            Step::Apply(name, spec) => {
                let parent = json!({"metadata": {"labels": {"in": "yes"}}, "spec": spec});
                environment.cluster_mut().insert(&parent_id(name), parent).unwrap();
            }
            Step::DeleteParent { name, orphan } => self.delete_parent(name, orphan),
            Step::Pause(name) => {
                let paused = parent(name).is_some_and(|parent| !parent.marks.paused).then_some("true");
                self.meddle(&parent_id(name), json!({"metadata": {"annotations": {PAUSED: paused}}}));
            }
            Step::OptOut(name) => {
                let label = parent(name).is_some_and(|parent| parent.label("in").is_none()).then_some("yes");
                self.meddle(&parent_id(name), json!({"metadata": {"labels": {"in": label}}}));
            }
            Step::DeleteChild(index) => self.replace_child(index, |_| None),
            Step::ReplaceChild(index) => self.replace_child(index, |_| Some(json!({}))),
            Step::RemakeChild(index) => self.replace_child(index, Some),
            Step::EditChild(index) => self.child(index, "ConfigMap").iter().for_each(|id| self.edit(id)),
            Step::StripLabel(index) => self.strip_label(index)?,
            Step::Annotate(index) => {
                let annotation = json!({"metadata": {"annotations": {FOREIGN: "yes"}}});
                for id in self.child(index, "").into_iter().chain(PARENTS.map(parent_id)) {
                    self.meddle(&id, annotation.clone());
                }
            }
            Step::Tend => drop(self.tend()),
            Step::Offer(build) => {
                self.offered = build;
                self.hosts.iter().for_each(|host| host.offer(build));
            }
            Step::Approve => self.hosts[0].send(Event::Approve),
            Step::RollBack => self.hosts[0].send(Event::RollBack),
            Step::Uninstall => {
                self.outside.wants_uninstall.store(true, Relaxed);
                self.hosts[0].send(Event::Uninstall);
            }
            Step::LoseRecord { crashes } => {
                self.outside.record.update(|record| *record = Default::default());
                self.outside.referee.lock().has_lost_record = true;
                if crashes {
                    self.crash()?;
                }
            }
            Step::Outage(fault) => self.endure_outage(fault)?,
            Step::Fight(index) => self.endure_fight(index)?,
            Step::HungNeighbour => self.hosts[0].start_hung_neighbour(),
        }
        Ok(())
    }

    /// One task runs to its next pause, or one watch delivers one event. Returns whether any could.
    #[allow(clippy::if_same_then_else, reason = "the order decides which one runs")]
    fn tick(&self, choice: usize, stale: u8) -> bool {
        let environment = &self.outside.environment;
        let poll = || {
            (0..self.hosts.len()).any(|host| self.hosts[(choice / 4 + host) % self.hosts.len()].tasks.poll(choice / 8))
        };
        let deliver = || {
            let watches = environment.watches();
            let order = (0..watches).map(|watch| (choice / 4 + watch) % watches);
            order.filter(|watch| stale >> (watch % 8) & 1 == 0).any(|watch| environment.deliver(watch))
        };
        if choice.is_multiple_of(4) { deliver() || poll() } else { poll() || deliver() }
    }

    /// Until nothing is left to do at this instant.
    pub fn run(&self) -> Result<(), String> {
        let poll = || self.hosts.iter().any(|host| host.tasks.poll(0));
        match (0..MAX_TICKS).any(|_| !poll() && !self.outside.environment.catch_up()) {
            true => self.ruling(),
            false => Err("every loop slows down: the host spins while the clock stands still".into()),
        }
    }

    /// `between` is called whenever the hosts are idle, and returns whether it changed anything.
    pub fn run_for(&self, time: Duration, mut between: impl FnMut() -> bool) -> Result<(), String> {
        let clock = &self.outside.environment.clock;
        let end = clock.now() + time;
        for _ in 0..MAX_TICKS {
            self.run()?;
            if between() {
                continue;
            } else if clock.now() >= end {
                return Ok(());
            }
            clock.advance_to(clock.next_alarm().map_or(end, |alarm| alarm.min(end)));
        }
        Err("every loop slows down: the host never comes to rest".into())
    }

    /// One of the children that a host made. An empty kind stands for any.
    pub fn child(&self, index: u8, kind: &str) -> Option<Id> {
        let (cluster, referee) = (self.outside.environment.cluster(), self.outside.referee.lock());
        let children =
            cluster.all().filter(|(id, child)| id.0.kind.starts_with(kind) && referee.made.contains_key(&child.uid));
        let children: Vec<_> = children.map(|(id, _)| id).collect();
        usize::from(index).checked_rem(children.len()).map(|index| children[index].clone())
    }

    fn disturb(&self, id: &Id) {
        let mut referee = self.outside.referee.lock();
        referee.tell(|| format!("  someone else changes {}", describe(id)));
        referee.disturbed.insert(id.clone());
    }

    pub fn meddle(&self, id: &Id, patch: Value) {
        self.disturb(id);
        self.outside.environment.cluster_mut().merge(id, "kubectl", &patch).unwrap();
    }

    pub fn edit(&self, id: &Id) {
        self.meddle(id, json!({"data": {"value": "edited"}}));
    }

    /// No list shows a child without its label. So it gets the label back, if the host has not seen to that.
    fn strip_label(&self, index: u8) -> Result<(), String> {
        self.run()?;
        let Some(id) = self.child(index, "") else { return Ok(()) };
        let label = |value: Option<&str>| self.meddle(&id, json!({"metadata": {"labels": {PLUGIN_LABEL: value}}}));
        label(None);
        self.run()?;
        if self.outside.environment.cluster().get(&id).is_some_and(|child| child.marks.hash.is_some()) {
            label(Some(PLUGIN));
        }
        Ok(())
    }

    fn replace_child(&self, index: u8, successor: impl FnOnce(Value) -> Option<Value>) {
        let Some(id) = self.child(index, "") else { return };
        self.disturb(&id);
        let mut cluster = self.outside.environment.cluster_mut();
        let (old, mut value) = (cluster.get(&id).unwrap().uid.clone(), cluster.value(&id).unwrap().clone());
        for field in ["/metadata/uid", "/metadata/resourceVersion", "/status"] {
            json::remove(&mut value, field);
        }
        cluster.delete(&id);
        let Some(value) = successor(value) else { return };
        cluster.insert(&id, value).unwrap();
        let (new, mut referee) = (cluster.get(&id).unwrap(), self.outside.referee.lock());
        if new.marks.hash.is_some() {
            let parent = referee.made[&old].clone();
            referee.made.insert(new.uid.clone(), parent);
            referee.ever_made.insert(new.uid.clone());
            referee.remade.push(new.uid.clone());
            referee.late.extend(self.hosts[0].worker.borrow().is_none().then(|| new.uid.clone()));
        }
    }

    /// The hosts are down meanwhile, and nothing that they sent is still on its way.
    fn restore(&mut self) -> Result<(), String> {
        self.outside.land();
        self.tend();
        let mut cluster = self.outside.environment.cluster_mut();
        let kept =
            |(id, object): (&Id, &Arc<Object>)| Some((id.clone(), object.clone())).filter(|_| !object.terminating);
        let is_being_deleted = cluster.all().any(|(_, object)| object.terminating);
        for (id, old) in cluster.all().filter(|_| !is_being_deleted).filter_map(kept).collect::<Vec<_>>() {
            cluster.merge(&id, "velero", &json!({"metadata": {"ownerReferences": null}, "status": null})).unwrap();
            cluster.remake(&id);
            let (new, mut referee) = (cluster.get(&id).unwrap().uid.clone(), self.outside.referee.lock());
            referee.disturbed.insert(id.clone());
            if referee.ever_made.contains(&old.uid) {
                referee.ever_made.insert(new.clone());
            }
            if old.marks.retain
                && let Some(parent) = referee.made.get(&old.uid).cloned()
            {
                referee.made.insert(new.clone(), parent);
            }
            if referee.late.contains(&old.uid) {
                referee.late.insert(new);
            }
        }
        drop(cluster);
        self.hosts.drain(..).for_each(|host| host.tasks.kill());
        (0..=u8::from(self.has_standby)).for_each(|_| self.start_host());
        self.lead()
    }

    fn delete_parent(&self, name: &str, orphan: bool) {
        let (id, mut cluster) = (parent_id(name), self.outside.environment.cluster_mut());
        let Some(parent) = cluster.get(&id).cloned().filter(|parent| !parent.terminating) else { return };
        if orphan {
            let finalizers: Vec<_> = parent.finalizers.iter().map(|name| &**name).chain(["orphan"]).collect();
            cluster.merge(&id, "kubectl", &json!({"metadata": {"finalizers": finalizers}})).unwrap();
            let referee = &mut *self.outside.referee.lock();
            referee
                .orphaned
                .extend(referee.made.iter().filter(|(_, owner)| **owner == parent.uid).map(|(child, _)| child.clone()));
            referee.orphaned.insert(parent.uid.clone());
        }
        cluster.delete(&id);
    }

    /// The kubelet and the garbage collector. Returns whether they changed anything.
    pub fn tend(&self) -> bool {
        let mut cluster = self.outside.environment.cluster_mut();
        let (revision, mut patches) = (cluster.revision(), vec![]);
        for (id, object) in cluster.all() {
            if id.0.kind == "Pod" && cluster.value(id).unwrap()["status"].is_null() {
                patches.push((id.clone(), json!({"status": healthy_status(&id.0, object, "")})));
            } else if object.has_finalizer("orphan") {
                let is_owned =
                    |id: &&Id| cluster.value(id).unwrap()["metadata"]["ownerReferences"][0]["uid"] == *object.uid;
                let dependents = cluster.all().map(|(id, _)| id).filter(is_owned);
                patches.extend(dependents.map(|id| (id.clone(), json!({"metadata": {"ownerReferences": null}}))));
                let others: Vec<_> = object.finalizers.iter().filter(|name| &***name != "orphan").collect();
                patches.push((id.clone(), json!({"metadata": {"finalizers": others}})));
            }
        }
        patches.iter().for_each(|(id, patch)| cluster.merge(id, "kube-controller-manager", patch).unwrap());
        let orphaned = patches.into_iter().filter(|(_, patch)| patch.get("status").is_none()).map(|(id, _)| id);
        orphaned.chain(cluster.collect_garbage()).for_each(|id| self.disturb(&id));
        cluster.revision() != revision
    }
}
