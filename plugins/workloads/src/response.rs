//! Turns what a pass decided into children and events.

use std::time::Duration;

use windlass_sdk::{prelude::*, serde_json::Map};

use crate::{
    Pass,
    set::{Fate, ReplicaSet, Set},
    template::HASH_LABEL,
};

impl Pass<'_> {
    /// The ReplicaSets, the events and the deadline's timer. The status is left to the caller.
    pub fn response(&self) -> Response {
        let mut response = Response::new();
        for set in &self.fleet.sets {
            response = match set.fate {
                Fate::Create => response.child(Child::new(self.definition(set)).update(Update::CreateOnly)),
                Fate::Stay => response.child(changes(set)),
                Fate::Delete => response,
            };
            let (from, to) = (set.live.spec.replicas, set.size);
            if from != to {
                let direction = if to > from { "up" } else { "down" };
                let message = format!("Scaled {direction} replica set {} from {from} to {to}", set.name());
                response = response.event(Event::normal("ScalingReplicaSet", message));
            }
        }
        if let Some(left @ 1..) = self.status.time_left(self.spec.deadline(), self.now) {
            response = response.requeue_after(Duration::from_millis(left.unsigned_abs()));
        }
        self.events.iter().cloned().fold(response, Response::event)
    }

    fn definition(&self, set: &Set) -> Value {
        let template = &set.live.spec.template;
        let mut selector = self.spec.selector.clone();
        selector.match_labels.get_or_insert_default().insert(HASH_LABEL.into(), set.hash().unwrap_or_default().into());
        json!({
            "apiVersion": ReplicaSet::API_VERSION,
            "kind": ReplicaSet::KIND,
            "metadata": {"name": set.name(), "labels": template["metadata"]["labels"], "annotations": set.annotations},
            "spec": {
                "replicas": set.size,
                "minReadySeconds": set.min_ready_seconds,
                "selector": selector,
                "template": template,
            },
        })
    }
}

/// Only what changed, since an adopted set and the fields of other writers must stay as they are.
fn changes(set: &Set) -> Child {
    let mut spec = Map::new();
    if set.size != set.live.spec.replicas {
        spec.insert("replicas".into(), set.size.into());
    }
    if set.min_ready_seconds != set.live.spec.min_ready_seconds {
        spec.insert("minReadySeconds".into(), set.min_ready_seconds.into());
    }
    let mut annotations = set.annotations.clone();
    annotations.retain(|key, value| set.live.annotation(key) != Some(value));
    if spec.is_empty() && annotations.is_empty() {
        return Child::keep(&set.live);
    }
    let metadata = json!({"name": set.name(), "annotations": annotations});
    let patch =
        json!({"apiVersion": ReplicaSet::API_VERSION, "kind": ReplicaSet::KIND, "metadata": metadata, "spec": spec});
    Child::new(patch).update(Update::Merge)
}
