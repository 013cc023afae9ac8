//! The generators, one for each shape of child.

mod custom;
mod network;
mod plain;
mod workloads;

use crate::shape::Shape;
pub use custom::crds;
pub use workloads::ACCOUNTS;

pub fn all() -> Vec<Shape> {
    vec![
        workloads::deployment(),
        network::service("ClusterIP"),
        plain::config_map(),
        workloads::job(),
        network::ingress(),
        plain::role(),
        network::service("ExternalName"),
        custom::with_schema(),
        workloads::stateful_set(),
        network::service("NodePort"),
        plain::secret(),
        workloads::pod(),
        network::network_policy(),
        plain::role_binding(),
        plain::claim(),
        custom::without_schema(),
        workloads::daemon_set(),
        network::service("LoadBalancer"),
        plain::service_account(),
        workloads::cron_job(),
        network::headless_service(),
        plain::disruption_budget(),
        plain::autoscaler(),
        // Twice, for it has the most to vary.
        workloads::deployment(),
    ]
}
