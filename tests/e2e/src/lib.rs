//! What every end-to-end suite shares: a real control plane, a real host process and real guests.
//!
//! Everything blocks, objects are [`serde_json::Value`]s, and anything unexpected panics. A suite is one
//! test binary, `tests/<suite>/main.rs`.
//!
//! ```no_run
//! use windlass_e2e::*;
//!
//! let ns = Cluster::shared().namespace("scale");
//! let host = ns.host().plugin("myapp").start();
//! ns.apply(&json!({
//!     "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
//!     "metadata": {"name": "a"}, "spec": {"image": "nginx", "replicas": 3, "port": 80},
//! }));
//! ns.wait_for("Deployment", "a-deployment", |child| child["spec"]["replicas"] == 3);
//! host.wait_until_at_rest();
//! host.take_writes();
//!
//! ns.patch("MyApp", "a", &json!({"spec": {"replicas": 0}}));
//! ns.wait_for("Deployment", "a-deployment", |child| child["spec"]["replicas"] == 0);
//! host.wait_until_at_rest();
//! assert_eq!(host.take_writes().iter().filter(|write| write.resource == "deployments").count(), 1);
//! ```
//!
//! | For | Use |
//! |---|---|
//! | A control plane | [`Cluster::shared`], one per test binary; [`Cluster::builder`] for a private one, or for a suite's own in a `LazyLock` |
//! | Objects, `kubectl` | [`Api`], which [`Cluster`] and [`Namespace`] dereference to |
//! | A host | [`Namespace::host`], confined to that namespace; [`Cluster::host`], which sees all of them |
//! | Waiting | [`eventually`], [`Api::wait_for`], [`Host::wait_until_at_rest`] |
//! | Counting requests | [`Host::take_writes`], [`Host::take_requests`], from the audit log |
//! | Faults | [`Cluster::proxy`] with [`HostBuilder::proxy`]; [`Host::kill`]; [`Cluster::restart_api_server`] |
//! | Admission | [`Webhook`] |
//! | A scripted plugin | [`stage`] |
//! | Other commands | [`windlass`], [`tool`], [`Run`] |
//!
//! The garbage collector notices a new CRD only after half a minute: call
//! [`Cluster::sync_garbage_collector`] before relying on it to delete a custom resource's children.
//!
//! The binary under test is `$WINDLASS_BIN`, or `target/debug/windlass`. `make guests` builds the guests.

mod api;
mod audit;
mod cluster;
mod command;
mod host;
mod metrics;
mod object;
mod paths;
mod process;
mod proxy;
pub mod stage;
mod wait;
mod webhook;

pub use api::{Api, ApiError, Watch, client_trusting};
pub use audit::AuditedRequest;
pub use cluster::{Cluster, ClusterBuilder, Namespace};
pub use command::{Finished, Run, assert_has, tool, windlass};
pub use host::{Host, HostBuilder};
pub use metrics::Metrics;
pub use object::{condition, has_condition, name_of, uid_of};
pub use paths::{debian_dir, debian_tool, guest, guest_in, old_operator, repository, windlass_bin};
pub use process::Process;
pub use proxy::{Fault, ProxiedRequest, Proxy, Rule};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use wait::{DEADLINE, Outcome, eventually, eventually_within};
pub use webhook::{Webhook, issue_certificate};
