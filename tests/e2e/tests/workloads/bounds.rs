//! Surge and availability, checked after every change to a Pod while the host is killed again and again.

use crate::fixtures::*;
use std::collections::{BTreeMap, BTreeSet};
use windlass_e2e::*;

const REPLICAS: usize = 12;

/// A namespace's Pods at each instant, which one watch gives in order.
struct Census {
    watch: Watch,
    pods: BTreeMap<String, Value>,
    most: usize,
    fewest_ready: usize,
    most_images: usize,
}

impl Census {
    fn count(&self, counts: impl Fn(&Value) -> bool) -> usize {
        self.pods.values().filter(|pod| counts(pod)).count()
    }

    fn until(&mut self, reached: impl Fn(&Self) -> bool) {
        while !reached(self) {
            let event = self.watch.next_event();
            let pod = &event["object"];
            if event["type"] == "DELETED" {
                self.pods.remove(name_of(pod));
            } else {
                self.pods.insert(name_of(pod).into(), pod.clone());
            }
            self.most = self.most.max(self.count(is_active));
            self.fewest_ready = self.fewest_ready.min(self.count(is_ready));
            let images: BTreeSet<_> = self.pods.values().map(image_of).collect();
            self.most_images = self.most_images.max(images.len());
        }
    }

    fn until_created(&mut self, image: &str, pods: usize) {
        self.until(|census| census.count(|pod| image_of(pod) == image) >= pods);
    }

    fn until_running(&mut self, image: &str) {
        let runs = |pod: &Value| image_of(pod) == image && is_ready(pod);
        self.until(|census| census.pods.len() == REPLICAS && census.count(runs) == REPLICAS);
    }
}

/// Rolls forward, to a broken revision and back. `bounds` is the most Pods, and the fewest ready ones.
fn roll_across_kills(kind: &str, strategy: Value, bounds: (usize, usize)) -> Census {
    let (ns, mut host) = hosted("bounds", &[&kind.to_lowercase(), "replicaset"]);
    let mut census = Census { watch: ns.watch("Pod"), pods: BTreeMap::new(), most: 0, fewest_ready: 0, most_images: 0 };
    ns.create(&workload(kind, REPLICAS as i64, strategy));
    census.until_running("a");
    census.fewest_ready = REPLICAS;

    ns.patch(kind, "web", &with_image("b"));
    for created in [1, 7] {
        census.until_created("b", created);
        host.restart();
    }
    census.until_running("b");

    ns.patch(kind, "web", &with_image(BROKEN));
    // A rollout that is stuck has used all its room.
    census.until(|census| (census.count(is_active), census.count(is_ready)) == bounds);
    ns.patch(kind, "web", &with_image("a"));
    census.until_created("a", 4);
    host.restart();
    census.until_running("a");
    wait_until_running(&ns, kind, "a");
    assert_eq!((census.most, census.fewest_ready), bounds);
    census
}

#[test]
fn a_deployment_stays_within_surge_and_availability() {
    roll_across_kills("Deployment", rolling(3, 2), (REPLICAS + 3, REPLICAS - 2));
}

#[test]
fn a_deployment_with_no_surge_never_has_a_pod_too_many() {
    roll_across_kills("Deployment", rolling(0, "25%"), (REPLICAS, REPLICAS - 3));
}

#[test]
fn a_rollout_with_none_unavailable_never_has_a_pod_too_few() {
    roll_across_kills("Rollout", rolling("25%", 0), (REPLICAS + 3, REPLICAS));
}

#[test]
fn recreate_never_has_pods_of_two_revisions() {
    let seen = roll_across_kills("Deployment", json!({"strategy": {"type": "Recreate"}}), (REPLICAS, 0));
    assert_eq!(seen.most_images, 1);
}
