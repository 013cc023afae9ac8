//! Stands in for the kubelet on simulated Nodes, and for the driver of simulated volumes. It reports what they would,
//! and runs and stores nothing.

mod node;
mod pod;
mod storage;

use windlass_sdk::{jiff::Timestamp, k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector, prelude::*};

const SIMULATED: &str = "windlass.dev/simulated";

fn plugin() -> Plugin {
    let match_labels = Some([(SIMULATED.into(), "true".into())].into());
    let nodes = Controller::of_kind("node", "v1", "Node", node::reconcile)
        .label_selector(LabelSelector { match_labels, ..LabelSelector::default() })
        .write(Kind::new("v1", "Node"), &[Verb::Merge])
        .status(StatusOwner::Guest);
    let pods = Controller::of_kind("pod", "v1", "Pod", pod::run)
        .on(Phase::Deleting, pod::stop)
        .field_selector("spec.nodeName!=")
        // Without the Node's status, a heartbeat wakes none of its Pods.
        .read(Kind::new("v1", "Node").fields(&["/metadata/name"]).get_only())
        .write(Kind::new("v1", "Pod"), &[Verb::Delete])
        .status(StatusOwner::Guest);
    let claims = Controller::of_kind("claim", "v1", "PersistentVolumeClaim", storage::provide)
        .field_selector(storage::IN_CLASS)
        .read(Kind::new("v1", "PersistentVolume").fields(&["/spec/capacity"]).get_only())
        .write(Kind::new("v1", "PersistentVolume"), &[Verb::Create, Verb::Merge])
        .status(StatusOwner::Guest);
    let volumes = Controller::of_kind("volume", "v1", "PersistentVolume", storage::reclaim)
        .field_selector(storage::IN_CLASS)
        .write(Kind::new("v1", "PersistentVolume"), &[Verb::Delete]);
    Plugin::new().controller(nodes).controller(pods).controller(claims).controller(volumes)
}

windlass_sdk::export!(plugin);

/// As the API server stores a time.
fn stamp(time: Timestamp) -> Value {
    format!("{time:.0}").into()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Replaces the condition of the same type, and keeps its transition time if its status stays.
fn set_condition(status: &mut Value, mut new: Value, now: Timestamp) {
    let mut conditions = items(&status["conditions"]).to_vec();
    new["lastTransitionTime"] = stamp(now);
    match conditions.iter_mut().find(|old| old["type"] == new["type"]) {
        Some(old) => {
            if old["status"] == new["status"] {
                new["lastTransitionTime"] = old["lastTransitionTime"].take();
            }
            *old = new;
        }
        None => conditions.push(new),
    }
    status["conditions"] = conditions.into();
}

#[cfg(test)]
mod tests;
