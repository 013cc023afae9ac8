//! The WebApp kind.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_sdk::k8s_openapi::api::core::v1::{EnvVar, ResourceRequirements};
use windlass_sdk::k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use windlass_sdk::prelude::*;

/// A web application with a generated password, and optionally a volume, migrations and an autoscaler.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebApp {
    /// The container image of the application and of its migration.
    #[schemars(length(min = 1))]
    pub image: String,
    /// The port of the container. The Service listens on 80.
    #[serde(default = "number::<8080>")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// How many Pods start. After that the count is left to an autoscaler or to kubectl scale.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 0))]
    pub initial_replicas: i32,
    /// An HTTP path that answers once a Pod is ready. Without it, an open port is enough.
    pub readiness_path: Option<String>,
    /// More environment variables. APP_PASSWORD is always set, and comes first.
    #[serde(default)]
    pub env: Vec<EnvVar>,
    /// Requests and limits of each container.
    pub resources: Option<ResourceRequirements>,
    pub storage: Option<Storage>,
    pub migration: Option<Migration>,
    pub autoscaling: Option<Autoscaling>,
}

/// A volume that outlives the WebApp.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    pub size: Quantity,
    /// Where the application and its migration see the volume.
    #[schemars(regex(pattern = "^/"))]
    pub mount_path: String,
    /// The default is the cluster's.
    pub storage_class_name: Option<String>,
    /// Whether several nodes can mount the volume (ReadWriteMany). If not, all Pods run on one node.
    #[serde(default)]
    pub shared: bool,
}

/// A Job that must complete before the Deployment changes. It must be safe to run again.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Migration {
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// The Job fails after this long.
    #[serde(default = "number::<600>")]
    #[schemars(range(min = 1))]
    pub timeout_seconds: i32,
}

/// A HorizontalPodAutoscaler on CPU use, which needs resources.requests.cpu.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.minReplicas <= self.maxReplicas", "message": "minReplicas must not exceed maxReplicas"},
]))]
pub struct Autoscaling {
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1))]
    pub min_replicas: i32,
    pub max_replicas: i32,
    /// The average use to aim for, as a percentage of the request.
    #[serde(default = "number::<80>")]
    #[schemars(range(min = 1))]
    pub cpu_percent: i32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// How many Pods are ready.
    pub ready_replicas: i32,
    /// The Deployment's image, which trails spec.image during a migration.
    pub image: Option<String>,
}

impl CustomResource for WebApp {
    const API_VERSION: &str = "webapp.windlass.dev/v1alpha1";
    const KIND: &str = "WebApp";
    type Status = Status;

    fn crd(crd: Crd) -> Crd {
        // The name must suit a Service, and leave room for the Job's suffix in a label of 63 characters.
        let name_rule = json!({
            "rule": "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,42}[a-z0-9])?$')",
            "message": "the name must be a DNS label of at most 44 characters that starts with a letter",
        });
        crd.column("Image", "string", ".status.image")
            .column("Ready Replicas", "integer", ".status.readyReplicas")
            .ready_column()
            .edit(|crd| {
                crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
                    json!([name_rule]);
            })
    }
}

fn number<const N: i32>() -> i32 {
    N
}
