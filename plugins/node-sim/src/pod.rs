//! The life of a Pod on a simulated Node.

use std::{net::Ipv4Addr, time::Duration};

use windlass_sdk::{jiff::Timestamp, prelude::*};

use crate::{SIMULATED, condition, items, set_condition, stamp};

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Held up by an image that cannot be pulled.
    Waiting,
    Running,
    Finished,
}

pub fn run(pod: &Value, context: &Context) -> Result<Response> {
    if finished(pod) || !on_simulated_node(pod, context)? {
        return Ok(Response::leave_children());
    }
    let state = if containers(pod).any(unpullable) {
        State::Waiting
    } else if items(&pod["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "Job") {
        State::Finished
    } else {
        State::Running
    };
    Ok(Response::leave_children().status(status(pod, state, context.now())))
}

pub fn stop(pod: &Value, context: &Context) -> Result<Response> {
    let response = Response::leave_children();
    if !on_simulated_node(pod, context)? {
        return Ok(response);
    }
    // A finalizer's owner, such as the Job controller, waits to see how the Pod ended.
    if !finished(pod) && !items(&pod["metadata"]["finalizers"]).is_empty() {
        let mut status = status(pod, State::Finished, context.now());
        if pod["status"]["phase"] != "Running" {
            status["phase"] = "Failed".into();
        }
        return Ok(response.status(status).requeue_after(Duration::ZERO));
    }
    if pod["metadata"]["deletionGracePeriodSeconds"] == 0 {
        return Ok(response);
    }
    Ok(response.write(Write::new(Verb::Delete, json!({"gracePeriodSeconds": 0}))))
}

fn on_simulated_node(pod: &Value, context: &Context) -> Result<bool> {
    let Some(name) = pod["spec"]["nodeName"].as_str() else { return Ok(false) };
    let nodes = context.read(Query::<Value>::of_kind("v1", "Node").name(name))?;
    Ok(nodes.iter().any(|node| node["metadata"]["labels"][SIMULATED] == "true"))
}

fn finished(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]))
}

fn unpullable(container: &Value) -> bool {
    container["image"].as_str().is_some_and(|image| image.contains("nonexistent"))
}

fn status(pod: &Value, state: State, now: Timestamp) -> Value {
    let mut status = pod["status"].clone();
    status["phase"] = match state {
        State::Waiting if status["phase"] != "Running" => "Pending",
        State::Waiting | State::Running => "Running",
        State::Finished => "Succeeded",
    }
    .into();
    if status["startTime"].is_null() {
        status["startTime"] = stamp(now);
    }
    if status["podIP"].is_null() {
        status["podIP"] = address(pod).to_string().into();
        status["podIPs"] = json!([{"ip": status["podIP"]}]);
    }

    let initialized = !items(&pod["spec"]["initContainers"]).iter().any(unpullable);
    for (specs, statuses) in [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")] {
        let describe = |container: &Value| {
            let runs_once = specs == "initContainers" && container["restartPolicy"] != "Always";
            let state = match state {
                _ if unpullable(container) || !initialized => State::Waiting,
                _ if runs_once => State::Finished,
                State::Waiting => State::Running,
                state => state,
            };
            let mut described = container_status(container, state, &status["startTime"]);
            described["ready"] = (state == State::Running || (runs_once && state == State::Finished)).into();
            described
        };
        let described: Vec<_> = items(&pod["spec"][specs]).iter().map(describe).collect();
        if !described.is_empty() {
            status[statuses] = described.into();
        }
    }

    let open =
        |gate: &Value| condition(&status, gate["conditionType"].as_str().unwrap_or_default())["status"] == "True";
    let gated = !items(&pod["spec"]["readinessGates"]).iter().all(open);
    let containers = match state {
        State::Waiting => Some("ContainersNotReady"),
        State::Running => None,
        State::Finished => Some("PodCompleted"),
    };
    for (kind, obstacle) in [
        ("PodScheduled", None),
        ("Initialized", (!initialized).then_some("ContainersNotInitialized")),
        ("ContainersReady", containers),
        ("Ready", containers.or(gated.then_some("ReadinessGatesNotReady"))),
    ] {
        let mut condition = json!({"type": kind, "status": "True", "lastProbeTime": null});
        if let Some(reason) = obstacle {
            (condition["status"], condition["reason"]) = ("False".into(), reason.into());
        }
        set_condition(&mut status, condition, now);
    }
    status
}

fn container_status(container: &Value, state: State, started: &Value) -> Value {
    let detail = match state {
        State::Waiting if unpullable(container) => {
            let message = format!("Back-off pulling image {}", container["image"]);
            json!({"waiting": {"reason": "ImagePullBackOff", "message": message}})
        }
        State::Waiting => json!({"waiting": {"reason": "PodInitializing"}}),
        State::Running => json!({"running": {"startedAt": started}}),
        State::Finished => {
            json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": started, "finishedAt": started}})
        }
    };
    json!({
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "restartCount": 0,
        "started": state == State::Running,
        "state": detail,
        "lastState": {},
    })
}

/// In 240.0.0.0/5, which is reserved, so that a Service never sends traffic to a real machine.
fn address(pod: &Value) -> Ipv4Addr {
    let uid = pod["metadata"]["uid"].as_str().and_then(|uid| u32::from_str_radix(uid.get(..8)?, 16).ok());
    Ipv4Addr::from_bits(0xF000_0000 | (uid.unwrap_or(1) >> 5))
}
