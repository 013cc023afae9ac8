//! Runs a container image as a Deployment behind a Service.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_sdk::k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use windlass_sdk::prelude::*;

/// A container image that runs behind a Service.
#[derive(Deserialize, JsonSchema)]
struct MyApp {
    /// The container image.
    #[schemars(length(min = 1))]
    image: String,
    /// How many Pods run.
    #[schemars(range(min = 0))]
    replicas: i32,
    /// The port of the container and of the Service.
    #[schemars(range(min = 1))]
    port: u16,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Status {
    /// How many Pods are ready.
    ready_replicas: i32,
}

impl CustomResource for MyApp {
    const API_VERSION: &str = "myapp.example.com/v1alpha1";
    const KIND: &str = "MyApp";
    type Status = Status;

    fn crd(crd: Crd) -> Crd {
        crd.column("Image", "string", ".spec.image")
            .column("Replicas", "integer", ".spec.replicas")
            .column("Ready Replicas", "integer", ".status.readyReplicas")
            .ready_column()
    }
}

fn reconcile(app: &Object<MyApp>, context: &Context) -> Result<Response> {
    let MyApp { image, replicas, port } = &app.spec;
    let (name, labels) = (format!("{}-deployment", app.name()), json!({"myapp": app.name()}));
    let container = json!({"name": "app-container", "image": image, "ports": [{"containerPort": port}]});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    });
    let http = json!({"name": "http", "port": port, "targetPort": port});
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": format!("{}-service", app.name()), "labels": labels},
        "spec": {"type": "ClusterIP", "selector": labels, "ports": [http]},
    });
    let ready = context.child::<Deployment>(&name)?.and_then(|observed| observed.status?.ready_replicas);
    Ok(Response::new().child(deployment).child(service).status(Status { ready_replicas: ready.unwrap_or(0) }))
}

fn plugin() -> Plugin {
    let deployments = Kind::of::<Deployment>().fields(&["/status/readyReplicas"]).omit_empty();
    Plugin::new().controller(Controller::new("myapp", reconcile).child(deployments).child(Kind::of::<Service>()))
}

windlass_sdk::export!(plugin);

#[cfg(test)]
mod tests;
