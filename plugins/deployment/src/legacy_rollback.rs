//! The annotation that `extensions/v1beta1` clients left to ask for a rollback.

use windlass_sdk::prelude::*;
use windlass_workloads::{Fleet, is_shared, set::ROLLBACK_TO};

use crate::Deployment;

/// Copies that revision's template into the Deployment and clears the request. Revision 0 is the previous one.
pub fn respond(deployment: &Deployment, fleet: &Fleet, revision: i64) -> Response {
    let target = if revision == 0 { second_latest(fleet) } else { fleet.find(|set| set.revision() == revision) };
    let mut annotations = json!({ROLLBACK_TO: null});
    let mut spec = json!({});
    let event = match target {
        None => Event::warning("DeploymentRollbackRevisionNotFound", "Unable to find the revision to roll back to."),
        Some(_) if target == fleet.current => {
            Event::warning("DeploymentRollbackTemplateUnchanged", "That revision has the current template.")
        }
        Some(target) => {
            let set = &fleet.sets[target];
            for key in deployment.metadata.annotations.iter().flat_map(|all| all.keys()).filter(|key| is_shared(key)) {
                annotations[key] = Value::Null;
            }
            for (key, value) in set.annotations.iter().filter(|(key, _)| is_shared(key)) {
                annotations[key] = value.as_str().into();
            }
            spec["template"] = replacing(&deployment.spec.template, set.template());
            let message = format!("Rolled back deployment {:?} to revision {}", deployment.name(), set.revision());
            Event::normal("DeploymentRollback", message)
        }
    };
    let metadata = json!({"resourceVersion": deployment.metadata.resource_version, "annotations": annotations});
    Response::leave_children().write(Write::new(Verb::Merge, json!({"metadata": metadata, "spec": spec}))).event(event)
}

fn second_latest(fleet: &Fleet) -> Option<usize> {
    let mut indexes: Vec<_> = (0..fleet.sets.len()).filter(|index| fleet.sets[*index].revision() > 0).collect();
    indexes.sort_by_key(|index| fleet.sets[*index].revision());
    indexes.into_iter().nth_back(1)
}

/// The merge patch that turns `old` into `new`.
fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Some(old), Some(new)) = (old.as_object(), new.as_object_mut()) {
        for (key, old) in old {
            let field = new.entry(key).or_insert(Value::Null);
            *field = replacing(old, field.take());
        }
    }
    new
}
