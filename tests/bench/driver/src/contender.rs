//! The four MyApp controllers, each with 16 passes at once and no client-side rate limit.

use std::fmt;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use windlass_e2e::{Host, Metrics, Namespace, Process, repository};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Contender {
    Windlass,
    ControllerRuntime,
    KubeRs,
    Kopf,
}

impl fmt::Display for Contender {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(clap::ValueEnum::to_possible_value(self).expect("none is skipped").get_name())
    }
}

/// A program that `make bench` built beside this one.
pub fn sibling(name: &str) -> PathBuf {
    std::env::current_exe().expect("this program has a path").with_file_name(name)
}

pub enum Running {
    Host(Box<Host>),
    Peer { process: Process, metrics: Option<SocketAddr> },
}

impl Contender {
    pub const ALL: [Self; 4] = [Self::Windlass, Self::ControllerRuntime, Self::KubeRs, Self::Kopf];

    /// Returns without waiting for it to be ready.
    pub fn spawn(self, ns: &Namespace) -> Running {
        match self {
            Self::Windlass => Running::Host(Box::new(ns.host().state_namespace("default").plugin("myapp").spawn())),
            Self::ControllerRuntime => controller_runtime(ns, crate::workload::GROUP, Some(free_address())),
            Self::KubeRs => peer(ns, Command::new(sibling("peer-kube-rs")).arg(&ns.name), None),
            Self::Kopf => {
                let mut kopf = Command::new(sibling("../venv/bin/kopf"));
                kopf.args(["run", "--quiet", "--namespace", &ns.name]);
                peer(ns, kopf.arg(repository().join("tests/bench/peers/kopf/myapp.py")), None)
            }
        }
    }
}

pub fn controller_runtime(ns: &Namespace, group: &str, metrics: Option<SocketAddr>) -> Running {
    let address = metrics.map_or("127.0.0.1:0".into(), |address| address.to_string());
    let mut command = Command::new(sibling("../controller-runtime"));
    command.args(["--namespace", &ns.name, "--group", group, "--metrics-addr", &address]);
    peer(ns, &mut command, metrics)
}

pub fn task_controller(ns: &Namespace) -> Running {
    peer(ns, Command::new(sibling("../controller-runtime")).args(["--namespace", &ns.name, "--tasks"]), None)
}

pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").and_then(|probe| probe.local_addr()).expect("a free port")
}

pub fn passes_at(metrics: SocketAddr) -> Option<u64> {
    let (mut server, mut text) = (TcpStream::connect(metrics).ok()?, String::new());
    server.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").and_then(|()| server.read_to_string(&mut text)).ok()?;
    Some(Metrics(text).sum("controller_runtime_reconcile_total", &[]) as u64)
}

/// It keeps its cache of discovery beside the chart.
pub fn helm_operator(ns: &Namespace, api_version: &str, kind: &str, chart: &Path) -> Running {
    let mut command = Command::new(sibling("../helm-operator"));
    command.args(["--namespace", &ns.name, "--api-version", api_version, "--kind", kind, "--chart"]).arg(chart);
    peer(ns, command.current_dir(chart.join("..")), None)
}

fn peer(ns: &Namespace, command: &mut Command, metrics: Option<SocketAddr>) -> Running {
    // A clean environment leaves it no other cluster, proxy or runtime setting to find.
    Running::Peer { process: Process::spawn(command.env_clear().env("KUBECONFIG", ns.kubeconfig())), metrics }
}

impl Running {
    pub fn pid(&self) -> u32 {
        match self {
            Self::Host(host) => host.process().id(),
            Self::Peer { process, .. } => process.id(),
        }
    }

    /// Passes ended since it started, for those that serve metrics.
    pub fn passes(&self) -> Option<u64> {
        match self {
            Self::Host(host) => Some(host.passes()),
            Self::Peer { metrics, .. } => passes_at((*metrics)?),
        }
    }
}
