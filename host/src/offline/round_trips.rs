//! Converts generated objects of each version to every other and back.

use super::{
    case::{Case, Step},
    generate,
    settle::START_MS,
};
use crate::{plugin::version::Version, schema::Schema, webhook::round_trip, yaml};
use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};
use windlass_core::{
    access::controller::PluginAccess,
    k8s::{json, kind::KindName},
    simulation::{
        cluster::{Admission, Cluster},
        environment::Environment,
    },
    spec::crd,
    webhook::{
        Hooks,
        admission::{Operation, Write},
        reader::Reader,
    },
};

const MAX_EXAMPLES: usize = 20;

/// Says how many objects were tried.
pub async fn check(version: &Version, cases: &[Case]) -> Result<String> {
    let caller = version.caller(START_MS, [0; 32]);
    let (hooks, mut counts) = (Hooks { manifest: &version.manifest, exports: &caller }, vec![]);
    for definition in version.manifest.crds.iter().filter(|one| hooks.converts(&crd::defined_kind(one))) {
        let used = crd::versions_in_use(definition);
        let used = Vec::from_iter(used.map(|one| (crd::kind_in(definition, one), &one["schema"]["openAPIV3Schema"])));
        let storage = crd::storage_version(definition).map(|one| crd::kind_in(definition, one));
        for (kind, schema) in &used {
            let mut examples = examples(hooks, cases, kind).await;
            examples.push(json!({"spec": generate::least_of(&schema["properties"]["spec"])}));
            let identity =
                json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "generated"}});
            examples.iter_mut().for_each(|example| json::overlay(example, identity.clone()));
            let mut valid = storable(version, hooks, examples.clone(), kind, storage.as_ref()).await;
            let variants = generate::variants(schema, if valid.is_empty() { &examples } else { &valid });
            valid.extend(storable(version, hooks, variants, kind, storage.as_ref()).await);
            ensure!(!valid.is_empty(), "every generated {kind} was refused; put a valid one in a case");
            for (via, _) in used.iter().filter(|(via, _)| via != kind) {
                for (object, lost) in valid.iter().zip(round_trip::losses_of(hooks, &valid, kind, via).await) {
                    let fate = match lost {
                        Ok(fields) if fields.is_empty() => continue,
                        Ok(fields) => format!("loses {}", fields.join(", ")),
                        Err(problem) => format!("fails with {problem}"),
                    };
                    bail!(
                        "to {} and back, this {fate}:\n{}",
                        via.api_version,
                        yaml::print(std::slice::from_ref(object))?
                    );
                }
            }
            counts.push(format!("{} of {kind}", valid.len()));
        }
    }
    Ok(counts.join(", "))
}

/// The specs of the cases' objects, in this version.
async fn examples(hooks: Hooks<'_>, cases: &[Case], kind: &KindName) -> Vec<Value> {
    let created = cases.iter().flat_map(|case| &case.settings.steps).filter_map(|step| match step {
        Step::Create(object) => Some(Value::Object(object.clone())),
        _ => None,
    });
    let objects = cases.iter().flat_map(|case| &case.objects).map(|document| document.value.clone()).chain(created);
    let objects = objects.filter(|object| KindName::of(object).is_some_and(|own| own.same_objects(kind)));
    let mut examples = vec![];
    for object in Vec::from_iter(objects.filter(|object| object["metadata"].is_object()).take(MAX_EXAMPLES)) {
        let converted = round_trip::convert(hooks, vec![object], kind).await.unwrap_or_default();
        examples.extend(converted.iter().map(|object| json!({"spec": object["spec"]})));
    }
    examples
}

/// Those that the API server would take.
async fn storable(
    version: &Version,
    hooks: Hooks<'_>,
    objects: Vec<Value>,
    kind: &KindName,
    storage: Option<&KindName>,
) -> Vec<Value> {
    let grants = version.spec.grants.clone();
    let access = PluginAccess { plugin: "plugin".into(), grants, own_kinds: version.defined_kinds() };
    let (readers, schema) =
        (version.readers(&access, &version.assumed_kinds(&[])), Schema::find(kind, &hooks.manifest.crds));
    let (world, mut kept) = (Environment::new(Cluster::new(BTreeMap::new(), START_MS)), vec![]);
    for mut object in objects {
        json::drop_nulls(&mut object);
        let admit = async {
            schema.as_ref()?.admit(&mut object, false).ok()?;
            for spec in hooks.manifest.webhooks.iter().filter(|spec| spec.kind_name().same_objects(kind)) {
                let hooked = spec.kind_name();
                let (server, runtime, controller) = (world.clone(), world.clock.clone(), readers.get(&hooked)?.clone());
                let reader =
                    Arc::new(Reader { server, runtime, controller, namespace: "default".into(), confined: vec![] });
                let converted = round_trip::convert(hooks, vec![object.clone()], &hooked).await.ok()?.pop()?;
                let touching = Write::touching(&hooked, &converted, &Value::Null);
                let mut write = Write { operation: Operation::Create, old_object: Value::Null, ..touching };
                if spec.default {
                    write.object = hooks.complete(&write, reader.clone()).await.ok()?;
                }
                if spec.validate && !hooks.judge(&write, reader).await.ok()?.errors.is_empty() {
                    return None;
                }
            }
            hooks.convert(vec![object.clone()], storage.unwrap_or(kind)).await.ok()
        };
        if admit.await.is_some() {
            kept.push(object);
        }
    }
    kept
}
