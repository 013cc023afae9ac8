//! Converts objects to another version and back, as the API server would, to find what they lose.

use serde_json::Value;
use windlass_core::{
    k8s::kind::KindName,
    simulation::cluster::{Admission, Schema},
    spec::contract::Problem,
    webhook::{Hooks, losses},
};

/// With the version's defaults, and without the fields that its schema lacks.
pub async fn convert(hooks: Hooks<'_>, objects: Vec<Value>, to: &KindName) -> Result<Vec<Value>, Problem> {
    let mut converted = hooks.convert(objects, to).await?;
    if let Some(schema) = Schema::find(to, &hooks.manifest.crds) {
        // Only a strict one refuses anything.
        converted.iter_mut().for_each(|object| drop(schema.admit(object, false)));
    }
    Ok(converted)
}

async fn all_at_once(
    hooks: Hooks<'_>,
    objects: &[Value],
    from: &KindName,
    via: &KindName,
) -> Result<Vec<Vec<String>>, Problem> {
    let returned = convert(hooks, convert(hooks, objects.into(), via).await?, from).await?;
    Ok(objects.iter().zip(&returned).map(|(original, returned)| losses::between(original, returned)).collect())
}

/// For each object, the fields that it loses, or why it cannot be converted. It ends early at a call that times out.
pub async fn losses_of(
    hooks: Hooks<'_>,
    objects: &[Value],
    from: &KindName,
    via: &KindName,
) -> Vec<Result<Vec<String>, Problem>> {
    if let Ok(losses) = all_at_once(hooks, objects, from, via).await {
        return losses.into_iter().map(Ok).collect();
    }
    let mut each = vec![];
    for object in objects.chunks(1) {
        let lost = all_at_once(hooks, object, from, via).await.map(|losses| losses.concat());
        let is_slow = lost.as_ref().is_err_and(|problem| problem.reason == "GuestTimeout");
        each.push(lost);
        if is_slow {
            break;
        }
    }
    each
}
