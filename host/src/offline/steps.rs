//! Does what one step of a case says.

use super::{
    case::Step,
    harness::Harness,
    input::Document,
    origin::Origin,
    populate::{Refusal, refusal},
};
use anyhow::Result;
use serde_json::{Map, Value};
use std::sync::{Arc, atomic::Ordering};
use windlass_core::{
    k8s::{json, kind::KindName, object::Object},
    simulation::cluster::{Id, describe},
};

/// Returns the step's title.
pub async fn take_step(harness: &mut Harness<'_>, step: &Step, origin: &Origin) -> Result<String> {
    Ok(match step {
        Step::Create(object) => {
            let (value, origin) = (Value::Object(object.clone()), origin.at("/create"));
            let kind = KindName::of(&value).ok_or_else(|| origin.error("it needs an apiVersion and a kind"))?;
            format!("create {}", describe(&harness.create(Document { kind, value, origin }).await?))
        }
        Step::Merge(patch) => {
            let id = find(harness, patch, origin)?;
            let value = Value::Object(patch.clone());
            let kind = KindName::of(&value).filter(|kind| !kind.api_version.is_empty()).unwrap_or_else(|| id.0.clone());
            let mut patch = Document { kind, value, origin: origin.at("/merge") };
            harness.admit_patch(&id, &mut patch).await?;
            harness
                .environment
                .cluster_mut()
                .merge(&id, "kubectl", &patch.value)
                .map_err(|flaw| refusal(&patch.origin, &id, flaw))?;
            if patch.value.get("status").is_some() {
                harness.note_scripted(&id);
            }
            format!("merge {}", describe(&id))
        }
        Step::Delete(object) => {
            let id = find(harness, object, origin)?;
            harness.admit_delete(&id, origin).await?;
            harness.environment.cluster_mut().delete(&id);
            format!("delete {}", describe(&id))
        }
        Step::Refused(refused) => {
            let origin = origin.at("/refused");
            let refusal = match Box::pin(take_step(harness, &refused.step, &origin)).await {
                Ok(title) => return Err(origin.error(format_args!("{title} was not refused"))),
                Err(error) => error.downcast::<Refusal>()?,
            };
            if !refusal.message.contains(&refused.message) {
                return Err(origin.error(format_args!("the refusal lacks {:?}: {}", refused.message, refusal.message)));
            }
            harness.admitted.push(format!("{}: refused: {}", describe(&refusal.id), refusal.message));
            format!("refused {}", describe(&refusal.id))
        }
        Step::Wait(time) => {
            let elapsed = time.as_millis().try_into().unwrap_or(u64::MAX);
            let origin_ms = &harness.environment.clock.origin_ms;
            origin_ms.store(origin_ms.load(Ordering::Relaxed).saturating_add(elapsed), Ordering::Relaxed);
            format!("wait {}", humantime::format_duration(*time))
        }
    })
}

/// The one object that a step means. Its apiVersion and namespace are needed only to tell namesakes apart.
fn find(harness: &Harness, object: &Map<String, Value>, origin: &Origin) -> Result<Id> {
    let object = Value::Object(object.clone());
    let (kind, name) = (json::text(&object["kind"]), json::text(&object["metadata"]["name"]));
    let fits = |given: &Value, actual: &str| given.is_null() || given == actual;
    let is_meant = |((found, key), _): &(&Id, &Arc<Object>)| {
        (found.kind == kind && &*key.name == name)
            && (fits(&object["apiVersion"], &found.api_version)
                || (harness.is_hooked(found) && KindName::of(&object).is_some_and(|given| given.same_objects(found))))
            && fits(&object["metadata"]["namespace"], &key.namespace)
    };
    match harness.environment.cluster().all().filter(is_meant).collect::<Vec<_>>()[..] {
        [(id, _)] => Ok(id.clone()),
        [] => Err(origin.error(format_args!("no object has the kind {kind:?} and the metadata.name {name:?} by then"))),
        _ => Err(origin.error(format_args!("several objects are {kind} {name}: add a namespace or an apiVersion"))),
    }
}
