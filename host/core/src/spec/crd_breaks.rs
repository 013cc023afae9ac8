//! Changes to a CRD that lose stored data or make existing objects invalid.

use crate::k8s::json;
use serde_json::Value;

const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";

/// One phrase for each way in which `wanted` breaks what `live` allows. `converts` says that the plugin converts
/// its versions.
pub fn between(live: &Value, wanted: &Value, converts: bool) -> Vec<String> {
    let mut breaks = vec![];
    if live["spec"]["scope"] != wanted["spec"]["scope"] {
        breaks.push("changes its scope".into());
    }
    let (old_versions, new_versions) =
        (json::items(&live["spec"]["versions"]), json::items(&wanted["spec"]["versions"]));
    for old in old_versions {
        let name = json::text(&old["name"]);
        let stored = json::items(&live["status"]["storedVersions"]).contains(&old["name"]);
        match new_versions.iter().find(|new| new["name"] == name) {
            None if stored => breaks.push(format!("drops the stored version {name} (migrate first)")),
            None if old["served"] == true => breaks.push(format!("drops the version {name}")),
            None => {}
            Some(new) if old["served"] == true && new["served"] != true => breaks.push(format!("stops serving {name}")),
            Some(new) => compare(schema(old), schema(new), name, &mut breaks),
        }
    }
    if live["spec"]["conversion"]["strategy"] == "Webhook" && new_versions.len() > 1 && !converts {
        breaks.push("no longer converts its versions".into());
    }
    // Without a conversion webhook, an object keeps only what the storage version's schema knows.
    let is_storage = |version: &&Value| version["storage"] == true;
    if let Some((old, new)) = old_versions.iter().find(is_storage).zip(new_versions.iter().find(is_storage))
        && old["name"] != new["name"]
        && !converts
    {
        compare(schema(old), schema(new), json::text(&new["name"]), &mut breaks);
    }
    breaks
}

fn schema(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

fn compare(old: &Value, new: &Value, path: &str, breaks: &mut Vec<String>) {
    let (old_type, new_type) = (json::text(&old["type"]), json::text(&new["type"]));
    if old_type != new_type && !new_type.is_empty() && (old_type, new_type) != ("integer", "number") {
        return breaks.push(format!("changes the type of {path} to {new_type}"));
    }
    let keeps_anything = new[PRESERVES] == true || new["additionalProperties"] == true;
    if old[PRESERVES] == true && !keeps_anything {
        breaks.push(format!("drops the unknown fields of {path}"));
    }
    // A null that is no longer allowed is dropped, not refused.
    let is_lost = |allowed: &[Value], value: &Value| !value.is_null() && !allowed.contains(value);
    if let Some(allowed) = new["enum"].as_array()
        && old["enum"].as_array().is_none_or(|earlier| earlier.iter().any(|value| is_lost(allowed, value)))
    {
        breaks.push(format!("allows fewer values in {path}"));
    }
    for name in json::items(&new["required"]).iter().filter(|name| !json::items(&old["required"]).contains(name)) {
        if new["properties"][json::text(name)]["default"].is_null() {
            breaks.push(format!("requires {path}.{}", json::text(name)));
        }
    }
    let named = json::members(&old["properties"]).map(|(name, field)| (&**name, field, new["properties"].get(name)));
    let others = [("*", &old["additionalProperties"], None), ("[]", &old["items"], new.get("items"))];
    for (name, field, counterpart) in named.chain(others).filter(|(_, field, _)| field.is_object()) {
        match counterpart.or(new.get("additionalProperties").filter(|schema| schema.is_object())) {
            Some(counterpart) => compare(field, counterpart, &format!("{path}.{name}"), breaks),
            // The server keeps these whatever the schema says.
            None if !path.contains('.') && ["apiVersion", "kind", "metadata"].contains(&name) => {}
            None if keeps_anything => {}
            None => breaks.push(format!("drops the field {path}.{name}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn version(name: &str, storage: bool, spec: Value) -> Value {
        let schema = json!({"type": "object", "properties": {"spec": spec}});
        json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
    }

    fn crd(versions: &[Value]) -> Value {
        json!({"spec": {"scope": "Namespaced", "versions": versions}, "status": {"storedVersions": ["v1"]}})
    }

    fn spec() -> Value {
        json!({"type": "object", "properties": {
            "size": {"type": "integer"},
            "mode": {"type": "string", "enum": ["a", "b", null]},
            "free": {"type": "object", PRESERVES: true},
            "tags": {"type": "object", "additionalProperties": {"type": "string"}},
            "ports": {"type": "array", "items": {"type": "object", "properties": {"name": {"type": "string"}}}},
        }})
    }

    fn breaks_of(patch: Value) -> Vec<String> {
        let mut changed = spec();
        json_patch::merge(&mut changed, &patch);
        between(&crd(&[version("v1", true, spec())]), &crd(&[version("v1", true, changed)]), false)
    }

    #[test]
    fn each_narrowing_is_named() {
        let cases = [
            (json!({"size": null}), "drops the field v1.spec.size"),
            (json!({"size": {"type": "string"}}), "changes the type of v1.spec.size to string"),
            (json!({"mode": {"enum": ["a"]}}), "allows fewer values in v1.spec.mode"),
            (json!({"free": {PRESERVES: null}}), "drops the unknown fields of v1.spec.free"),
            (json!({"tags": {"additionalProperties": null}}), "drops the field v1.spec.tags.*"),
            (json!({"ports": {"items": {"properties": null}}}), "drops the field v1.spec.ports.[].name"),
            (json!({"ports": {"items": {"required": ["name"]}}}), "requires v1.spec.ports.[].name"),
        ];
        for (properties, expected) in cases {
            assert_eq!(breaks_of(json!({"properties": properties})), [expected]);
        }
    }

    #[test]
    fn widening_breaks_nothing() {
        for patch in [
            json!({}),
            json!({"properties": {"new": {"type": "object", "required": ["x"]}}}),
            json!({"properties": {"size": {"type": "number"}, "mode": {"enum": ["a", "b", "c"]}}}),
            json!({"properties": {"size": {"default": 1}}, "required": ["size"]}),
            json!({"properties": null, PRESERVES: true}),
        ] {
            assert_eq!(breaks_of(patch.clone()), [""; 0], "{patch}");
        }
    }

    #[test]
    fn versions_are_compared_too() {
        let live = crd(&[version("v1", true, spec())]);
        assert_eq!(
            between(&live, &crd(&[version("v2", true, spec())]), true),
            ["drops the stored version v1 (migrate first)"]
        );
        assert_eq!(between(&live, &crd(&[version("v1", false, spec()), version("v2", true, spec())]), false), [""; 0]);
        let poorer = crd(&[version("v1", false, spec()), version("v2", true, json!({"type": "object"}))]);
        assert!(between(&live, &poorer, false).contains(&"drops the field v2.spec.size".into()));
        assert_eq!(between(&live, &poorer, true), [""; 0]);
        let mut converted = poorer.clone();
        converted["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert_eq!(between(&converted, &poorer, false), ["no longer converts its versions"]);
    }
}
