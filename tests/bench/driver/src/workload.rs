//! Creating and changing MyApps, and seeing when a controller has dealt with them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};
use windlass_e2e::*;

pub const GROUP: &str = "myapp.example.com";
pub const KIND: &str = "myapp.example.com/v1alpha1/MyApp";
pub const CONCURRENCY: usize = 16;
const CHANGES_PER_SECOND: u32 = 50;

pub fn myapp(group: &str, name: &str) -> Value {
    json!({
        "apiVersion": format!("{group}/v1alpha1"), "kind": "MyApp",
        "metadata": {"name": name},
        "spec": {"image": "nginx:latest", "replicas": 3, "port": 80},
    })
}

pub fn is_observed(app: &Value) -> bool {
    app["status"]["observedGeneration"] == app["metadata"]["generation"]
}

pub fn in_parallel(threads: usize, indexes: Range<usize>, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(indexes.start);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| indexes.contains(index));
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| std::iter::from_fn(take).for_each(&work));
        }
    });
}

pub fn create(ns: &Namespace, indexes: Range<usize>) {
    in_parallel(4, indexes, |index| drop(ns.create(&myapp(GROUP, &format!("app{index}")))));
}

pub fn update(ns: &Namespace, indexes: Range<usize>) {
    let patch = json!({"spec": {"image": "nginx:stable"}});
    in_parallel(4, indexes, |index| drop(ns.patch(KIND, &format!("app{index}"), &patch)));
}

pub fn scale(ns: &Namespace, indexes: Range<usize>, replicas: usize) {
    let patch = json!({"spec": {"replicas": replicas}});
    in_parallel(4, indexes, |index| drop(ns.patch(KIND, &format!("app{index}"), &patch)));
}

/// Runs `cause`, and returns its result once `count` MyApps have a new status for their current generation.
pub fn converge<T>(ns: &Namespace, count: usize, cause: impl FnOnce() -> T) -> (T, Duration) {
    let (changes, started) = (ns.watch(KIND), Instant::now());
    let result = cause();
    let mut done = HashSet::new();
    while done.len() < count {
        let event = changes.next_event();
        if is_observed(&event["object"]) {
            done.insert(name_of(&event["object"]).to_owned());
        }
    }
    (result, started.elapsed())
}

/// Returns once the controller is up and has been through every step once.
pub fn warm_up(ns: &Namespace) {
    converge(ns, 1, || ns.create(&myapp(GROUP, "warm-up")));
}

/// Fails unless the controller really did the job that it was timed on.
pub fn check_children(ns: &Namespace, apps: usize, image: &str) {
    let is_measured =
        |child: &&Value| name_of(child).starts_with("app") && child["metadata"]["ownerReferences"].is_array();
    let has_image = |child: &&Value| child["spec"]["template"]["spec"]["containers"][0]["image"] == image;
    assert_eq!(ns.list("Deployment").iter().filter(is_measured).filter(has_image).count(), apps);
    assert_eq!(ns.list("Service").iter().filter(is_measured).count(), apps);
}

/// Sorted milliseconds from sending each change to seeing it on the Deployment.
///
/// Changes go out on a fixed schedule however slow the answers are. One that a later change overtook
/// counts as done when that one is.
pub fn latencies_ms(ns: &Namespace, apps: usize, changes: usize) -> Vec<f64> {
    const FIRST_REPLICAS: usize = 100;
    let (deployments, started) = (ns.watch("Deployment"), Instant::now());
    let due = |change: usize| started + Duration::from_secs(change as u64) / CHANGES_PER_SECOND;
    let mut latencies = vec![None; changes];
    thread::scope(|scope| {
        // Each MyApp has one sender, so that its changes arrive in order.
        for app in 0..apps {
            scope.spawn(move || {
                for change in (app..changes).step_by(apps) {
                    thread::sleep(due(change).saturating_duration_since(Instant::now()));
                    ns.patch(KIND, &format!("app{app}"), &json!({"spec": {"replicas": FIRST_REPLICAS + change}}));
                }
            });
        }
        while latencies.contains(&None) {
            let (event, now) = (deployments.next_event(), Instant::now());
            let replicas = event["object"]["spec"]["replicas"].as_u64().unwrap_or_default() as usize;
            let Some(latest) = replicas.checked_sub(FIRST_REPLICAS) else { continue };
            for change in (latest % apps..=latest).step_by(apps) {
                latencies[change].get_or_insert((now - due(change)).as_secs_f64() * 1000.0);
            }
        }
    });
    let mut latencies: Vec<f64> = latencies.into_iter().flatten().collect();
    latencies.sort_by(f64::total_cmp);
    latencies
}

pub fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

/// Every write to these resources that the API server has answered, refused ones included.
pub fn writes(cluster: &Cluster) -> f64 {
    requests(cluster, &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
}

pub fn reads(cluster: &Cluster) -> f64 {
    requests(cluster, &["GET", "LIST"])
}

fn requests(cluster: &Cluster, verbs: &[&str]) -> f64 {
    let metrics = Metrics(cluster.kubectl(&["get", "--raw", "/metrics"]));
    let count = |resource| {
        let of = |verb: &&str| metrics.sum("apiserver_request_total", &[("resource", resource), ("verb", verb)]);
        verbs.iter().map(of).sum::<f64>()
    };
    ["myapps", "deployments", "services", "events"].map(count).iter().sum()
}

/// Empties the namespace of these kinds, so that no trial carries the weight of earlier ones.
pub fn clear(ns: &Namespace, kinds: &[&str]) {
    let at_once = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
    for kind in kinds {
        // The server gives up on a large collection after a minute, having deleted part of it.
        eventually_within(Duration::from_secs(1200), &format!("every {kind} to go"), || {
            ns.request("DELETE", &ns.path(kind), Some(("application/json", &at_once))).is_ok()
                && ns.list(kind).is_empty()
        });
    }
}

pub fn clear_myapps(ns: &Namespace) {
    clear(ns, &[KIND, "Deployment", "Service"]);
}

/// MyApp with a custom section added, whose name is eight digits.
pub fn variant(number: u32) -> Vec<u8> {
    let wasm = std::fs::read(guest("myapp")).expect("the guest is built");
    [&wasm[..], &[0, 9, 8], format!("{number:08}").as_bytes()].concat()
}
