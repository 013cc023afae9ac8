//! What a process uses, from Linux's /proc.

use std::fs;
use std::time::Duration;
use windlass_e2e::Cluster;

/// User and system time of all its threads, and of the children that it has waited for.
pub fn cpu_ms(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("the process runs");
    let fields = stat.rsplit_once(')').expect("the name is in brackets").1.split_whitespace();
    let ticks: f64 = fields.skip(11).take(4).map(|ticks| ticks.parse::<f64>().expect("a number")).sum();
    ticks * 1000.0 / rustix::param::clock_ticks_per_second() as f64
}

pub fn server_cpu_ms(cluster: &Cluster) -> f64 {
    cpu_ms(cluster.pid("kube-apiserver")) + cpu_ms(cluster.pid("etcd"))
}

pub fn resident_mib(pid: u32) -> f64 {
    statm_mib(pid, 1)
}

/// Without mapped code, which the kernel can drop and processes can share.
pub fn anonymous_mib(pid: u32) -> f64 {
    statm_mib(pid, 1) - statm_mib(pid, 2)
}

fn statm_mib(pid: u32, field: usize) -> f64 {
    let statm = fs::read_to_string(format!("/proc/{pid}/statm")).expect("the process runs");
    let pages: f64 = statm.split(' ').nth(field).and_then(|pages| pages.parse().ok()).expect("a number");
    pages * rustix::param::page_size() as f64 / f64::from(1 << 20)
}

pub fn open_files(pid: u32) -> f64 {
    fs::read_dir(format!("/proc/{pid}/fd")).expect("the process runs").count() as f64
}

/// So that work which trails the last status write is counted too.
pub fn wait_until_idle(pid: u32) {
    windlass_e2e::eventually("the process to go idle", || {
        let before = cpu_ms(pid);
        std::thread::sleep(Duration::from_millis(500));
        cpu_ms(pid) - before <= 10.0
    });
}
