//! The workload plugins, on a control plane whose own Deployment and ReplicaSet controllers are off.

mod bounds;
mod differential;
mod fixtures;
mod kubectl;
mod node_sim;
mod replicaset;
mod rollout;
mod scheduler;
