//! Histories of one database: members that roll, a migration that runs once, a guarded password and a last backup.

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::{collections::HashMap, pin::pin, sync::Arc};
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    k8s::{
        health::Health,
        json,
        key::Key,
        kind::{Kind, KindName},
        object::Object,
    },
    pass::{jobs, reconciler::Program, status::Verdict},
    simulation::{
        cluster::{Cluster, Id, Record},
        environment::Environment,
        fault::RequestFault,
        readiness::healthy_status,
        saboteur::{Fault, Sabotage, Saboteur},
        stepper::Stepper,
    },
    spec::{
        call::{Call, Called, Component},
        contract::{Ask, Child, Phase, Response, Update},
        manifest::Manifest,
    },
};

const MEMBERS: [&str; 3] = ["m0", "m1", "m2"];
/// No member comes up with this image.
const BROKEN: &str = "3";
const STEPS: usize = 40;

fn id(name: &str) -> Id {
    let (api_version, kind) = match name {
        "db" => ("example.com/v1", "Database"),
        "password" => ("v1", "Secret"),
        "data" => ("v1", "ConfigMap"),
        "migrate" | "backup" => ("batch/v1", "Job"),
        _ => ("v1", "Pod"),
    };
    (KindName::new(api_version, kind), Key::new("home", name))
}

fn image(object: &Object) -> String {
    let spec = object.tree_at("spec");
    json::text(&spec.pointer("/template/spec").unwrap_or(&spec)["containers"][0]["image"]).into()
}

struct Guest;

impl Component for Guest {
    fn digest(&self) -> &str {
        "database"
    }

    fn reconcile(&self, call: Call) -> BoxFuture<'_, Called> {
        Box::pin(async move {
            let child = |name: &str, mut object: Value, update, wave, options: Value| {
                let KindName { api_version, kind } = id(name).0;
                json::overlay(
                    &mut object,
                    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
                );
                let (object, options) = (object.to_string(), Some(options.to_string()));
                Child { object, update, wave, retain: false, yielded: vec![], options }
            };
            let pod = |image: &Value| json!({"spec": {"containers": [{"name": "main", "image": image}]}});
            let job = |image: &Value| json!({"spec": {"ttlSecondsAfterFinished": 0, "template": pod(image)}});
            let spec = json::raw::tree_at(&call.request.parent, "spec");
            let secrets = call.cluster.ask(&Ask::Children { api_version: "v1".into(), kind: "Secret".into() }).await;
            let stored = secrets.unwrap_or_default().first().map(|secret| json::raw::tree_at(secret, "data"));
            let password = stored.unwrap_or_else(|| json!({"password": hex::encode(&call.seed[..8])}));
            let mut children = vec![
                child("password", json!({"data": password}), Update::Apply, 0, json!({"guards": ["ConfigMap/data"]})),
                child("data", json!({"data": password}), Update::Apply, 0, json!({})),
                child("migrate", job(&spec["migration"]), Update::Apply, 2, json!({"runOnce": true})),
            ];
            let rolling = json!({"rolling": {"group": "members"}});
            children.extend(MEMBERS.map(|name| child(name, pod(&spec["image"]), Update::Recreate, 1, rolling.clone())));
            if call.request.phase == Phase::Deleting {
                children = vec![child("backup", job(&json!("1")), Update::Apply, 0, json!({"duringTeardown": true}))];
            }
            let result = Ok(Response { children: Some(children), ..Response::default() });
            Called::new(result)
        })
    }
}

struct World {
    environment: Arc<Environment>,
    stepper: Stepper,
    /// By name, the image that each child last had.
    images: HashMap<String, String>,
    /// The members that have been healthy with that image.
    proven: Vec<String>,
    is_migrated: bool,
    /// The host has deleted the last migration, and has made no other yet.
    is_replaced: bool,
    is_backed_up: bool,
    story: Vec<String>,
}

fn is_healthy(cluster: &Cluster, name: &str) -> bool {
    cluster.get(&id(name)).is_some_and(|child| Health::of(&id(name).0, child) == Health::Healthy)
}

impl World {
    fn new() -> Self {
        let kind = |name| json!({"apiVersion": id(name).0.api_version, "kind": id(name).0.kind});
        let controller = json!({
            "name": "main", "parent": kind("db"), "children": (["password", "data", "migrate", "m0"].map(kind)),
            "status": "managed", "finalizer": true,
        });
        let manifest =
            Manifest::parse(&json!({"name": "db", "version": "1", "controllers": [controller]}).to_string()).unwrap();
        let kinds = manifest.kinds().into_iter().map(|name| (name.clone(), Kind::assume(&name, &[]).into())).collect();
        let access = PluginAccess { plugin: "db".into(), ..PluginAccess::default() };
        let controller = ResolvedController::new(&access, &manifest.controllers[0], &[], &kinds).unwrap();
        let environment = Environment::new(Cluster::new(Default::default(), 1_800_000_000_000));
        let parent = json!({"metadata": {}, "spec": {"image": "0", "migration": "0"}});
        environment.cluster_mut().insert(&id("db"), parent).ok().unwrap();
        let program = Program::new(Arc::new(Guest), "{}".into(), Default::default());
        let stepper = Stepper::start(environment.clone(), vec![controller], &program).now_or_never().unwrap();
        let (images, proven, is_migrated, is_replaced, is_backed_up, story) = Default::default();
        Self { environment, stepper, images, proven, is_migrated, is_replaced, is_backed_up, story }
    }

    fn spec(&self, field: &str) -> String {
        json::text(self.environment.cluster().value(&id("db")).map_or(&Value::Null, |db| &db["spec"][field])).into()
    }

    fn restart(&mut self) {
        self.stepper = self.stepper.restarted().now_or_never().unwrap();
    }

    /// Returns how many writes it made.
    fn pass(&mut self, fault: Option<(Fault, usize)>) -> usize {
        self.environment.catch_up();
        self.environment.clock.change_seed();
        let saboteur = Saboteur::new(self.environment.clone());
        *saboteur.state.lock() = Sabotage { planned: fault, ..Sabotage::default() };
        let before: HashMap<_, _> =
            self.environment.cluster().all().map(|(id, one)| (id.clone(), one.clone())).collect();
        let log = pin!(self.stepper.pass(&self.stepper.workers[0], &id("db").1, &saboteur)).now_or_never();
        let sent = std::mem::take(&mut saboteur.state.lock().sent);
        self.story.push(format!("  pass: {:?}", sent.iter().map(ToString::to_string).collect::<Vec<_>>()));
        let environment = self.environment.clone();
        let cluster = environment.cluster();
        for id in sent.iter().map(|sent| &sent.id) {
            let (before, after) = (before.get(id).cloned(), cluster.get(id).cloned());
            let method = windlass_core::api::request::Method::Apply;
            self.judge(&cluster, &Record { method, subresource: None, id: id.clone(), before, after });
        }
        if log.as_ref().is_some_and(|log| log.verdict == Some(Verdict::Ready)) {
            let is_right = |name: &&str| is_healthy(&cluster, name) && self.images[*name] == self.spec("image");
            assert!(MEMBERS.iter().all(is_right), "Ready, and a member is not");
            assert!(self.is_migrated && self.images["migrate"] == self.spec("migration"), "Ready with no migration");
        }
        drop(cluster);
        if log.is_none() {
            self.restart();
        }
        sent.len()
    }

    fn judge(&mut self, cluster: &Cluster, Record { id: (_, key), before, after, .. }: &Record) {
        let name = &*key.name;
        let value = |name| cluster.value(&id(name)).map(|object| object["data"].clone());
        match (name, before, after) {
            ("password", None, Some(_)) => assert!(value("data").is_none(), "a password was made anew"),
            ("data", _, Some(after)) if before.as_ref().is_none_or(|before| before.version != after.version) => {
                assert_eq!(value("data"), value("password"), "the data has another password");
            }
            ("migrate", None, Some(job)) if self.images.get("run") != Some(&job.uid.to_string()) => {
                let is_repeat = self.images.insert(name.into(), image(job)) == Some(image(job));
                assert!(std::mem::take(&mut self.is_replaced) || !is_repeat, "a migration runs twice");
                self.images.insert("run".into(), job.uid.to_string());
                self.is_migrated = false;
            }
            // One that is replaced may be asked for again.
            ("migrate", Some(_), None) => self.is_replaced = true,
            ("backup", ..) => {}
            (_, Some(_), None) if cluster.get(&id("db")).is_none_or(|db| db.terminating) => {
                assert!(self.is_backed_up, "{name} went before the backup was done");
            }
            (_, Some(member), None) if Health::of(&id(name).0, member) == Health::Healthy => {
                let is_down = |other: &&str| *other != name && !is_healthy(cluster, other);
                assert!(!MEMBERS.iter().any(is_down), "two members are down");
            }
            (_, None, Some(member)) if MEMBERS.contains(&name) => {
                let (image, was_proven) = (image(member), self.proven.contains(&name.into()));
                let is_changed = self.images.insert(name.into(), image.clone()).is_some_and(|last| last != image);
                let mut earlier = MEMBERS.iter().take_while(|other| **other != name);
                let spreads =
                    is_changed && was_proven && image == BROKEN && earlier.any(|other| self.images[*other] == BROKEN);
                assert!(!spreads, "a broken image spread to {name}");
                self.proven.retain(|one| !is_changed || one != name);
            }
            _ => {}
        }
    }

    /// Plays the kubelet, and for a Job the TTL controller too. Returns whether anything changed.
    fn run(&mut self, name: &str) -> bool {
        let (environment, id) = (self.environment.clone(), id(name));
        let mut cluster = environment.cluster_mut();
        let Some(child) = cluster.get(&id).cloned().filter(|child| image(child) != BROKEN || id.0.kind == "Job") else {
            return false;
        };
        let revision = cluster.revision();
        if jobs::state_of(&child) == jobs::State::Complete && child.json().contains("ttlSecondsAfterFinished") {
            cluster.delete(&id);
        } else {
            let status = healthy_status(&id.0, &child, "2027-01-01T00:00:00Z");
            cluster.merge(&id, "kubelet", &json!({"status": status})).ok().unwrap();
        }
        self.is_migrated |= name == "migrate";
        self.is_backed_up |= name == "backup";
        cluster.revision() != revision
    }

    fn settle(&mut self) {
        for _ in 0..100 {
            let ran = MEMBERS.iter().chain(&["migrate", "backup"]).filter(|name| self.run(name)).count();
            if self.pass(None) + ran == 0 {
                for name in MEMBERS.iter().filter(|name| is_healthy(&self.environment.cluster(), name)) {
                    self.proven.push(name.to_string());
                }
                return;
            }
        }
        panic!("it never comes to rest");
    }

    fn edit(&mut self, field: &str, value: u8) {
        self.story.push(format!("{field}: {value}"));
        self.environment
            .cluster_mut()
            .merge(&id("db"), "user", &json!({"spec": {field: value.to_string()}}))
            .ok()
            .unwrap();
    }

    fn delete(&mut self, name: &str) {
        self.story.push(format!("delete {name}"));
        self.environment.cluster_mut().delete(&id(name));
    }

    /// As by `kubectl replace`, while a host is running.
    fn replace(&mut self) {
        self.pass(None);
        self.story.push("replace db".into());
        let patch = json!({"metadata": {"annotations": null}});
        self.environment.cluster_mut().merge(&id("db"), "user", &patch).ok().unwrap();
        self.pass(None);
    }

    fn faulty_pass(&mut self, [fault, at]: [usize; 2]) {
        let faults: Vec<_> =
            RequestFault::ALL.map(Fault::Request).into_iter().chain([Fault::CrashBefore, Fault::CrashAfter]).collect();
        self.story.push(format!("at write {}, {}", at % 3, faults[fault % faults.len()]));
        self.pass(Some((faults[fault % faults.len()], at % 3)));
    }

    fn play(&mut self, seed: u64) {
        let dice = |step: usize| Sha256::digest(format!("{seed} {step}")).map(usize::from);
        for dice in (0..STEPS).map(dice) {
            let member = MEMBERS[dice[1] % MEMBERS.len()];
            match dice[0] % 24 {
                0..3 => self.edit("image", (dice[1] % 4) as u8),
                3 => self.edit("migration", (dice[1] % 3) as u8),
                4 => self.delete(member),
                5 if dice[1] < 32 => self.delete("password"),
                5 => self.restart(),
                6..8 => self.settle(),
                8..12 => drop((self.story.push(format!("run {member}")), self.run(member))),
                12..14 => drop((self.story.push("run migrate".into()), self.run("migrate"))),
                14..19 => self.faulty_pass([dice[1], dice[2]]),
                19 if dice[1] < 128 => self.replace(),
                _ => drop(self.pass(None)),
            }
        }
        self.edit("image", 4);
        // One that was deleted half-way, for a content that then went again, waits for a person.
        if self.is_replaced && !self.is_migrated {
            self.edit("migration", 3);
        }
        self.settle();
        let ready = crate::referee::ready_condition(self.environment.cluster().value(&id("db")).unwrap()).clone();
        let has_password = self.environment.cluster().get(&id("password")).is_some();
        assert_eq!(ready["reason"], if has_password { "Reconciled" } else { "SecretLost" }, "{ready}");
        self.restart();
        assert_eq!(self.pass(None), 0, "a restart writes");

        self.delete("db");
        for dice in (STEPS..STEPS + 4).map(dice) {
            self.faulty_pass([dice[1], dice[2]]);
            self.run(if dice[0] % 2 == 0 { "backup" } else { "m0" });
        }
        self.settle();
        assert!(self.is_backed_up && self.environment.cluster().get(&id("db")).is_none(), "the teardown did not end");
    }
}

/// One for every twenty of the other histories, since each is that much longer.
#[test]
fn every_history_of_a_database_keeps_the_rules_of_its_options() {
    for seed in crate::seeds().filter(|seed| seed % 20 == 0) {
        let mut world = World::new();
        let played = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.play(seed)));
        assert!(played.is_ok(), "{}\nSEEDS={seed}..{}", world.story.join("\n"), seed + 1);
    }
}
