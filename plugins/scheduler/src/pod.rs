//! What a Pod asks of a Node.

use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_sdk::{
    k8s_openapi::{
        api::core::v1::{NodeSelector, Toleration},
        apimachinery::pkg::apis::meta::v1::ObjectMeta,
    },
    prelude::*,
};

use crate::resources::Amounts;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: String,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub scheduling_gates: Vec<Value>,
    pub affinity: Affinity,
    topology_spread_constraints: Vec<Value>,
    resource_claims: Vec<Value>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Resources,
    overhead: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: Rules<Option<NodeSelector>>,
    pod_affinity: Rules<Vec<Value>>,
    pod_anti_affinity: Rules<Vec<Value>>,
}

#[derive(Default, Deserialize)]
pub struct Rules<T: Default> {
    #[serde(default, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Resources,
    ports: Vec<Port>,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: u16,
    protocol: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Vec<Value>,
}

impl Resource for Pod {
    const API_VERSION: &str = "v1";
    const KIND: &str = "Pod";

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Pod {
    /// What [`requests`](Self::requests) needs, and the Node that they are taken from.
    pub const FOOTPRINT: &[&str] = &[
        "/spec/nodeName",
        "/spec/overhead",
        "/spec/resources/requests",
        "/spec/containers/*/resources/requests",
        "/spec/containers/*/ports",
        "/spec/initContainers/*/resources/requests",
        "/spec/initContainers/*/ports",
        "/spec/initContainers/*/restartPolicy",
    ];

    /// The most that the Pod needs at any one time.
    pub fn requests(&self) -> Amounts {
        let (mut running, mut peak) = (Amounts::default(), Amounts::default());
        for container in &self.spec.init_containers {
            let mut starting = running.clone();
            starting.add(&container.resources.requests);
            peak.raise_to(&starting);
            if container.restart_policy == "Always" {
                running = starting;
            }
        }
        self.spec.containers.iter().for_each(|container| running.add(&container.resources.requests));
        peak.raise_to(&running);
        peak.raise_to(&self.spec.resources.requests);
        peak.add(&self.spec.overhead);
        peak.take_pod_slot();
        let ports =
            self.spec.init_containers.iter().chain(&self.spec.containers).flat_map(|container| &container.ports);
        ports.filter(|port| port.host_port != 0).for_each(|port| peak.take_host_port(&port.protocol, port.host_port));
        peak
    }

    /// A hard constraint that this scheduler cannot check. Such a Pod is left waiting, not put where it may not run.
    pub fn unsupported(&self) -> Option<&'static str> {
        let spec = &self.spec;
        let strict = |constraint: &Value| constraint["whenUnsatisfiable"] == "DoNotSchedule";
        [
            (!spec.affinity.pod_affinity.required.is_empty(), "required pod affinity"),
            (!spec.affinity.pod_anti_affinity.required.is_empty(), "required pod anti-affinity"),
            (spec.topology_spread_constraints.iter().any(strict), "topology spread with DoNotSchedule"),
            (!spec.resource_claims.is_empty(), "resource claims"),
        ]
        .into_iter()
        .find_map(|(used, field)| used.then_some(field))
    }
}
