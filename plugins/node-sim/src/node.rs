//! A simulated Node is always healthy.

use std::time::Duration;

use windlass_sdk::{jiff::Timestamp, prelude::*};

use crate::{condition, items, set_condition, stamp};

/// Well inside the 50 seconds after which the control plane gives a Node up.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub fn reconcile(node: &Value, context: &Context) -> Result<Response> {
    let (now, ready) = (context.now(), condition(&node["status"], "Ready"));
    let last_beat = ready["lastHeartbeatTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let age = last_beat.and_then(|time| Duration::try_from(now.duration_since(time)).ok());
    let Some(age) = age.filter(|age| *age < HEARTBEAT && ready["status"] == "True") else {
        let next = if untainted(node).is_some() { Duration::ZERO } else { HEARTBEAT };
        return Ok(Response::leave_children().status(healthy(node["status"].clone(), now)).requeue_after(next));
    };
    let response = Response::leave_children().requeue_after(HEARTBEAT - age);
    Ok(untainted(node).into_iter().fold(response, Response::write))
}

fn healthy(mut status: Value, now: Timestamp) -> Value {
    for (resource, amount) in [("cpu", "32"), ("memory", "128Gi"), ("ephemeral-storage", "1Ti"), ("pods", "1000")] {
        if status["capacity"][resource].is_null() {
            let given = status["allocatable"][resource].as_str().unwrap_or(amount).to_owned();
            status["capacity"][resource] = given.into();
        }
        if status["allocatable"][resource].is_null() {
            status["allocatable"][resource] = status["capacity"][resource].clone();
        }
    }
    status["nodeInfo"]["containerRuntimeVersion"] = "simulated".into();
    for (kind, state) in
        [("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("Ready", "True")]
    {
        let condition = json!({
            "type": kind,
            "status": state,
            "reason": "Simulated",
            "message": "This Node is simulated, and runs no containers",
            "lastHeartbeatTime": stamp(now),
        });
        set_condition(&mut status, condition, now);
    }
    status
}

/// The API server taints every new Node, and the controller that lifts the taint may be off.
fn untainted(node: &Value) -> Option<Write> {
    let taints = items(&node["spec"]["taints"]);
    let others: Vec<_> = taints.iter().filter(|taint| taint["key"] != "node.kubernetes.io/not-ready").collect();
    let metadata = json!({"resourceVersion": node["metadata"]["resourceVersion"]});
    (others.len() < taints.len())
        .then(|| Write::new(Verb::Merge, json!({"metadata": metadata, "spec": {"taints": others}})))
}
