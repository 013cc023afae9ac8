//! Keeps its own record of who made what and what each host was told, and holds every write against the promises.

use crate::plugin::{Build, PARENTS, Wish, is_worker};
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};
use windlass_core::{
    api::request::Method,
    k8s::{
        health::{Health, condition},
        json,
        key::Key,
        object::Object,
    },
    runtime::Instant,
    simulation::cluster::{Cluster, Id, Record, describe},
    spec::contract::{Phase, Update},
};

/// The annotation that another writer sets.
pub const FOREIGN: &str = "example.com/theirs";

/// What a host's last call for a parent was shown, and asked for.
pub struct Intent {
    pub uid: Box<str>,
    pub generation: i64,
    pub phase: Phase,
    pub build: Build,
    /// `None` keeps all children as they are.
    pub wishes: Option<Vec<Wish>>,
    pub workers: usize,
    pub kept: Vec<Id>,
    pub was_refused: bool,
}

#[derive(Default)]
pub struct Referee {
    pub broken: Option<String>,
    pub story: Option<Vec<String>>,
    /// How many writes have reached the cluster.
    pub writes: usize,
    /// By UID: children that a host made, with the UID of the parent that they were made for.
    pub made: HashMap<Box<str>, Box<str>>,
    /// The same, and those that a host has let go.
    pub ever_made: HashSet<Box<str>>,
    /// Objects that were changed behind the hosts' backs, since they last caught up.
    pub disturbed: HashSet<Id>,
    /// The UIDs of objects that a late write made or changed. No host can be blamed for those.
    pub late: HashSet<Box<str>>,
    /// The UIDs of children that someone made again. A host that was not yet listening may take one for gone.
    pub remade: Vec<Box<str>>,
    /// The UIDs of parents that were deleted with `--cascade=orphan`, and of the children that they had by then.
    pub orphaned: HashSet<Box<str>>,
    /// Builds that have passed the gate, approved or not, since all memory of the plugin was last lost.
    pub cleared: HashSet<Build>,
    pub has_lost_record: bool,
    /// By the parent's UID, the reasons of its warning Events.
    pub warnings: HashSet<(Box<str>, String)>,
    /// By parent: since when every pass has had a write refused.
    pub refused_since: HashMap<&'static str, Instant>,
    pub intents: HashMap<(usize, &'static str), Intent>,
    /// By the parent's UID, the latest generation that a host has acted on.
    acted_on: HashMap<Box<str>, i64>,
}

pub fn parent_of(key: &Key) -> Option<&'static str> {
    PARENTS.into_iter().find(|parent| key.name.starts_with(parent))
}

pub fn is_as_wished(cluster: &Cluster, wish: &Wish) -> bool {
    cluster.value(&wish.id).is_some_and(|value| json::contains(value, &wish.content))
}

pub fn check(holds: bool, why: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why()) }
}

impl Referee {
    pub fn tell(&mut self, line: impl FnOnce() -> String) {
        if let Some(story) = &mut self.story {
            story.push(line());
        }
    }

    pub fn note_call(&mut self, host: usize, parent: &str, intent: Intent) {
        let Intent { build, phase, generation, .. } = intent;
        self.tell(|| format!("  host {host}: calls {build:?} for {parent}, generation {generation}, {phase:?}"));
        if !self.cleared.contains(&build) {
            self.broken.get_or_insert(format!("no wrong delete: {build:?} serves, and has not passed the gate"));
        }
        let parent = parent_of(&Key::new("", parent)).unwrap();
        if self.intents.insert((host, parent), intent).is_none_or(|last| !last.was_refused) {
            self.refused_since.remove(parent);
        }
    }

    pub fn note_refusal(&mut self, host: usize, child: &Key, now: Instant) {
        if let Some((parent, intent)) =
            parent_of(child).and_then(|name| Some((name, self.intents.get_mut(&(host, name))?)))
        {
            intent.was_refused = true;
            self.refused_since.entry(parent).or_insert(now);
        }
    }

    /// Takes the cluster's journal. With no host, the write was a late one.
    pub fn judge(&mut self, host: Option<usize>, cluster: &mut Cluster) {
        for record in std::mem::take(&mut cluster.journal) {
            self.writes += 1;
            let Record { method, subresource, id, after, .. } = &record;
            self.tell(|| {
                let result = after.as_ref().map_or("gone".into(), |after| after.json());
                format!("  host {host:?}: {method:?} {} {subresource:?} -> {result}", describe(id))
            });
            if let Err(broken) = self.judge_write(host, cluster, &record) {
                self.broken.get_or_insert(broken);
            }
        }
    }

    fn judge_write(&mut self, host: Option<usize>, cluster: &Cluster, record: &Record) -> Result<(), String> {
        let Record { method, subresource, id, before, after } = record;
        if host.is_none() {
            self.disturbed.insert(id.clone());
            self.late.extend(after.iter().map(|after| after.uid.clone()));
        }
        // An anchor has no parent's name.
        let Some(parent) = parent_of(&id.1) else { return Ok(()) };
        if let Some((before, after)) = before.as_ref().zip(after.as_ref()) {
            let count = |object: &Object| object.json().matches(FOREIGN).count();
            check(count(after) >= count(before), || {
                format!("only our fields: {} lost another writer's", describe(id))
            })?;
        }
        let intent = host.and_then(|host| self.intents.get(&(host, parent)));
        if !id.0.is_built_in() {
            let says_ready = |parent: &Value| ready_condition(parent)["status"] == "True";
            return match intent.filter(|_| subresource.is_some() && cluster.value(id).is_some_and(says_ready)) {
                Some(intent) => self.judge_ready(cluster, parent, after.as_ref().unwrap(), intent),
                None => Ok(()),
            };
        }
        if let Some(before) = before {
            let promise = if *method == Method::Delete { "no wrong delete" } else { "only our fields" };
            let is_taken_back = *method == Method::MergePatch && self.ever_made.contains(&before.uid);
            check(self.made.contains_key(&before.uid) || is_taken_back, || {
                format!("{promise}: {} is a stranger's", describe(id))
            })?;
            let password = |object: &Object| object.tree_at("data.password");
            let is_same = !id.0.is_secret() || after.as_ref().is_none_or(|after| password(after) == password(before));
            check(is_same, || format!("a way back: the password in {} changed", describe(id)))?;
        }
        if let Some(after) = after {
            let owner = json::text(&cluster.value(id).unwrap()["metadata"]["annotations"]["windlass.dev/owner"]);
            self.ever_made.insert(after.uid.clone());
            if self.made.get(&after.uid).is_none_or(|parent_uid| !owner.ends_with(&**parent_uid)) {
                self.orphaned.remove(&after.uid);
            }
            match owner.rsplit_once('/') {
                Some((_, parent_uid)) => self.made.insert(after.uid.clone(), parent_uid.into()),
                None => self.made.remove(&after.uid),
            };
        }
        let Some(intent) = intent.filter(|_| *method != Method::MergePatch) else { return Ok(()) };
        let latest = self.acted_on.entry(intent.uid.clone()).or_default();
        *latest = intent.generation.max(*latest);
        check(*latest == intent.generation, || {
            format!("no wrong delete: {} is written for an older spec than before", describe(id))
        })?;
        match (before, after) {
            (Some(before), None) => self.judge_delete(cluster, id, before, intent),
            (None, Some(_)) if is_worker(id) => {
                let is_known = |(id, worker): (&Id, &Arc<Object>)| {
                    is_worker(id) && self.made.get(&worker.uid) == Some(&intent.uid) && !self.disturbed.contains(id)
                };
                let workers = cluster.all().filter(|one| is_known(*one)).count();
                check(workers <= intent.workers, || format!("every loop slows down: {} is one too many", describe(id)))
            }
            _ => Ok(()),
        }
    }

    fn judge_delete(&self, cluster: &Cluster, id: &Id, child: &Object, intent: &Intent) -> Result<(), String> {
        let wrong = |why: &str| format!("no wrong delete: {} {why}", describe(id));
        check(self.made[&child.uid] == intent.uid, || wrong("was made for another parent"))?;
        check(!child.marks.retain, || wrong("is retained"))?;
        // An uninstall with no code calls nobody, and still does the garbage collector's work beyond the namespace.
        let is_parent_going = cluster.all().any(|(_, parent)| parent.uid == intent.uid && parent.terminating);
        if is_parent_going && child.controller.is_none() && !self.orphaned.contains(&child.uid) {
            return Ok(());
        }
        let Some(wishes) = &intent.wishes else {
            check(!self.orphaned.contains(&child.uid), || wrong("was orphaned"))?;
            return check(intent.phase == Phase::Deleting && child.controller.is_none(), || wrong("was to be kept"));
        };
        if let Some(wish) = wishes.iter().find(|wish| wish.id == *id) {
            return check(wish.update == Update::Recreate && !json::contains(&child.value(), &wish.content), || {
                wrong("is wanted")
            });
        }
        check(!intent.kept.contains(id), || wrong("is wanted"))?;
        let missing = wishes.iter().find(|wish| cluster.get(&wish.id).is_none() && !self.disturbed.contains(&wish.id));
        missing.map_or(Ok(()), |wish| Err(wrong(&format!("went while {} is missing", describe(&wish.id)))))
    }

    fn judge_ready(&self, cluster: &Cluster, name: &str, parent: &Object, intent: &Intent) -> Result<(), String> {
        let observed = parent.tree_at("status.observedGeneration");
        // Pausing leaves Ready as it was.
        if parent.marks.paused {
            return Ok(());
        }
        check(parent.uid == intent.uid && observed == intent.generation, || {
            format!("ready means right: {name} was not seen")
        })?;
        for wish in intent.wishes.iter().flatten().filter(|wish| !self.disturbed.contains(&wish.id)) {
            let is_healthy =
                cluster.get(&wish.id).is_some_and(|child| Health::of(&wish.id.0, child) == Health::Healthy);
            let why = || format!("ready means right: {name} is Ready, and {} is not as asked", describe(&wish.id));
            check(is_healthy && is_as_wished(cluster, wish), why)?;
        }
        Ok(())
    }
}

pub fn ready_condition(parent: &Value) -> &Value {
    condition(&parent["status"], "Ready").unwrap_or(&Value::Null)
}
