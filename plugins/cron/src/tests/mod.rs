mod runs;
mod webhooks;

use windlass_sdk::prelude::*;

const V1: &str = "cron.windlass.dev/v1";
const V2: &str = "cron.windlass.dev/v2";

/// An hourly Task, created half an hour into 1970.
fn task(changes: Value) -> Value {
    let mut spec = json!({"schedule": "0 * * * *", "jobTemplate": {"spec": {"template": {}}}});
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let metadata = json!({"name": "report", "creationTimestamp": "1970-01-01T00:30:00Z"});
    json!({"apiVersion": V1, "kind": "Task", "metadata": metadata, "spec": spec})
}
