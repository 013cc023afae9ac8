//! Converts the fragments that a server-side apply sends, to work out which fields its manager has given up.
//!
//! A fragment lacks required fields, so a typed guest may refuse it. It is told from a stored object by having no
//! `managedFields`. Nothing is made up or lost here: where that cannot be done, the guest's refusal stands.

use super::hooks::Hooks;
use crate::{
    k8s::{json, kind::KindName},
    spec::{contract::Problem, crd, manifest::Manifest},
};
use serde_json::{Value, json};

fn schema<'a>(manifest: &'a Manifest, kind: &KindName) -> &'a Value {
    let version = manifest.crds.iter().find_map(|definition| crd::version(definition, kind));
    version.map_or(&Value::Null, |version| &version["schema"]["openAPIV3Schema"])
}

/// The required fields that are absent, each as the names that lead to it. An apply takes lists apart by whole items.
fn absent<'a>(schema: &'a Value, value: &Value, path: &[&'a str], found: &mut Vec<Vec<&'a str>>) {
    for (name, member) in json::members(&schema["properties"]).filter(|_| value.is_object()) {
        let path = [path, &[name.as_str()]].concat();
        if !value[name].is_null() {
            absent(member, &value[name], &path, found);
        } else if json::items(&schema["required"]).iter().any(|required| required == name) {
            found.push(path);
        }
    }
}

pub(super) fn lacks_required(manifest: &Manifest, kind: &KindName, object: &Value) -> bool {
    let mut found = vec![];
    absent(schema(manifest, kind), object, &[], &mut found);
    !found.is_empty()
}

/// An apply leaves a null where it has emptied a map.
fn drop_emptied(schema: &Value, value: &mut Value) {
    let Some(members) = value.as_object_mut() else { return };
    let properties = &schema["properties"];
    members.retain(|name, member| !member.is_null() || properties.get(name).is_none_or(|one| one["nullable"] == true));
    members.iter_mut().for_each(|(name, member)| drop_emptied(&properties[name], member));
}

fn member<'a>(schema: &'a Value, name: &str) -> &'a Value {
    schema["properties"].get(name).unwrap_or(&schema["additionalProperties"])
}

fn at<'a>(schema: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(schema, |node, name| member(node, name))
}

/// Whether a value means the same under both schemas, as far as names and types can say.
fn fits_both(from: &Value, to: &Value, value: &Value) -> bool {
    from["type"] == to["type"]
        && from.is_object() == to.is_object()
        && json::items(value).iter().all(|item| fits_both(&from["items"], &to["items"], item))
        && json::members(value).all(|(name, one)| fits_both(member(from, name), member(to, name), one))
}

fn placeholder(schema: &Value) -> Value {
    match json::text(&schema["type"]) {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        "string" => json!(""),
        "integer" | "number" => json!(0),
        "boolean" => json!(false),
        "array" => json!([]),
        _ => {
            let required = json::items(&schema["required"]).iter().map(json::text);
            Value::Object(required.map(|name| (name.into(), placeholder(&schema["properties"][name]))).collect())
        }
    }
}

impl Hooks<'_> {
    /// [`Hooks::convert`], for a request of the API server.
    pub async fn convert_for_server(&self, objects: Vec<Value>, to: &KindName) -> Result<Vec<Value>, Problem> {
        let is_alone = objects.len() == 1;
        // One that was stored with no spec must not fail every list of its kind.
        let may_be_fragment =
            |one: &Value| one["spec"].is_null() || (is_alone && one["metadata"]["managedFields"].is_null());
        let (apart, whole): (Vec<_>, Vec<_>) =
            objects.into_iter().enumerate().partition(|(_, one)| may_be_fragment(one));
        let mut converted = self.convert(whole.into_iter().map(|(_, one)| one).collect(), to).await?;
        for (index, object) in apart {
            let one = match self.convert(vec![object.clone()], to).await {
                Ok(mut one) => one.remove(0),
                Err(refusal) => self.convert_fragment(object, to).await.ok_or(refusal)?,
            };
            converted.insert(index, one);
        }
        Ok(converted)
    }

    async fn convert_fragment(&self, original: Value, to: &KindName) -> Option<Value> {
        let (from, target) = (schema(self.manifest, &KindName::of(&original)?), schema(self.manifest, to));
        let (mut fragment, mut missing) = (original.clone(), vec![]);
        drop_emptied(from, &mut fragment);
        absent(from, &fragment, &[], &mut missing);
        (fragment != original || !missing.is_empty() || fragment["spec"].is_null()).then_some(())?;

        // What both versions require can stand in, and be taken out again.
        let is_shared = |path: &Vec<&str>| {
            let Some((name, parent)) = path.split_last() else { return false };
            json::items(&at(target, parent)["required"]).iter().any(|required| required == name)
                && fits_both(at(from, path), at(target, path), &placeholder(at(from, path)))
        };
        if missing.iter().all(is_shared) {
            let pointer =
                |path: &Vec<&str>| String::from_iter(path.iter().map(|name| format!("/{}", json::escape(name))));
            let mut whole = fragment.clone();
            for path in &missing {
                json::put(&mut whole, &pointer(path), placeholder(at(from, path)));
            }
            if let Some(mut converted) = self.convert(vec![whole], to).await.ok().and_then(|mut one| one.pop()) {
                missing.iter().for_each(|path| drop(json::remove(&mut converted, &pointer(path))));
                return Some(converted);
            }
        }
        let is_alike = |(key, value): (&String, &Value)| {
            ["apiVersion", "kind", "metadata"].contains(&key.as_str())
                || fits_both(member(from, key), member(target, key), value)
        };
        json::members(&fragment).all(is_alike).then_some(())?;
        fragment["apiVersion"] = to.api_version.clone().into();
        Some(fragment)
    }
}
