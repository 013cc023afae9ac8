//! Makes objects from a schema: each is an example with one field set otherwise, so that a loss names its cause.

use serde_json::{Value, json};
use std::collections::VecDeque;
use windlass_core::k8s::json;

/// Those nearest the top. A Pod's template alone has over a thousand.
const MAX_FIELDS: usize = 100;

/// Two values where a schema allows them. No zero, which many types take for no value.
fn samples(schema: &Value) -> Vec<Value> {
    let (least, most) = (schema["minimum"].as_i64(), schema["maximum"].as_i64());
    match (json::text(&schema["type"]), json::text(&schema["format"])) {
        _ if schema["enum"].is_array() => json::items(&schema["enum"]).into(),
        _ if schema["x-kubernetes-int-or-string"] == true => vec![json!("7")],
        ("string", "date-time") => vec![json!("2026-01-02T03:04:05Z")],
        ("string", "byte") => vec![json!("c2FtcGxl")],
        ("string", _) => vec![json!("7"), json!("two wörds")],
        ("integer" | "number", _) => {
            [least.unwrap_or(1).max(1), most.unwrap_or(i64::MAX).min(101)].map(|number| json!(number)).into()
        }
        ("boolean", _) => vec![json!(true)],
        ("array", _) => vec![json!([least_of(&schema["items"])])],
        _ if schema["additionalProperties"].is_object() => {
            vec![json!({"key": least_of(&schema["additionalProperties"])})]
        }
        _ => vec![least_of(schema)],
    }
}

/// With only the fields that it must have.
pub fn least_of(schema: &Value) -> Value {
    if !schema["default"].is_null() {
        return schema["default"].clone();
    }
    if schema["type"].is_string() && schema["type"] != "object" || schema["x-kubernetes-int-or-string"] == true {
        return samples(schema).into_iter().next().unwrap_or_default();
    }
    let required = json::items(&schema["required"]).iter().map(json::text);
    Value::Object(required.map(|name| (name.into(), least_of(&schema["properties"][name]))).collect())
}

/// Sets the field at `path`, and makes whatever lies on the way. A list is entered at its first item.
fn set(schema: &Value, value: &mut Value, path: &[&str], sample: &Value) {
    let Some((name, rest)) = path.split_first() else { return sample.clone_into(value) };
    if json::is_empty(value) {
        *value = least_of(schema);
    }
    match value {
        Value::Array(items) => {
            items.first_mut().into_iter().for_each(|first| set(&schema["items"], first, path, sample))
        }
        Value::Object(members) => {
            set(&schema["properties"][name], members.entry(*name).or_insert(Value::Null), rest, sample)
        }
        _ => {}
    }
}

/// `examples` is not empty.
pub fn variants(schema: &Value, examples: &[Value]) -> Vec<Value> {
    let (mut variants, mut fields, mut queue) = (vec![], 0, VecDeque::from([(vec![], schema)]));
    while let Some((path, node)) = queue.pop_front().filter(|_| fields < MAX_FIELDS) {
        let inner = if node["type"] == "array" { &node["items"] } else { node };
        for (name, member) in json::members(&inner["properties"]) {
            let path = [&path[..], &[name.as_str()]].concat();
            // The host carries these over.
            if !matches!(
                path[..],
                ["apiVersion" | "kind" | "metadata"] | ["status", "conditions" | "observedGeneration"]
            ) {
                queue.push_back((path, member));
            }
        }
        if !path.is_empty() && !inner["properties"].is_object() {
            for sample in samples(node) {
                let mut variant = examples[variants.len() % examples.len()].clone();
                set(schema, &mut variant, &path, &sample);
                variants.push(variant);
            }
            fields += 1;
        }
    }
    variants
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_is_set_in_turn_with_what_its_neighbours_require() {
        let port = json!({"type": "object", "required": ["name"], "properties": {
            "name": {"type": "string", "enum": ["a"]}, "open": {"type": "boolean"},
        }});
        let spec = json!({"type": "object", "properties": {
            "ports": {"type": "array", "items": port}, "size": {"type": "integer", "minimum": 3, "maximum": 9},
        }});
        let schema = json!({"type": "object", "properties": {"metadata": {"type": "object"}, "spec": spec}});
        let specs: Value =
            variants(&schema, &[json!({"spec": {"size": 5}})]).iter().map(|one| one["spec"].clone()).collect();
        let expected = json!([
            {"size": 3}, {"size": 9}, {"size": 5, "ports": [{"name": "a"}]},
            {"size": 5, "ports": [{"name": "a", "open": true}]},
        ]);
        assert_eq!(specs, expected);
    }
}
