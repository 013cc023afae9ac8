//! Finds the live objects that a CRD's new bounds would make invalid.

use super::{crds::Definition, faulty::Faulty};
use crate::{schema::Schema, services::Services};
use anyhow::{Context, Result};
use std::{slice::from_ref, sync::Arc};
use windlass_core::{
    api::request::Selection,
    k8s::{kind::Kind, object::Object, selector::LabelSelector},
    lifecycle::reason,
    simulation::cluster::Admission,
    spec::{contract::Problem, crd},
};

pub async fn objection(services: &Services, definition: &Definition<'_>) -> Result<Option<Problem>> {
    let live = definition.live.as_ref().filter(|_| !definition.changed_rules().is_empty()).map(Object::value);
    let (Some(live), mut invalid) = (live, Faulty::default()) else { return Ok(None) };
    let Some(name) = crd::listed_kinds(&live).find(|kind| crd::version(definition.wanted, kind).is_some()) else {
        return Ok(None);
    };
    let Some((old, new)) = Schema::find(&name, from_ref(&live)).zip(Schema::find(&name, from_ref(definition.wanted)))
    else {
        return Ok(None);
    };
    let kind = Arc::new(Kind::assume(&name, from_ref(&live)));
    for namespace in services.cache.scopes(&kind) {
        let all = Selection::new(&kind, namespace, LabelSelector::default());
        let judged = services.api.scan(&all, |object| {
            let flaw = |schema: &Schema| schema.admit(&mut object.value(), false).err();
            if let Some(flaw) = flaw(&new).filter(|_| !object.terminating && flaw(&old).is_none()) {
                invalid.add(&name, &object, &[format!("{}: {}", flaw.pointer, flaw.message)]);
            }
        });
        match judged.await {
            // No controller has the kind, so the host was given no rights on it.
            Err(error) if error.code() == Some(403) => {
                tracing::warn!("the new bounds of {name} are not tried: {error}")
            }
            judged => judged.with_context(|| format!("cannot list the objects of {name}"))?,
        }
    }
    Ok(invalid.objection(reason::OBJECTS_INVALID, "become invalid"))
}
