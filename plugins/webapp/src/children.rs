//! The objects that make up a WebApp.

use crate::api::{Autoscaling, Migration, Storage, WebApp};
use sha2::{Digest, Sha256};
use windlass_sdk::prelude::*;

type App = Object<WebApp>;

const NAME_LABEL: &str = "webapp.windlass.dev/name";

pub fn password(app: &App, random: [u8; 24]) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": metadata(app, &password_name(app)),
        "stringData": {"password": hex::encode(random)},
    })
}

pub fn claim(app: &App, storage: &Storage) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": metadata(app, &claim_name(app)),
        "spec": {
            "accessModes": [if storage.shared { "ReadWriteMany" } else { "ReadWriteOnce" }],
            "storageClassName": storage.storage_class_name,
            "resources": {"requests": {"storage": storage.size}},
        },
    })
}

pub fn service(app: &App) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": metadata(app, app.name()),
        "spec": {"selector": pod_labels(app, "web"), "ports": [{"name": "http", "port": 80, "targetPort": "http"}]},
    })
}

/// A Job's template is immutable, so each version of the user's input gets a Job of its own.
pub fn job_name(app: &App, migration: &Migration) -> String {
    let WebApp { image, env, resources, storage, .. } = &app.spec;
    let input = json!([image, migration, env, resources, storage.as_ref().map(|storage| &storage.mount_path)]);
    format!("{}-migrate-{}", app.name(), hex::encode(&Sha256::digest(input.to_string())[..5]))
}

pub fn job(app: &App, migration: &Migration, name: &str) -> Value {
    let mut template = pod_template(app, "migrate");
    template["spec"]["restartPolicy"] = "Never".into();
    template["spec"]["containers"][0]["command"] = json!(migration.command);
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": metadata(app, name),
        "spec": {"backoffLimit": 2, "activeDeadlineSeconds": migration.timeout_seconds, "template": template},
    })
}

pub fn deployment(app: &App) -> Value {
    let mut template = pod_template(app, "web");
    let container = &mut template["spec"]["containers"][0];
    container["ports"] = json!([{"name": "http", "containerPort": app.spec.port}]);
    container["readinessProbe"] = match &app.spec.readiness_path {
        Some(path) => json!({"httpGet": {"path": path, "port": "http"}}),
        None => json!({"tcpSocket": {"port": "http"}}),
    };
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": metadata(app, app.name()),
        "spec": {
            "replicas": app.spec.initial_replicas,
            "selector": {"matchLabels": pod_labels(app, "web")},
            "template": template,
        },
    })
}

pub fn autoscaler(app: &App, autoscaling: &Autoscaling) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": autoscaling.cpu_percent});
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": metadata(app, app.name()),
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": app.name()},
            "minReplicas": autoscaling.min_replicas,
            "maxReplicas": autoscaling.max_replicas,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        },
    })
}

fn pod_template(app: &App, component: &str) -> Value {
    let from_secret = json!({"secretKeyRef": {"name": password_name(app), "key": "password"}});
    let mut env = vec![json!({"name": "APP_PASSWORD", "valueFrom": from_secret})];
    env.extend(app.spec.env.iter().map(|variable| json!(variable)));
    let mut spec = json!({
        "automountServiceAccountToken": false,
        "containers": [{"name": component, "image": app.spec.image, "env": env, "resources": app.spec.resources}],
    });
    if let Some(storage) = &app.spec.storage {
        spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim_name(app)}}]);
        spec["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": storage.mount_path}]);
        if !storage.shared {
            // On another node, a migration or a rollout's new Pod would wait for the volume for ever.
            let together = json!({
                "labelSelector": {"matchLabels": {NAME_LABEL: app.name()}},
                "topologyKey": "kubernetes.io/hostname",
            });
            spec["affinity"] = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [together]}});
        }
    }
    json!({"metadata": {"labels": pod_labels(app, component)}, "spec": spec})
}

fn pod_labels(app: &App, component: &str) -> Value {
    json!({NAME_LABEL: app.name(), "webapp.windlass.dev/component": component})
}

fn metadata(app: &App, name: &str) -> Value {
    json!({"name": name, "labels": {NAME_LABEL: app.name()}})
}

fn password_name(app: &App) -> String {
    format!("{}-password", app.name())
}

fn claim_name(app: &App) -> String {
    format!("{}-data", app.name())
}
