//! One file for each measure.

mod admission;
mod call;
mod charts;
mod console;
mod converge;
mod cost;
mod density;
mod edit;
pub mod fanout;
mod large;
mod latency;
mod replicas;
mod rollout;
mod soak;
mod tasks;

use crate::Options;
use crate::contender::Contender;
use crate::results::Results;
use std::sync::OnceLock;
use windlass_e2e::{Cluster, ClusterBuilder};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Measure {
    /// CPU and writes per created and updated MyApp, and memory at 1,000
    Cost,
    /// Time to work off a backlog of 2,000
    Converge,
    /// From a change to the child's write, at 50 changes a second
    Latency,
    /// The same, beside a plugin that always runs to its time limit
    Neighbour,
    /// Memory, growth and a restart at 10,000
    Large,
    /// Growth from 10,000 to 100,000, in one round
    Huge,
    /// CPU per Task for the `cron` plugin in Go
    Tasks,
    /// CPU for one change that 1,000 parents read among 1,000 objects
    Fanout,
    /// From saving a Go or Python file to its first pass
    Edit,
    /// `status` and the console at 10,000, and what an open console costs the passes
    Console,
    /// Memory of 50 plugins, and of 50 controller processes
    Density,
    /// Memory of 20 imported charts, and of 20 Helm operators; the time to render
    Charts,
    /// A call in a fresh sandbox, and the same logic run natively
    Call,
    /// From an AdmissionReview of a Task to its answer
    Admission,
    /// A rolling update of 1,000 Pods
    Rollout,
    /// The share of three shards, and the time to take over
    Replicas,
    /// Ten minutes of churn and hot swaps
    Soak,
}

impl Measure {
    pub fn run(self, bench: &Bench) -> Results {
        let mut results = Results::default();
        let run = match self {
            Self::Cost => cost::run,
            Self::Converge => converge::run,
            Self::Latency => latency::run,
            Self::Neighbour => latency::run_beside_a_runaway,
            Self::Large => large::run,
            Self::Huge => large::run_huge,
            Self::Tasks => tasks::run,
            Self::Fanout => fanout::run,
            Self::Edit => edit::run,
            Self::Console => console::run,
            Self::Density => density::run,
            Self::Charts => charts::run,
            Self::Call => call::run,
            Self::Admission => admission::run,
            Self::Rollout => rollout::run,
            Self::Replicas => replicas::run,
            Self::Soak => soak::run,
        };
        eprintln!("{self:?}");
        run(bench, &mut results);
        results
    }
}

/// No built-in controller runs unless a measure starts it. Every contender uses the CRD that Windlass installs.
fn start(cluster: ClusterBuilder) -> Cluster {
    let cluster = cluster
        .without_audit()
        .with_current_etcd()
        .api_server_arg("--delete-collection-workers=8")
        .controller_manager_arg("--kube-api-qps=100000")
        .controller_manager_arg("--kube-api-burst=100000")
        .start();
    drop(cluster.host().state_namespace("default").plugin("myapp").start());
    cluster
}

pub struct Bench<'a> {
    options: &'a Options,
    cluster: OnceLock<Cluster>,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, cluster: OnceLock::new() }
    }

    fn cluster(&self) -> &Cluster {
        self.cluster.get_or_init(|| start(Cluster::builder()))
    }

    fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.options.scale).round() as usize).max(1)
    }

    fn contenders(&self, entered: &[Contender]) -> Vec<Contender> {
        let only = &self.options.only;
        entered.iter().copied().filter(|contender| only.is_empty() || only.contains(contender)).collect()
    }

    /// Every subject once a round, each round starting with the next one.
    fn interleave<T: Clone + std::fmt::Display>(&self, subjects: Vec<T>) -> impl Iterator<Item = T> {
        (0..self.options.rounds as usize).flat_map(move |round| {
            let order: Vec<_> = subjects.iter().cycle().skip(round).take(subjects.len()).cloned().collect();
            order.into_iter().inspect(move |subject| eprintln!("  round {}: {subject}", round + 1))
        })
    }
}
