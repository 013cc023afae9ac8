//! The objects that make up a database. Users' text reaches a program only as one of its arguments.

use crate::PRIMARY;
use crate::api::Postgres;
use windlass_sdk::prelude::*;

const DATABASE: &str = "postgres.windlass.dev/name";
const ROLE: &str = "postgres.windlass.dev/role";
const MEMBER: &str = "postgres.windlass.dev/member";
/// The user and group `postgres` of the official image.
const USER: u32 = 999;

pub fn service(db: &Object<Postgres>, name: &str, role: &str) -> Value {
    let spec = json!({"selector": {DATABASE: db.name(), ROLE: role}, "ports": [{"name": "postgres", "port": 5432}]});
    object("v1", "Service", name, spec)
}

pub fn claim(db: &Object<Postgres>, name: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": db.spec.storage_class_name,
        "resources": {"requests": {"storage": db.spec.storage}},
    });
    object("v1", "PersistentVolumeClaim", name, spec)
}

/// A StatefulSet of one, which never has two Pods on the same volume.
pub fn member(db: &Object<Postgres>, number: u8) -> Value {
    let (name, role) = (format!("{}-{number}", db.name()), if number == PRIMARY { "primary" } else { "replica" });
    let settings: Vec<_> = db.spec.parameters.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let mut command = vec!["bash", "-c", include_str!("serve.sh"), "serve", role];
    command.extend(settings.iter().flat_map(|setting| ["-c", setting]));
    let mut pod = pod(db, &db.spec.version, &command, Some(&name));
    let probe = ["bash", "-c", include_str!("probe.sh")];
    pod["containers"][0]["readinessProbe"] = json!({"exec": {"command": probe}, "timeoutSeconds": 5});
    let labels = json!({DATABASE: db.name(), ROLE: role, MEMBER: name});
    let spec = json!({
        "replicas": 1,
        "serviceName": db.name(),
        // The default would wait for a broken Pod to be ready before replacing it.
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    object("apps/v1", "StatefulSet", &name, spec)
}

pub fn migration(db: &Object<Postgres>, sql: &str) -> Value {
    // psql would take a leading backslash for a command of its own, such as one that runs a shell.
    let command = ["psql", "--command", &format!(" {sql}")];
    let mut job = job(db, &format!("{}-migration", db.name()), &command, None);
    job["spec"]["ttlSecondsAfterFinished"] = 86400.into();
    job
}

pub fn backup(db: &Object<Postgres>, name: &str) -> Value {
    job(db, name, &["bash", "-c", include_str!("backup.sh")], Some(name))
}

fn job(db: &Object<Postgres>, name: &str, command: &[&str], claim: Option<&str>) -> Value {
    // The major version alone, or each upgrade would make another Job of it, which would run again.
    let mut pod = pod(db, db.spec.version.split('.').next().unwrap_or_default(), command, claim);
    pod["restartPolicy"] = "Never".into();
    object("batch/v1", "Job", name, json!({"template": {"spec": pod}}))
}

/// Its clients log in to the primary, and check its certificate.
fn pod(db: &Object<Postgres>, tag: &str, command: &[&str], claim: Option<&str>) -> Value {
    let name = db.name();
    let password = json!({"name": format!("{name}-password"), "key": "password"});
    let data = claim.map_or(
        json!({"name": "data", "emptyDir": {}}),
        |claim| json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}}),
    );
    json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": {"runAsUser": USER, "runAsGroup": USER, "fsGroup": USER},
        "containers": [{
            "name": "postgres",
            "image": format!("postgres:{tag}"),
            // The kubelet would replace $(PGPASSWORD), and halve the $$ that SQL quotes with.
            "command": command.iter().map(|word| word.replace('$', "$$")).collect::<Vec<_>>(),
            "env": [
                {"name": "PGHOST", "value": name},
                {"name": "PGUSER", "value": "postgres"},
                {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": password}},
                {"name": "PGSSLMODE", "value": "verify-full"},
                {"name": "PGSSLROOTCERT", "value": "/tls/ca.crt"},
                {"name": "PGDATA", "value": "/data/postgres"},
                {"name": "DATA", "value": "/data"},
                {"name": "TLS", "value": "/tls"},
            ],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "tls", "mountPath": "/tls"}],
        }],
        "volumes": [data, {"name": "tls", "secret": {"secretName": format!("{name}-tls"), "defaultMode": 0o640}}],
    })
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}
