//! The bundled `postgres` plugin, on a real PostgreSQL and on a real control plane, and the storage that it needs.

mod cluster;
mod dev_storage;
mod machine;
mod server;

use windlass_e2e::stage::*;

fn shop(changes: Value) -> Value {
    let spec = merged(json!({"version": "17.5", "replicas": 2, "storage": "1Gi"}), changes);
    json!({"apiVersion": "postgres.windlass.dev/v1alpha1", "kind": "Postgres", "metadata": {"name": "shop"}, "spec": spec})
}
