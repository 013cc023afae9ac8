//! Takes several seeds' children through their rounds under one host, which shares the waits and the restarts.

use crate::admission::Admission;
use crate::child::Child;
use crate::history::{self, Moment};
use crate::kinds;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};
use windlass_e2e::stage::*;

/// Longer than the 15 s for which a failure may go unreported.
const PATIENCE: Duration = Duration::from_secs(20);
const THREADS: usize = 4;

pub struct Failure {
    pub seeds: Vec<u64>,
    pub report: String,
}

/// With no controllers, whose writes no seed could foretell.
pub fn cluster() -> Cluster {
    let cluster = Cluster::builder().start();
    for crd in kinds::crds() {
        cluster.create(&crd);
        cluster.list(crd["spec"]["names"]["kind"].as_str().unwrap());
    }
    cluster
}

pub fn run(cluster: &Cluster, seeds: &[u64]) -> Vec<Failure> {
    let ns = cluster.namespace("drift");
    let mut failures = Vec::new();
    if catch_unwind(AssertUnwindSafe(|| Run::start(&ns, seeds, &mut failures).finish())).is_err() {
        failures.push(Failure { seeds: seeds.into(), report: format!("seeds {seeds:?}: ended by the panic above") });
    }
    // A long sweep would run out of node ports.
    ns.list("Service").iter().for_each(|service| ns.delete("Service", name_of(service)));
    failures
}

struct Run<'a> {
    seeds: &'a [u64],
    stage: Stage,
    scratch: Namespace,
    admission: Admission,
    /// Those that have not failed.
    children: Vec<Child>,
    retired: Vec<Child>,
    failures: &'a mut Vec<Failure>,
}

impl<'a> Run<'a> {
    fn start(ns: &Namespace, seeds: &'a [u64], failures: &'a mut Vec<Failure>) -> Self {
        let children: Vec<_> = seeds.iter().flat_map(|&seed| history::of_seed(seed)).map(Child::new).collect();
        let scratch = ns.cluster.namespace("scratch");
        for account in kinds::ACCOUNTS.map(|name| object("ServiceAccount", name, json!({}))) {
            ns.create(&account);
            scratch.create(&account);
        }
        let kinds: BTreeSet<_> = children.iter().map(|child| child.history.kind.as_str()).collect();
        let paths: Vec<_> = kinds.iter().map(|kind| ns.path(kind)).collect();
        let resources: Vec<_> = paths.iter().filter_map(|path| path.rsplit('/').next()).collect();
        let admission = Admission::start([ns, &scratch], &resources);

        let declared = kinds.iter().filter_map(|kind| kind.rsplit_once('/'));
        let declared: Vec<_> = declared.map(|(version, kind)| json!({"apiVersion": version, "kind": kind})).collect();
        let grants = json!({"rules": [rule("*", "*", &["create", "patch", "delete"])]});
        let stage = Stage::custom(ns.clone(), &granted(puppet(json!({"children": declared})), grants), |host| host);
        Self { seeds, stage, scratch, admission, children, retired: Vec::new(), failures }
    }

    fn finish(mut self) {
        for round in 0..history::ROUNDS {
            if history::restarts_in(round) {
                self.act(round, Moment::BeforeTheKill);
                self.stage.host.kill();
                self.act(round, Moment::WhileDown);
                self.stage.host.restart();
            }
            self.act(round, Moment::WhileUp);
            self.wait_for_passes(self.children.len() as u64);
            self.judge();
        }

        self.stage.host.take_requests();
        let passes = self.stage.host.passes() + self.children.len() as u64;
        for child in &self.children {
            self.stage.patch("Show", &child.parent(), &json!({"metadata": {"annotations": {"poked": "once"}}}));
        }
        self.wait_for_passes(passes);
        self.expect_no_writes("at rest");

        self.stage.host.restart();
        self.wait_for_passes(self.children.len() as u64);
        self.expect_no_writes("after a restart");
    }

    fn wait_for_passes(&self, count: u64) {
        eventually("a pass for each parent", || self.stage.host.passes() >= count);
        self.stage.host.wait_until_at_rest();
    }

    fn act(&mut self, round: usize, moment: Moment) {
        let (ns, admission) = (&self.stage.ns, &self.admission);
        let results = in_parallel(&mut self.children, |child| child.act(ns, admission, round, moment));
        self.retire(results);
    }

    /// A host that looks at rest may still have a retry ahead.
    fn judge(&mut self) {
        let (ns, scratch) = (&self.stage.ns, &self.scratch);
        let mut results = in_parallel(&mut self.children, |child| child.judge(ns, scratch));
        let started = Instant::now();
        let mut is_last = false;
        while !is_last && results.iter().any(Result::is_err) {
            is_last = started.elapsed() > PATIENCE;
            self.stage.host.wait_until_at_rest();
            for (child, result) in self.children.iter_mut().zip(&mut results).filter(|(_, result)| result.is_err()) {
                *result = child.judge(ns, scratch);
            }
            if results.iter().all(Result::is_ok) {
                self.stage.host.wait_until_at_rest();
            }
        }
        self.retire(results);
    }

    /// The host may try again a write that the server refuses.
    fn expect_no_writes(&mut self, when: &str) {
        let mut writes = self.stage.host.take_writes();
        writes.retain(|write| !self.retired.iter().any(|child| write.name.starts_with(&child.history.prefix)));
        let mut results = Vec::new();
        for child in &self.children {
            let own = writes.extract_if(.., |write| write.name.starts_with(&child.history.prefix));
            let own = own.filter(|write| !(child.reported && write.name == child.history.name && write.code >= 400));
            let own: Vec<_> = own.map(|write| format!("{} ({})", write.summary(), write.code)).collect();
            results.push(if own.is_empty() { Ok(()) } else { Err(format!("written {when}: {own:?}")) });
        }
        self.retire(results);
        if !writes.is_empty() {
            let writes: Vec<_> = writes.iter().map(AuditedRequest::summary).collect();
            let report = format!("seeds {:?}: written {when}: {writes:?}", self.seeds);
            self.failures.push(Failure { seeds: self.seeds.into(), report });
        }
    }

    /// Reports the children that failed, and deletes their parents so that they disturb no other.
    fn retire(&mut self, results: Vec<Result<(), String>>) {
        for (child, result) in std::mem::take(&mut self.children).into_iter().zip(results) {
            let Err(fault) = result else {
                self.children.push(child);
                continue;
            };
            self.failures.push(Failure { seeds: vec![child.history.seed], report: child.report(&self.stage, &fault) });
            self.stage.delete("Show", &child.parent());
            self.retired.push(child);
        }
    }
}

fn in_parallel<T: Send>(children: &mut [Child], work: impl Fn(&mut Child) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let chunks = children.chunks_mut(children.len().div_ceil(THREADS).max(1));
        let spawned = chunks.map(|chunk| scope.spawn(|| chunk.iter_mut().map(&work).collect::<Vec<_>>()));
        spawned.collect::<Vec<_>>().into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
