//! One scenario's two namespaces, which are taken through the same steps.

use super::snapshot::{KINDS, Snapshot};
use crate::fixtures::*;
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant, SystemTime};
use windlass_e2e::*;

/// How long neither side must change before they are compared.
const QUIET: Duration = Duration::from_millis(300);

pub struct Pair<'a> {
    /// The built-in controllers' namespace, then the plugins'.
    sides: &'a [Namespace; 2],
    watches: Vec<Watch>,
    steps: RefCell<Vec<String>>,
    /// The clock's second when a ReplicaSet was last seen to be new.
    newest_set: Cell<u64>,
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

impl<'a> Pair<'a> {
    pub fn new(sides: &'a [Namespace; 2]) -> Self {
        let watches = sides.iter().flat_map(|ns| KINDS.map(|kind| ns.watch(kind))).collect();
        Self { sides, watches, steps: RefCell::default(), newest_set: Cell::new(0) }
    }

    /// Acts on both sides, and waits until both have settled in the same state.
    pub fn step(&self, what: &str, act: impl Fn(&Namespace)) -> &Self {
        // Sets made in the same second are ordered by name, and so by a hash that differs between the sides.
        std::thread::sleep(Duration::from_secs(self.newest_set.get() + 1).saturating_sub(since_epoch()));
        self.steps.borrow_mut().push(what.into());
        self.sides.iter().for_each(act);

        let mut last_change = Instant::now();
        eventually(&format!("{} to agree after {:?}", self.sides[0].name, self.steps.borrow()), || {
            if self.changed() {
                last_change = Instant::now();
            }
            if last_change.elapsed() < QUIET {
                return Err(Report("it is still changing".into()));
            }
            let snapshots = self.sides.each_ref().map(Snapshot::take);
            let settled = snapshots.each_ref().map(Snapshot::settled);
            let [real, ours] = snapshots.each_ref().map(Snapshot::lines);
            if settled == [true; 2] && real == ours && !self.changed() {
                return Ok(());
            }
            last_change = Instant::now();
            Err(Report(format!("settled: {settled:?}\nbuilt in:\n{}\nplugins:\n{}", real.join("\n"), ours.join("\n"))))
        });
        self
    }

    fn changed(&self) -> bool {
        let events: Vec<_> = self.watches.iter().flat_map(Watch::drain).collect();
        if events.iter().any(|event| event["type"] == "ADDED" && event["object"]["kind"] == "ReplicaSet") {
            self.newest_set.set(since_epoch().as_secs());
        }
        !events.is_empty()
    }

    pub fn create(&self, object: Value) -> &Self {
        self.step(&format!("create {}", object["kind"]), |ns| drop(ns.create(&object)))
    }

    pub fn deploy(&self, replicas: i64, spec: Value) -> &Self {
        let web = workload("Deployment", replicas, spec.clone());
        self.step(&format!("deploy {replicas} {spec}"), |ns| drop(ns.create(&web)))
    }

    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> &Self {
        self.step(&patch.to_string(), |ns| drop(ns.patch(kind, name, &patch)))
    }

    pub fn spec(&self, spec: Value) -> &Self {
        self.patch("Deployment", "web", json!({"spec": spec}))
    }

    pub fn image(&self, image: &str) -> &Self {
        self.step(&format!("image {image}"), |ns| drop(ns.patch("Deployment", "web", &with_image(image))))
    }

    pub fn scale(&self, replicas: i64) -> &Self {
        self.patch("Deployment", "web/scale", json!({"spec": {"replicas": replicas}}))
    }

    pub fn pause(&self, paused: bool) -> &Self {
        self.spec(json!({"paused": paused}))
    }

    /// Waits for a reason on one of the conditions of the Deployment `web`.
    pub fn reaches(&self, kind: &str, reason: &str) -> &Self {
        self.step(reason, |ns| drop(ns.wait_for("Deployment", "web", |web| condition(web, kind)["reason"] == reason)))
    }

    /// Checks the size of each ReplicaSet, by image, so that a scenario is known to get where it means to.
    #[track_caller]
    pub fn sizes(&self, expected: &[(&str, i64)]) -> &Self {
        let sets = self.sides[1].list("ReplicaSet");
        let mut sizes: Vec<_> = sets.iter().map(|set| (image_of(set), count(&set["spec"]["replicas"]))).collect();
        sizes.sort();
        assert_eq!(sizes, expected, "{} after {:?}", self.sides[1].name, self.steps.borrow());
        self
    }

    pub fn plugins(&self) -> &Namespace {
        &self.sides[1]
    }
}

/// Text that keeps its line breaks in a time-out's message.
struct Report(String);

impl std::fmt::Debug for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}
